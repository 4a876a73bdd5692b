#include "bench/experiments/readers.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Cached bytes read between two looks at the clock: enough that the clock costs nothing. */
#define BYTES_PER_STRETCH (256 * KIB)

/* The length of a warm-up, in samples. */
enum { WARM_UP_SAMPLES = 4 };

/* Where a thread reads next. The loops keep it in registers. */
struct cursor {
    uint64_t seed;
    uint64_t slot;
    uint64_t slots;
    size_t length;
    bool random;
};

struct reader {
    const struct read_job *job;
    pthread_barrier_t *warmed;
    struct cursor cursor;
    char *buffer;
    uint64_t most_reads;
    uint64_t reads;
    double start;
    double end;
};

static inline uint64_t cursor_next(struct cursor *cursor)
{
    if (cursor->random)
        cursor->slot = bench_below(&cursor->seed, cursor->slots);
    else if (++cursor->slot == cursor->slots)
        cursor->slot = 0;
    return cursor->slot * cursor->length;
}

static _Noreturn void fail_short_read(int64_t result)
{
    bench_quire(result);
    bench_fail("a read came up short: the file has shrunk");
}

/* Each loop makes `count` reads into `buffer`. A batch's reads lie side by side there. */
typedef struct cursor read_loop(const struct read_source *source, struct cursor cursor, char *buffer,
                                uint64_t count);

static struct cursor read_by_copy(const struct read_source *source, struct cursor cursor, char *buffer,
                                  uint64_t count)
{
    quire_object *object = source->quire.object;
    while (count--) {
        ssize_t got = quire_read(object, buffer, cursor.length, cursor_next(&cursor));
        if (got != (ssize_t)cursor.length)
            fail_short_read(got);
    }
    return cursor;
}

static struct cursor read_by_pin(const struct read_source *source, struct cursor cursor, char *buffer,
                                 uint64_t count)
{
    quire_object *object = source->quire.object;
    while (count--) {
        uint64_t offset = cursor_next(&cursor);
        for (size_t done = 0; done < cursor.length;) {
            struct quire_span span;
            int result = quire_pin(object, offset + done, cursor.length - done, 0, &span);
            if (result != 0)
                fail_short_read(result);
            memcpy(buffer + done, span.data, span.length);
            done += span.length;
            quire_unpin(&span);
        }
    }
    return cursor;
}

static struct cursor read_by_batch(const struct read_source *source, struct cursor cursor, char *buffer,
                                   uint64_t count)
{
    struct quire_request requests[READ_BATCH];
    for (size_t i = 0; i < READ_BATCH; i++)
        requests[i] =
            (struct quire_request){source->quire.object, buffer + i * cursor.length, cursor.length, 0, 0};
    for (; count; count -= READ_BATCH) {
        for (size_t i = 0; i < READ_BATCH; i++)
            requests[i].offset = cursor_next(&cursor);
        bench_quire(quire_read_batch(requests, READ_BATCH, 0));
    }
    for (size_t i = 0; i < READ_BATCH; i++) {
        if (requests[i].result != (ssize_t)cursor.length)
            fail_short_read(requests[i].result);
    }
    return cursor;
}

static struct cursor read_by_pread(const struct read_source *source, struct cursor cursor, char *buffer,
                                   uint64_t count)
{
    while (count--) {
        ssize_t got = pread(source->fd, buffer, cursor.length, (off_t)cursor_next(&cursor));
        if (got != (ssize_t)cursor.length)
            fail_short_read(bench_system(got, "pread"));
    }
    return cursor;
}

static struct cursor read_memory(const char *memory, struct cursor cursor, char *buffer, uint64_t count)
{
    while (count--) {
        memcpy(buffer, memory + cursor_next(&cursor), bench_opaque(cursor.length));
        bench_keep(buffer);
    }
    return cursor;
}

static struct cursor read_by_mmap(const struct read_source *source, struct cursor cursor, char *buffer,
                                  uint64_t count)
{
    return read_memory(source->map, cursor, buffer, count);
}

static struct cursor read_by_memcpy(const struct read_source *source, struct cursor cursor, char *buffer,
                                    uint64_t count)
{
    return read_memory(source->copy, cursor, buffer, count);
}

static read_loop *const loops[] = {
    [READ_COPY] = read_by_copy,   [READ_PIN] = read_by_pin,   [READ_BATCHED] = read_by_batch,
    [READ_PREAD] = read_by_pread, [READ_MMAP] = read_by_mmap, [READ_MEMCPY] = read_by_memcpy,
};

static void read_for(struct reader *reader, double seconds)
{
    const struct read_job *job = reader->job;
    uint64_t stretch = READ_BATCH;
    if (!job->source->cold || !job->random)
        stretch *= most_of(BYTES_PER_STRETCH / job->length / READ_BATCH, 1);
    reader->reads = 0;
    reader->start = bench_now();
    do {
        reader->cursor = loops[job->method](job->source, reader->cursor, reader->buffer, stretch);
        reader->reads += stretch;
        reader->end = bench_now();
    } while (reader->end - reader->start < seconds && reader->reads < reader->most_reads);
}

/*
 * The other contenders have pushed this one's index out of the CPU's caches. Short random reads would be
 * timed fetching it back, which a running program does not do. Long reads keep it pushed out anyway.
 */
static void warm_up(struct reader *reader)
{
    const struct read_job *job = reader->job;
    if (!job->source->cold && job->random && job->length < BLOCK)
        read_for(reader, WARM_UP_SAMPLES * job->source->seconds);
}

static void run_reader(void *item)
{
    struct reader *shared = item;
    struct reader reader = *shared; /* neighbours in the array share cache lines */
    warm_up(&reader);
    (void)pthread_barrier_wait(reader.warmed);
    read_for(&reader, reader.job->source->seconds);
    *shared = reader;
}

/* A cold sample ends before it would find much of what it has itself brought in. */
static uint64_t most_reads(const struct read_job *job)
{
    enum { RANDOM_SHARE = 16 };
    if (!job->source->cold)
        return UINT64_MAX;
    if (job->random)
        return job->span / most_of(job->length, BLOCK) / RANDOM_SHARE / job->threads;
    return job->span / job->length / job->threads;
}

static struct reader *make_readers(const struct read_job *job, pthread_barrier_t *warmed)
{
    struct read_source *source = job->source;
    struct reader *readers = calloc(job->threads, sizeof *readers);
    if (!readers)
        bench_fail("out of memory");
    uint64_t slots = job->span / job->length;
    uint64_t first = bench_below(&source->seed, slots);
    for (unsigned i = 0; i < job->threads; i++) {
        uint64_t slot = (first + slots * i / job->threads) % slots;
        readers[i] = (struct reader){
            .job = job,
            .warmed = warmed,
            .cursor = {bench_random(&source->seed), slot, slots, job->length, job->random},
            .buffer = source->buffers + (size_t)i * READ_BATCH * LONGEST_READ,
            .most_reads = most_reads(job),
        };
    }
    return readers;
}

/* The kernel is told the pattern, which is its best configuration. Quire has to find it out. */
static void make_cold(const struct read_job *job)
{
    const struct read_source *source = job->source;
    subject_drop(&source->quire);
    drop_mapped_file(source->fd, source->map, source->size);
    (void)posix_fadvise(source->fd, 0, 0, job->random ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL);
    (void)madvise(source->map, source->size, job->random ? MADV_RANDOM : MADV_SEQUENTIAL);
}

bool sample_reads(void *context, double *values)
{
    const struct read_job *job = context;
    struct read_source *source = job->source;
    pthread_barrier_t warmed;
    (void)pthread_barrier_init(&warmed, NULL, job->threads);
    struct reader *readers = make_readers(job, &warmed);
    if (source->cold)
        make_cold(job);
    uint64_t device_before = bench_device_bytes().read;
    run_on_threads(job->threads, run_reader, readers, sizeof *readers);
    bool valid = source->cold || bench_device_bytes().read == device_before;

    double start = INFINITY;
    double end = 0;
    uint64_t reads = 0;
    for (unsigned i = 0; i < job->threads; i++) {
        start = fmin(start, readers[i].start);
        end = fmax(end, readers[i].end);
        reads += readers[i].reads;
        const char *last =
            readers[i].buffer + (job->method == READ_BATCHED ? (READ_BATCH - 1) * job->length : 0);
        check_against_file(source->fd, last, job->length, readers[i].cursor.slot * job->length);
    }
    free(readers);
    (void)pthread_barrier_destroy(&warmed);
    values[0] = (end - start) * 1e9 / (double)reads;
    if (!valid) {
        keep_resident(source->map, source->size);
        subject_load(&source->quire, source->size);
    }
    return valid;
}

void check_against_file(int fd, const void *bytes, size_t length, uint64_t offset)
{
    char expected[LONGEST_READ];
    if (bench_system(pread(fd, expected, length, (off_t)offset), "pread") != (int64_t)length)
        fail_short_read(0);
    if (memcmp(bytes, expected, length) != 0)
        bench_fail("the %zu bytes read at offset %" PRIu64 " differ from the file's: either something is "
                   "writing to it, or this is a fault in Quire",
                   length, offset);
}

void check_source(struct read_source *source)
{
    static const enum read_method methods[] = {READ_COPY, READ_PIN, READ_BATCHED};
    const size_t piece = LONGEST_READ / READ_BATCH;
    bench_progress("checking Quire's bytes against the file");
    uint64_t offset = 0;
    for (size_t turn = 0; source->size - offset >= LONGEST_READ; offset += LONGEST_READ, turn++) {
        /* A cursor stands on the slot before its next read. */
        enum read_method method = methods[turn % COUNT_OF(methods)];
        size_t length = method == READ_BATCHED ? piece : LONGEST_READ;
        struct cursor cursor = {0, offset / length - 1, UINT64_MAX, length, false};
        loops[method](source, cursor, source->buffers, LONGEST_READ / length);
        check_against_file(source->fd, source->buffers, LONGEST_READ, offset);
    }
    size_t tail = source->size - offset;
    ssize_t got = quire_read(source->quire.object, source->buffers, tail, offset);
    if (got != (ssize_t)tail)
        fail_short_read(got);
    check_against_file(source->fd, source->buffers, tail, offset);
    source->checked = true;
}
