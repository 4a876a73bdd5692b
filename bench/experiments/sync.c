/* `quire bench sync`: what it costs to dirty pages and to make them durable, beside msync and fdatasync. */
#include <inttypes.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/device.h"
#include "bench/experiments/logged_store.h"
#include "bench/experiments/writers.h"

#define FILE_SIZE (512 * MIB)
#define WHOLE_FILE_SIZE (64 * MIB)
#define HUGE_RESIDENT (2 * GIB)
#define MODEST_RESIDENT (32 * MIB)
#define SMALL_RANGE (64 * KIB)
#define OVERWRITE_RANGE (128 * MIB)
#define STREAM_WRITE MIB

/* Bytes that reach the device for each dirty one. */
#define MOST_WRITTEN 1.05

/* Nothing is written in the background, so that a timed sync does all the work. */
#define NO_CLEANING "dirty_age=off,dirty_limit=90%"

#define QUIRE "Quire"
#define UNCLUSTERED "Quire, write_cluster=0"
#define MAPPED "Quire mapped"
#define MSYNC_LARGE "msync, large folios"
#define MSYNC_SMALL "msync, 4 KiB folios"
#define PWRITE_LARGE "pwrite, large folios"
#define PWRITE_SMALL "pwrite, 4 KiB folios"

enum { FILE_PER_BUDGET = 8, OVERWRITES = 16384 };

/* Four files of one size, each wholly cached in its own way. They are made for the first row that runs. */
struct files {
    uint64_t size;
    bool open;
    struct subject pooled;
    struct subject mapped;
    const char *map_refusal;
    struct resident_file large;
    struct resident_file small;
};

static void open_cached(struct subject *subject, uint64_t size, bool windowed)
{
    int fd = bench_data_file(size);
    subject_open_file(subject, 2 * budget_to_hold(size), NO_CLEANING, fd, windowed);
    (void)close(fd);
    subject_load(subject, size);
}

static void files_open(struct files *files)
{
    if (files->open)
        return;
    files->open = true;
    open_cached(&files->pooled, files->size, false);
    open_cached(&files->mapped, files->size, true);
    files->map_refusal = subject_map(&files->mapped, QUIRE_WRITE);
    resident_file_create(&files->large, files->size, FOLIOS_LARGE);
    resident_file_create(&files->small, files->size, FOLIOS_SMALL);
}

static void files_close(struct files *files)
{
    if (!files->open)
        return;
    subject_close(&files->pooled);
    subject_close(&files->mapped);
    resident_file_close(&files->large);
    resident_file_close(&files->small);
}

/* ---- Dirty, then sync ---- */

/* A row, and what its contenders point to. */
struct sync_row {
    struct bench_row row;
    struct sync_job jobs[BENCH_MAX_CONTENDERS];
    size_t count;
    struct dirtying dirtying;
};

static void add_writer(struct sync_row *sync, const char *name, struct writer writer, const char *skipped)
{
    sync->jobs[sync->count] = (struct sync_job){writer, &sync->dirtying};
    sync->row.contenders[sync->count] =
        (struct bench_contender){name, sample_sync, &sync->jobs[sync->count], skipped};
    sync->count++;
}

static struct writer durable(const struct subject *subject, bool mapped, const char *write_cluster)
{
    return (struct writer){subject, NULL, mapped, write_cluster, QUIRE_SYNC_DURABLE};
}

static void add_quire_writers(struct sync_row *sync, const struct files *files)
{
    add_writer(sync, QUIRE, durable(&files->pooled, false, NULL), NULL);
    add_writer(sync, UNCLUSTERED, durable(&files->pooled, false, "0"), NULL);
    add_writer(sync, MAPPED, durable(&files->mapped, true, NULL), files->map_refusal);
}

/* Adds the kernel's four ways, and measures `blocks` dirty blocks within the first `range` bytes. */
static void measure_sync(struct bench *bench, struct sync_row *sync, const struct files *files,
                         uint64_t range, uint64_t blocks)
{
    add_writer(sync, MSYNC_LARGE, (struct writer){.kernel = &files->large, .mapped = true}, NULL);
    add_writer(sync, MSYNC_SMALL, (struct writer){.kernel = &files->small, .mapped = true}, NULL);
    add_writer(sync, PWRITE_LARGE, (struct writer){.kernel = &files->large}, NULL);
    add_writer(sync, PWRITE_SMALL, (struct writer){.kernel = &files->small}, NULL);
    sync->row.metrics[METRIC_SYNC] = (struct bench_metric){"sync", "ms", false};
    sync->row.metrics[METRIC_DIRTYING] = (struct bench_metric){"dirtying", "ms", false};
    sync->row.metrics[METRIC_WRITTEN] = (struct bench_metric){"written/dirty", "x", false};
    dirtying_init(&sync->dirtying, files->large.fd, range, blocks);
    bench_measure(bench, &sync->row);
    dirtying_free(&sync->dirtying);
}

static void report_written(struct bench *bench, const char *work, const char *contender)
{
    char what[BENCH_MAX_WORK];
    (void)snprintf(what, sizeof what, "written / dirty, %s", contender);
    report_at_most(bench, work, what, bench_median(bench, contender, METRIC_WRITTEN), "x", MOST_WRITTEN);
}

/* With many pages dirty, most of a large folio is wanted anyway, and the speed targets do not apply. */
static void measure_scattered(struct bench *bench, struct files *files, uint64_t blocks, unsigned rounds,
                              bool targeted)
{
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "%" PRIu64 " scattered pages in %s", blocks, size_text(files->size).text))
        return;
    files_open(files);
    double weight = targeted ? 1 : 0;
    struct sync_row sync = {.row = {
                                .work = work,
                                .ratios = {{QUIRE, MSYNC_LARGE, 10 * weight, METRIC_SYNC},
                                           {QUIRE, MSYNC_SMALL, 0.9 * weight, METRIC_SYNC},
                                           {QUIRE, PWRITE_LARGE, 0, METRIC_SYNC},
                                           {QUIRE, PWRITE_SMALL, 0, METRIC_SYNC},
                                           {MAPPED, MSYNC_LARGE, 10 * weight, METRIC_SYNC}},
                                .rounds = rounds,
                            }};
    add_quire_writers(&sync, files);
    measure_sync(bench, &sync, files, files->size, blocks);
    report_written(bench, work, QUIRE);
    report_written(bench, work, MAPPED);
    double kernel_least = bench_median(bench, PWRITE_SMALL, METRIC_WRITTEN);
    if (kernel_least > MOST_WRITTEN)
        bench_note(bench, "With %s, the file system's own blocks take pwrite to %.3f of the dirty bytes too.",
                   work, kernel_least);
    if (targeted && bench_median(bench, MSYNC_LARGE, METRIC_WRITTEN) < 2)
        bench_note(bench,
                   "This kernel or file system made no large folios, so msync wrote no more than it had to.");
}

static void measure_whole_file(struct bench *bench)
{
    struct files files = {.size = bench_scaled(bench, WHOLE_FILE_SIZE)};
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "whole file of %s in random order", size_text(files.size).text))
        return;
    files_open(&files);
    struct sync_row sync = {.row = {
                                .work = work,
                                .ratios = {{QUIRE, UNCLUSTERED, 0, METRIC_SYNC},
                                           {QUIRE, MSYNC_LARGE, 0, METRIC_SYNC},
                                           {QUIRE, MSYNC_SMALL, 0, METRIC_SYNC}},
                                .rounds = 7,
                            }};
    add_quire_writers(&sync, &files);
    measure_sync(bench, &sync, &files, files.size, files.size / BLOCK);
    report_written(bench, work, QUIRE);
    files_close(&files);
}

/* All of a new file is resident, and its second half is dirty if asked. */
static void open_resident(struct subject *subject, uint64_t size, bool half_dirty)
{
    bench_progress("making %s resident", size_text(size).text);
    int fd = bench_scratch_file();
    subject_open_file(subject, 2 * budget_to_hold(size), NO_CLEANING, fd, false);
    (void)close(fd);
    struct writer writer = durable(subject, false, NULL);
    writer_fill(&writer, 0, size);
    bench_quire(quire_sync(subject->object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    subject_load(subject, size);
    /* Every other block, so that no write-behind takes this for a stream. */
    for (uint64_t offset = SMALL_RANGE + BLOCK; half_dirty && offset < size; offset += 2 * BLOCK)
        writer_fill(&writer, offset, BLOCK);
}

static void measure_small_range(struct bench *bench, struct files *files)
{
    const char *work = "small range of a huge object";
    uint64_t size = bench_quick(bench) ? MODEST_RESIDENT : HUGE_RESIDENT;
    if (!bench_wants(bench, work))
        return;
    if (usable_memory() < size + 4 * files->size) {
        bench_skip(bench, work, "it needs %s of memory", size_text(2 * (size + 4 * files->size)).text);
        return;
    }
    files_open(files);
    struct subject huge;
    struct subject modest;
    open_resident(&modest, bench_scaled(bench, MODEST_RESIDENT), false);
    open_resident(&huge, size, true);

    /* Without the device's flush, a cost that grew with the object would show sooner. */
    struct sync_row sync = {
        .row = {
            .work = work,
            .ratios = {{"Quire, huge", "Quire, modest", 1 / 1.5, METRIC_SYNC},
                       {"Quire, huge, no flush", "Quire, modest, no flush", 1 / 1.5, METRIC_SYNC},
                       {"Quire, huge", MSYNC_SMALL, 0, METRIC_SYNC}},
            .rounds = 51,
            .warm_up = true,
        }};
    add_writer(&sync, "Quire, huge", durable(&huge, false, NULL), NULL);
    add_writer(&sync, "Quire, modest", durable(&modest, false, NULL), NULL);
    add_writer(&sync, "Quire, huge, no flush", (struct writer){.quire = &huge, .level = QUIRE_SYNC_WRITTEN},
               NULL);
    add_writer(&sync, "Quire, modest, no flush",
               (struct writer){.quire = &modest, .level = QUIRE_SYNC_WRITTEN}, NULL);
    measure_sync(bench, &sync, files, SMALL_RANGE, SMALL_RANGE / BLOCK);

    uint64_t page = subject_counter(&huge, "page_size");
    bench_note(bench,
               "The range is %s. The huge object had %s resident and %s dirty, the modest one %s resident.",
               size_text(SMALL_RANGE).text, size_text(subject_counter(&huge, "resident_pages") * page).text,
               size_text(subject_counter(&huge, "dirty_pages") * page).text,
               size_text(subject_counter(&modest, "resident_pages") * page).text);
    subject_close(&huge);
    subject_close(&modest);
}

/* ---- Overwrites of pages that are cached and already dirty ---- */

static void measure_overwrites(struct bench *bench, struct files *files, size_t length, double target)
{
    uint64_t range = least_of(bench_scaled(bench, OVERWRITE_RANGE), files->size);
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "cached %s overwrites over %s", size_text(length).text, size_text(range).text))
        return;
    files_open(files);
    uint64_t writes = bench_scaled(bench, OVERWRITES);
    struct overwrite_job jobs[] = {
        {{.quire = &files->pooled}, length, range, writes, 1},
        {{.kernel = &files->large}, length, range, writes, 2},
        {{.kernel = &files->small}, length, range, writes, 3},
    };
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        writer_fill(&jobs[i].writer, 0, range);
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .contenders = {{QUIRE, sample_overwrites, &jobs[0], NULL},
                       {PWRITE_LARGE, sample_overwrites, &jobs[1], NULL},
                       {PWRITE_SMALL, sample_overwrites, &jobs[2], NULL}},
        .ratios = {{QUIRE, PWRITE_LARGE, target, 0}, {QUIRE, PWRITE_SMALL, target, 0}},
        .rounds = 11,
        .warm_up = true,
    };
    bench_measure(bench, &row);
}

/* ---- A new file in sequence ---- */

struct stream {
    int fd;
    uint64_t size;
    char *buffer;
    struct subject quire;
};

/* Returns the rate up to the end of the sync, and empties the file for the next sample. */
static double finish_quire_stream(const struct stream *stream, double start)
{
    quire_object *object = stream->quire.object;
    bench_quire(quire_sync(object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    double rate = mib_per_second(stream->size, start);
    bench_quire(quire_truncate(object, 0));
    bench_quire(quire_sync(object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    return rate;
}

static bool sample_quire_stream(void *context, double *values)
{
    const struct stream *stream = context;
    double start = bench_now();
    for (uint64_t offset = 0; offset < stream->size;)
        offset +=
            (uint64_t)bench_quire(quire_write(stream->quire.object, stream->buffer, STREAM_WRITE, offset));
    values[0] = finish_quire_stream(stream, start);
    return true;
}

static bool sample_pinned_stream(void *context, double *values)
{
    const struct stream *stream = context;
    double start = bench_now();
    bench_quire(quire_truncate(stream->quire.object, stream->size));
    subject_visit(&stream->quire, 0, stream->size, QUIRE_WRITE | QUIRE_OVERWRITE, stamp_blocks);
    values[0] = finish_quire_stream(stream, start);
    return true;
}

static bool sample_kernel_stream(void *context, double *values)
{
    const struct stream *stream = context;
    empty_file(stream->fd);
    double start = bench_now();
    for (uint64_t offset = 0; offset < stream->size;)
        offset +=
            (uint64_t)bench_system(pwrite(stream->fd, stream->buffer, STREAM_WRITE, (off_t)offset), "pwrite");
    bench_system(fdatasync(stream->fd), "fdatasync");
    values[0] = mib_per_second(stream->size, start);
    empty_file(stream->fd);
    return true;
}

static void measure_stream(struct bench *bench)
{
    struct stream stream = {.size = bench_scaled(bench, FILE_SIZE)};
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "new file of %s in sequence, then sync", size_text(stream.size).text))
        return;
    stream.fd = bench_scratch_file();
    stream.buffer = bench_allocate(STREAM_WRITE);
    bench_pattern(stream.buffer, STREAM_WRITE, 0);
    int own = bench_scratch_file();
    subject_open_file(&stream.quire, stream.size / FILE_PER_BUDGET, NULL, own, false);
    (void)close(own);

    struct device_job device = {.work = DEVICE_WRITE_AND_SYNC, .fd = stream.fd, .size = stream.size};
    struct device_job bare;
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}},
        .contenders = {{QUIRE, sample_quire_stream, &stream, NULL},
                       {"pwrite", sample_kernel_stream, &stream, NULL},
                       device_contender(bench, "fio", &device),
                       {THROUGH_PINS, sample_pinned_stream, &stream, NULL},
                       bare_contender(bench, &device, &bare)},
        .ratios = {{QUIRE, "fio", 0.9, 0},
                   {QUIRE, "pwrite", 0, 0},
                   {QUIRE, BARE_LOOP, 0, 0},
                   {THROUGH_PINS, "fio", 0, 0}},
        .limit = "fio",
        .rounds = 5,
    };
    bench_measure(bench, &row);
    subject_close(&stream.quire);
    bench_free(stream.buffer, STREAM_WRITE);
    (void)close(stream.fd);
}

void bench_sync(struct bench *bench)
{
    uint64_t most = usable_memory() / 4 / MIB * MIB;
    struct files files = {.size = least_of(bench_quick(bench) ? 8 * MIB : FILE_SIZE, most)};
    measure_scattered(bench, &files, 16, 21, true);
    measure_scattered(bench, &files, bench_scaled(bench, 1024), 7, true);
    measure_scattered(bench, &files, bench_scaled(bench, 16384), 5, false);
    measure_small_range(bench, &files);
    /* These come last, since they leave the files dirty. */
    measure_overwrites(bench, &files, 64, 4);
    measure_overwrites(bench, &files, BLOCK, 1.5);
    files_close(&files);
    measure_whole_file(bench);
    measure_stream(bench);
    measure_logged_store(bench);
}
