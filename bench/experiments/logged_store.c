/*
 * Each update is one record in the log, and leaves that record's number on its page. A page may be written
 * only once the log is flushed that far. Writes and flushes are counted, not timed, so the store is an array
 * that holds each page's number. Both contenders make the same updates from empty, and end with a checkpoint.
 */
#include "bench/experiments/logged_store.h"

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>

#include "bench/experiments/fixtures.h"

#define BUDGET (64 * MIB)
#define SKEW 0.99 /* of Zipf's law, as in YCSB */
#define MOST_WRITTEN 1.2

#define QUIRE "Quire"
#define CLOCK "CLOCK pool"

enum { STORE_BUDGETS = 4, UPDATES_PER_PAGE = 8 };
enum { METRIC_WRITES, METRIC_FLUSHES, METRIC_READS };

struct workload {
    uint64_t budget;
    uint64_t page_size;
    uint64_t pages;
    uint64_t updates;
    uint32_t *updated; /* the page of each update; update i is record i + 1 */
};

struct store {
    const struct workload *workload;
    uint64_t *records; /* the number on each stored page */
    _Atomic uint64_t logged;
    _Atomic uint64_t flushed;
    _Atomic uint64_t flushes;
    _Atomic uint64_t writes;
    _Atomic uint64_t reads;
};

/* Ranks follow the continuous form of the law. They are scattered, so that hot pages are not neighbours. */
static void draw_updates(struct workload *workload)
{
    struct shuffle order;
    shuffle_init(&order, workload->pages * BLOCK);
    for (uint64_t i = 0; i < workload->pages; i++)
        (void)shuffle_next(&order);
    double whole = pow((double)workload->pages + 1, 1 - SKEW) - 1;
    uint64_t seed = 1;
    for (uint64_t i = 0; i < workload->updates; i++) {
        double share = ldexp((double)(bench_random(&seed) >> 11), -53);
        uint64_t rank = (uint64_t)pow(share * whole + 1, 1 / (1 - SKEW)) - 1;
        workload->updated[i] = order.blocks[least_of(rank, workload->pages - 1)];
    }
    shuffle_free(&order);
}

/* ---- The store and its log ---- */

static void store_open(struct store *store, const struct workload *workload)
{
    *store = (struct store){.workload = workload,
                            .records = bench_allocate(workload->pages * sizeof *store->records)};
}

static void flush_log_to(struct store *store, uint64_t record)
{
    for (uint64_t flushed = store->flushed; flushed < record;) {
        if (atomic_compare_exchange_weak(&store->flushed, &flushed, store->logged)) {
            store->flushes++;
            return;
        }
    }
}

static void store_put(struct store *store, uint64_t page, uint64_t record)
{
    if (record > store->flushed)
        bench_fail("page %" PRIu64 " was written ahead of the log", page);
    store->records[page] = record;
    store->writes++;
}

/* Checks that the store holds the last update of every page, and reports the counts. */
static void store_close(struct store *store, double *values)
{
    const struct workload *workload = store->workload;
    for (uint64_t i = 0; i < workload->updates; i++) {
        uint64_t record = store->records[workload->updated[i]];
        if (record <= i || record > workload->updates ||
            workload->updated[record - 1] != workload->updated[i])
            bench_fail("the store lacks the last update of page %" PRIu32, workload->updated[i]);
    }
    bench_free(store->records, workload->pages * sizeof *store->records);
    values[METRIC_WRITES] = (double)store->writes;
    values[METRIC_FLUSHES] = (double)store->flushes;
    values[METRIC_READS] = (double)store->reads;
}

/* ---- On Quire, at its default settings ---- */

static void transfer(struct store *store, bool write, const struct iovec *iov, int count, uint64_t offset)
{
    uint64_t page_size = store->workload->page_size;
    uint64_t page = offset / page_size;
    for (int i = 0; i < count; i++) {
        for (size_t at = 0; at < iov[i].iov_len; at += page_size, page++) {
            uint64_t *record = (uint64_t *)((char *)iov[i].iov_base + at);
            if (write) {
                store_put(store, page, *record);
            } else {
                *record = store->records[page];
                store->reads++;
            }
        }
    }
}

static int read_pages(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    transfer(context, false, iov, count, offset);
    return 0;
}

static int write_pages(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    transfer(context, true, iov, count, offset);
    return 0;
}

static int flush_log(void *context, uint64_t offset, void *page, size_t length)
{
    (void)offset;
    (void)length;
    flush_log_to(context, *(const uint64_t *)page);
    return 0;
}

static bool sample_quire(void *context, double *values)
{
    static const struct quire_pager pager = {
        .struct_size = sizeof pager, .read = read_pages, .write = write_pages};
    const struct workload *workload = context;
    struct store store;
    store_open(&store, workload);
    struct quire_object_options options = {
        .struct_size = sizeof options, .context = &store, .before_write = flush_log};
    struct subject subject = {0};
    bench_quire(quire_create(workload->budget, NULL, &subject.cache));
    bench_quire(quire_open_pager(subject.cache, &pager, &store, workload->pages * workload->page_size,
                                 &options, &subject.object));
    for (uint64_t i = 0; i < workload->updates; i++) {
        struct quire_span span;
        bench_quire(quire_pin(subject.object, workload->updated[i] * workload->page_size, sizeof(uint64_t),
                              QUIRE_WRITE | QUIRE_HOLD, &span));
        *(uint64_t *)span.data = ++store.logged;
        quire_unpin(&span);
    }
    bench_quire(quire_sync(subject.object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    subject_close(&subject);
    store_close(&store, values);
    return true;
}

/* ---- On a CLOCK pool, which has the whole budget for pages and writes one only to evict it ---- */

struct frame {
    uint32_t page;
    bool referenced;
    uint64_t record; /* 0: the frame is empty */
};

static void write_frame(struct store *store, const struct frame *frame)
{
    if (frame->record == 0)
        return;
    flush_log_to(store, frame->record);
    store_put(store, frame->page, frame->record);
}

static bool sample_clock(void *context, double *values)
{
    const struct workload *workload = context;
    struct store store;
    store_open(&store, workload);
    uint64_t count = workload->budget / workload->page_size;
    struct frame *frames = bench_allocate(count * sizeof *frames);
    uint64_t *homes = bench_allocate(workload->pages * sizeof *homes); /* the frame that each page had last */
    uint64_t hand = 0;
    for (uint64_t i = 0; i < workload->updates; i++) {
        uint32_t page = workload->updated[i];
        struct frame *frame = &frames[homes[page]];
        if (frame->record != 0 && frame->page == page) {
            frame->referenced = true;
        } else {
            for (; frames[hand].referenced; hand = (hand + 1) % count)
                frames[hand].referenced = false;
            frame = &frames[hand];
            write_frame(&store, frame);
            frame->page = page;
            store.reads++;
            homes[page] = hand;
            hand = (hand + 1) % count;
        }
        frame->record = ++store.logged;
    }
    for (uint64_t i = 0; i < count; i++)
        write_frame(&store, &frames[i]);
    bench_free(homes, workload->pages * sizeof *homes);
    bench_free(frames, count * sizeof *frames);
    store_close(&store, values);
    return true;
}

void measure_logged_store(struct bench *bench)
{
    const char *work = "skewed updates with a write-ahead log";
    if (!bench_wants(bench, work))
        return;
    struct workload workload = {.budget = bench_scaled(bench, BUDGET)};
    struct subject probe = {0};
    bench_quire(quire_create(workload.budget, NULL, &probe.cache));
    workload.page_size = subject_counter(&probe, "page_size");
    subject_close(&probe);
    workload.pages = STORE_BUDGETS * workload.budget / workload.page_size;
    workload.updates = UPDATES_PER_PAGE * workload.pages;
    workload.updated = bench_allocate(workload.updates * sizeof *workload.updated);
    draw_updates(&workload);
    struct bench_row row = {
        .work = work,
        .metrics = {[METRIC_WRITES] = {"written", "pages", false},
                    [METRIC_FLUSHES] = {"log flushed", "times", false},
                    [METRIC_READS] = {"read", "pages", false}},
        .contenders = {{QUIRE, sample_quire, &workload, NULL}, {CLOCK, sample_clock, &workload, NULL}},
        .rounds = 3,
    };
    bench_measure(bench, &row);
    report_at_most(bench, work, "written / the pool's",
                   bench_median(bench, QUIRE, METRIC_WRITES) / bench_median(bench, CLOCK, METRIC_WRITES), "x",
                   MOST_WRITTEN);
    bench_free(workload.updated, workload.updates * sizeof *workload.updated);
}
