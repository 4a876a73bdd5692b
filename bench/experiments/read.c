/* `quire bench read`: random and sequential reads of every size, cached and cold. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/device.h"
#include "bench/experiments/readers.h"

/* The targets hold at these sizes. The small one fits in a CPU's cache. */
#define LARGE_SPAN (512 * MIB)
#define SMALL_SPAN (2 * MIB)
#define SMALLEST_READ UINT64_C(64)
#define STREAM_READ (256 * KIB)

enum { FILE_PER_BUDGET = 8, RANDOM_READS = 8192 };

static const size_t lengths[] = {SMALLEST_READ, 512, 4 * KIB, 8 * KIB, 16 * KIB, 32 * KIB, LONGEST_READ};

/* For cached reads on one thread. A ratio of 0 is no target. */
static const struct target {
    uint64_t span;
    size_t length;
    bool random;
    enum read_method method;
    double of_pread;
    double of_memcpy;
} targets[] = {
    {LARGE_SPAN, 64, true, READ_COPY, 4, 0.35},        {LARGE_SPAN, 512, true, READ_COPY, 2.3, 0},
    {LARGE_SPAN, 4 * KIB, true, READ_COPY, 1.4, 0.85}, {LARGE_SPAN, 8 * KIB, true, READ_COPY, 1.3, 0.85},
    {LARGE_SPAN, 32 * KIB, true, READ_COPY, 1.1, 0},   {SMALL_SPAN, 64, true, READ_COPY, 15, 0},
    {SMALL_SPAN, 4 * KIB, true, READ_COPY, 4, 0},      {LARGE_SPAN, 8 * KIB, false, READ_COPY, 1.3, 0},
    {LARGE_SPAN, 32 * KIB, false, READ_COPY, 1.1, 0},  {LARGE_SPAN, 64, true, READ_BATCHED, 8, 0},
};

static const char *const method_names[] = {
    [READ_COPY] = "Quire",  [READ_PIN] = "Quire pin", [READ_BATCHED] = "Quire batch",
    [READ_PREAD] = "pread", [READ_MMAP] = "mmap",     [READ_MEMCPY] = "memcpy",
};

static struct target target_for(const struct read_job *job)
{
    for (size_t i = 0; i < COUNT_OF(targets) && !job->source->cold && job->threads == 1; i++) {
        const struct target *target = &targets[i];
        if (target->span == job->span && target->length == job->length && target->random == job->random &&
            target->method == job->method)
            return *target;
    }
    return (struct target){0};
}

/* A smaller file is another experiment, to which the target does not apply. */
static double at_full_size(const struct read_source *source, double target)
{
    return source->size == LARGE_SPAN ? target : 0;
}

/* ---- The source is loaded for the first row that runs, so that --only is quick ---- */

static void load_cached(struct read_source *source)
{
    bench_progress("loading %s into the kernel's cache", size_text(source->size).text);
    (void)madvise(source->map, source->size, MADV_HUGEPAGE);
    keep_resident(source->map, source->size);
    source->copy = memcpy(bench_allocate(source->size), source->map, source->size);
}

static void source_open(struct read_source *source)
{
    if (source->map)
        return;
    source->map = map_file(source->fd, source->size, PROT_READ);
    if (!source->cold)
        load_cached(source);
    uint64_t budget = source->cold ? source->size / FILE_PER_BUDGET : budget_to_hold(source->size);
    subject_open_file(&source->quire, budget, NULL, source->fd, false);
    check_source(source);
}

static void source_close(struct read_source *source)
{
    if (!source->map)
        return;
    subject_close(&source->quire);
    bench_free(source->copy, source->size);
    (void)munmap(source->map, source->size);
    source->copy = NULL;
    source->map = NULL;
}

/* ---- Every method at every length ---- */

static void measure_methods(struct bench *bench, struct read_job shape)
{
    bool cold = shape.source->cold;
    char threads[32] = "";
    if (shape.threads > 1)
        (void)snprintf(threads, sizeof threads, ", %u threads", shape.threads);
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "%s %s %s over %s%s", cold ? "cold" : "cached",
                  shape.random ? "random" : "sequential", size_text(shape.length).text,
                  size_text(shape.span).text, threads))
        return;
    source_open(shape.source);

    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .limit = cold ? NULL : method_names[READ_MEMCPY],
        .rounds = 5,
    };
    struct read_job jobs[COUNT_OF(method_names)];
    size_t ratios = 0;
    for (enum read_method method = READ_COPY; method <= (cold ? READ_MMAP : READ_MEMCPY); method++) {
        jobs[method] = shape;
        jobs[method].method = method;
        row.contenders[method] =
            (struct bench_contender){method_names[method], sample_reads, &jobs[method], NULL};
        double target = target_for(&jobs[method]).of_pread;
        if (target != 0)
            row.rounds = 11;
        if (method == READ_COPY || target != 0)
            row.ratios[ratios++] =
                (struct bench_ratio){method_names[method], method_names[READ_PREAD], target, 0};
    }
    if (!cold)
        row.ratios[ratios] = (struct bench_ratio){method_names[READ_COPY], method_names[READ_MEMCPY],
                                                  target_for(&jobs[READ_COPY]).of_memcpy, 0};
    bench_measure(bench, &row);
}

static void measure_lengths(struct bench *bench, struct read_job shape)
{
    for (size_t i = 0; i < COUNT_OF(lengths) && lengths[i] <= shape.span; i++) {
        shape.length = lengths[i];
        /* Three lengths show how threads scale, and keep the run within a minute. */
        if (shape.threads == 1 || shape.length == SMALLEST_READ || shape.length == BLOCK ||
            shape.length == LONGEST_READ)
            measure_methods(bench, shape);
    }
}

static void measure_patterns(struct bench *bench, struct read_source *source, unsigned threads)
{
    struct read_job shape = {.source = source, .span = source->size, .threads = threads, .random = true};
    measure_lengths(bench, shape);
    shape.random = false;
    measure_lengths(bench, shape);
}

/* ---- Cached ---- */

static void measure_pin(struct bench *bench, struct read_source *source)
{
    struct read_job pin = {source, READ_PIN, true, SMALLEST_READ, source->size, 1};
    struct read_job page = {source, READ_PREAD, true, BLOCK, source->size, 1};
    struct read_job limit = {source, READ_MEMCPY, true, SMALLEST_READ, source->size, 1};
    struct bench_row row = {
        .work = "cached pin, read 64 B, unpin",
        .metrics = {{"time", "ns", false}},
        .contenders = {{"Quire pin", sample_reads, &pin, NULL},
                       {"pread of 4 KiB", sample_reads, &page, NULL},
                       {"memcpy", sample_reads, &limit, NULL}},
        .ratios = {{"Quire pin", "pread of 4 KiB", at_full_size(source, 5), 0},
                   {"Quire pin", "memcpy", at_full_size(source, 0.28), 0}},
        .limit = "memcpy",
        .rounds = 15,
    };
    if (source->size < BLOCK || !bench_wants(bench, row.work))
        return;
    source_open(source);
    bench_measure(bench, &row);
}

static void measure_scaling(struct bench *bench, struct read_source *source, const char *work,
                            enum read_method method, uint64_t span, double target)
{
    if (bench_cores() < 2) {
        bench_skip(bench, work, "this process has one core");
        return;
    }
    if (!bench_wants(bench, work))
        return;
    source_open(source);
    struct read_job jobs[] = {
        {source, method, true, SMALLEST_READ, span, 2},
        {source, method, true, SMALLEST_READ, span, 1},
        {source, READ_MEMCPY, true, SMALLEST_READ, span, 2},
        {source, READ_MEMCPY, true, SMALLEST_READ, span, 1},
    };
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .contenders = {{"Quire, 2 threads", sample_reads, &jobs[0], NULL},
                       {"Quire, 1 thread", sample_reads, &jobs[1], NULL},
                       {"memcpy, 2 threads", sample_reads, &jobs[2], NULL},
                       {"memcpy, 1 thread", sample_reads, &jobs[3], NULL}},
        .ratios = {{"Quire, 2 threads", "Quire, 1 thread", at_full_size(source, target), 0},
                   {"memcpy, 2 threads", "memcpy, 1 thread", 0, 0}},
        .limit = "memcpy, 2 threads",
        .rounds = 15,
    };
    bench_measure(bench, &row);
}

static void measure_cached(struct bench *bench, struct read_source *source)
{
    /* A user's file is checked even if it is too short for any row. */
    if (bench_file(bench))
        source_open(source);
    if (source->size >= SMALLEST_READ) {
        measure_patterns(bench, source, 1);
        if (source->size > SMALL_SPAN)
            measure_lengths(bench, (struct read_job){source, READ_COPY, true, 0, SMALL_SPAN, 1});
        if (bench_cores() > 1)
            measure_patterns(bench, source, bench_cores());
        measure_pin(bench, source);
        measure_scaling(bench, source, "cached 64 B, two threads against one", READ_COPY, source->size, 1.8);
        measure_scaling(bench, source, "pins of one hot page, two threads against one", READ_PIN,
                        least_of(BLOCK, source->size), 1.6);
    }
    source_close(source);
}

/* ---- Cold, against the device's own speed ---- */

/* Earlier rows have left part of the file in the kernel's cache. */
static void source_open_for_device(struct read_source *source)
{
    source_open(source);
    drop_mapped_file(source->fd, source->map, source->size);
}

struct cold_batches {
    struct read_source *source;
    struct shuffle order;
    uint64_t reads; /* in a sample */
    uint64_t asked; /* bytes, in all samples */
};

static bool sample_cold_batches(void *context, double *values)
{
    struct cold_batches *batches = context;
    struct read_source *source = batches->source;
    if (shuffle_reserve(&batches->order, batches->reads))
        subject_drop(&source->quire);
    struct quire_request requests[READ_BATCH];
    double start = bench_now();
    uint64_t done = 0;
    do {
        for (size_t i = 0; i < READ_BATCH; i++)
            requests[i] = (struct quire_request){source->quire.object, source->buffers + i * BLOCK, BLOCK,
                                                 shuffle_next(&batches->order), 0};
        bench_quire(quire_read_batch(requests, READ_BATCH, 0));
        done += READ_BATCH;
    } while (done < batches->reads && bench_now() - start < DEVICE_READ_SECONDS);
    values[0] = mib_per_second(done * BLOCK, start);
    batches->asked += done * most_of(BLOCK, subject_counter(&source->quire, "page_size"));
    for (size_t i = 0; i < READ_BATCH; i++)
        check_against_file(source->fd, requests[i].buf, BLOCK, requests[i].offset);
    return true;
}

static void measure_cold_batches(struct bench *bench, struct read_source *source)
{
    const char *work = "cold random 4 KiB, batches of 32";
    const char *fetched_work = "cold random 4 KiB, batches of 32: fetched / asked for";
    if (!bench_wants(bench, fetched_work))
        return;
    source_open_for_device(source);
    uint64_t reads = least_of(bench_scaled(bench, RANDOM_READS), source->size / BLOCK);
    struct cold_batches batches = {.source = source, .reads = reads};
    shuffle_init(&batches.order, source->size);
    struct device_job steady = {
        .work = DEVICE_RANDOM_STEADY, .fd = source->fd, .size = source->size, .reads = reads};
    struct device_job batched = steady;
    batched.work = DEVICE_RANDOM_BATCHES;
    double target = at_full_size(source, 0.9);
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}},
        .contenders = {{"Quire batch", sample_cold_batches, &batches, NULL},
                       device_contender(bench, "fio, batches of 32", &batched),
                       device_contender(bench, "fio, depth 32", &steady)},
        .ratios = {{"Quire batch", "fio, batches of 32", target, 0},
                   {"Quire batch", "fio, depth 32", target, 0}},
        .limit = "fio, depth 32",
        .rounds = 7,
    };

    /* Fill the cache first, so that every timed miss evicts a page. */
    subject_drop(&source->quire);
    uint64_t fetched_before = subject_counter(&source->quire, "backing_read_bytes");
    for (uint64_t done = 0; done < source->size / FILE_PER_BUDGET; done += reads * BLOCK)
        sample_cold_batches(&batches, &(double){0});
    bench_measure(bench, &row);
    uint64_t fetched = subject_counter(&source->quire, "backing_read_bytes") - fetched_before;
    bench_figure(bench, fetched_work, (double)fetched / (double)batches.asked, "x", BENCH_AT_MOST, 1.05);
    shuffle_free(&batches.order);
}

static void touch_blocks(char *bytes, size_t length, uint64_t offset)
{
    (void)offset;
    for (size_t at = 0; at < length; at += BLOCK)
        (void)*(volatile char *)(bytes + at);
}

static double read_cold_stream(const struct read_source *source, bool pinned)
{
    subject_drop(&source->quire);
    double start = bench_now();
    uint64_t offset = 0;
    while (offset < source->size && bench_now() - start < DEVICE_READ_SECONDS) {
        uint64_t length = least_of(STREAM_READ, source->size - offset);
        if (pinned)
            subject_visit(&source->quire, offset, length, 0, touch_blocks);
        else
            bench_quire(quire_read(source->quire.object, source->buffers, length, offset));
        offset += length;
    }
    return mib_per_second(offset, start);
}

static bool sample_cold_stream(void *context, double *values)
{
    values[0] = read_cold_stream(context, false);
    return true;
}

static bool sample_pinned_stream(void *context, double *values)
{
    values[0] = read_cold_stream(context, true);
    return true;
}

static void measure_cold_stream(struct bench *bench, struct read_source *source)
{
    const char *work = "cold sequential pass";
    if (!bench_wants(bench, work))
        return;
    source_open_for_device(source);
    struct device_job device = {.work = DEVICE_READ, .fd = source->fd, .size = source->size};
    struct device_job bare;
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}},
        .contenders = {{"Quire", sample_cold_stream, source, NULL},
                       device_contender(bench, "fio", &device),
                       {THROUGH_PINS, sample_pinned_stream, source, NULL},
                       bare_contender(bench, &device, &bare)},
        .ratios = {{"Quire", "fio", at_full_size(source, 0.9), 0},
                   {"Quire", BARE_LOOP, 0, 0},
                   {THROUGH_PINS, "fio", 0, 0}},
        .limit = "fio",
        .rounds = 5,
    };
    bench_measure(bench, &row);
}

static void measure_cold(struct bench *bench, struct read_source *source)
{
    if (file_is_in_memory(source->fd)) {
        bench_skip(bench, "cold reads", "the file is in memory, with no device behind it");
        return;
    }
    if (source->size < LEAST_BUDGET * FILE_PER_BUDGET) {
        bench_skip(bench, "cold reads", "they need a file of %s, eight times the least budget",
                   size_text(LEAST_BUDGET * FILE_PER_BUDGET).text);
        return;
    }
    source->cold = true;
    measure_patterns(bench, source, 1);
    if (bench_cores() > 1)
        measure_patterns(bench, source, bench_cores());
    measure_cold_batches(bench, source);
    measure_cold_stream(bench, source);
    source_close(source);
}

/* ---- The file ---- */

/* Nothing else is opened: a FIFO would block, and opening a device can act on it. */
static int open_users_file(const char *path, uint64_t *size)
{
    struct stat status;
    bench_system(stat(path, &status), path);
    if (S_ISDIR(status.st_mode))
        bench_fail("%s: %s", path, strerror(EISDIR));
    if (!S_ISREG(status.st_mode) && !S_ISBLK(status.st_mode))
        bench_fail("%s: not a regular file or a block device", path);
    int fd = (int)bench_system(open(path, O_RDONLY | O_CLOEXEC), path);
    *size = (uint64_t)bench_system(lseek(fd, 0, SEEK_END), path);
    return fd;
}

void bench_read(struct bench *bench)
{
    /* The bytes are held three times over: by Quire, by the kernel, and for memcpy(). */
    uint64_t most = least_of(bench_scaled(bench, LARGE_SPAN), usable_memory() / 4 / MIB * MIB);
    struct read_source source = {.size = most, .seconds = bench_quick(bench) ? 0.0002 : 0.006};
    const char *path = bench_file(bench);
    source.fd = path ? open_users_file(path, &source.size) : bench_data_file(most);
    if (source.size == 0)
        bench_fail("%s is empty, so there is nothing to read", path);
    if (source.size > most) {
        bench_note(bench, "The reads cover the first %s of %s.", size_text(most).text, path);
        source.size = most;
    }
    if (source.size < LONGEST_READ)
        bench_skip(bench, "reads longer than the file", "it holds %s", size_text(source.size).text);

    size_t buffer_size = most_of(bench_cores(), 2) * READ_BATCH * LONGEST_READ;
    source.buffers = bench_allocate(buffer_size);
    measure_cached(bench, &source);
    measure_cold(bench, &source);
    if (source.checked)
        bench_note(bench, "Quire returned the file's own bytes for all %s.", size_text(source.size).text);
    bench_free(source.buffers, buffer_size);
    (void)close(source.fd);
}
