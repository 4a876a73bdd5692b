/* `quire bench queue`: one thread keeps 32 random reads in flight, beside fio and beside io_uring on the
 * kernel's cache. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/device.h"
#include "bench/experiments/fixtures.h"
#include "bench/experiments/ring.h"

#define COLD_SIZE (512 * MIB)
#define HOT_SIZE (64 * MIB)
#define SPARE_BUDGET (64 * MIB)

#define QUIRE "Quire queue"
#define FIO "fio, depth 32"
#define KERNEL "io_uring, kernel's cache"

enum { DEPTH = 32, COLD_READS = 16384, MIXED_READS = 65536, MIXED_HIT_PERCENT = 90, TRIALS_PER_TUNING = 2 };
enum { COLD, HOT, FILES };

/* Hits fall in a file that is resident. Misses take each block of another once, so their share is exact. */
struct traffic {
    uint64_t reads; /* in a sample */
    unsigned hit_percent;
    uint64_t seed;
    int fds[FILES];
    struct resident_file hot;
    struct shuffle order;
    char *buffers; /* a block for each read in flight */

    quire_cache *cache;
    quire_object *objects[FILES];
    quire_queue *queue;

    struct ring ring;
    unsigned submit_batch; /* how many reads the kernel is handed at once */
};

struct block {
    int file;
    uint64_t offset;
};

static struct block next_block(struct traffic *traffic)
{
    if (bench_below(&traffic->seed, 100) < traffic->hit_percent)
        return (struct block){HOT, bench_below(&traffic->seed, traffic->hot.size / BLOCK) * BLOCK};
    return (struct block){COLD, shuffle_next(&traffic->order)};
}

static void check_block(const char *bytes, uint64_t offset)
{
    uint64_t expected = 0;
    bench_pattern(&expected, sizeof expected, offset);
    if (memcmp(bytes, &expected, sizeof expected) != 0)
        bench_fail("the read at offset %" PRIu64 " gave other bytes than the file holds", offset);
}

/* Both contenders' hits are judged by what the process read from the device. */
static void time_reads(struct traffic *traffic, void (*read_all)(struct traffic *traffic), double *values)
{
    if (shuffle_reserve(&traffic->order, traffic->reads)) {
        bench_quire(quire_refresh(traffic->objects[COLD], 0, QUIRE_TO_END));
        bench_uncache(traffic->fds[COLD]);
    }
    uint64_t before = bench_device_bytes().read;
    double start = bench_now();
    read_all(traffic);
    values[0] = mib_per_second(traffic->reads * BLOCK, start);
    values[1] = 100 - 100 * (double)(bench_device_bytes().read - before) / (double)(traffic->reads * BLOCK);
}

/* ---- Through a queue ---- */

static void check_operation(const struct quire_operation *operation)
{
    if (operation->result != (ssize_t)BLOCK)
        bench_fail("%s", operation->result < 0 ? operation->error : "a queued read came up short");
    check_block(operation->buf, operation->offset);
}

/* Submits reads into `buffer` until one is left pending, and says whether one was. */
static bool submit_until_pending(struct traffic *traffic, struct quire_operation *operation, void *buffer,
                                 uint64_t *left)
{
    while (*left > 0) {
        --*left;
        struct block block = next_block(traffic);
        *operation = (struct quire_operation){.op = QUIRE_OP_READ,
                                              .object = traffic->objects[block.file],
                                              .buf = buffer,
                                              .length = BLOCK,
                                              .offset = block.offset};
        if (bench_quire(quire_submit(traffic->queue, operation)) == 0)
            return true;
        check_operation(operation);
    }
    return false;
}

static void read_by_queue(struct traffic *traffic)
{
    struct quire_operation operations[DEPTH];
    uint64_t left = traffic->reads;
    unsigned pending = 0;
    for (size_t i = 0; i < DEPTH; i++)
        pending += submit_until_pending(traffic, &operations[i], traffic->buffers + i * BLOCK, &left);
    while (pending > 0) {
        struct quire_operation *done[DEPTH];
        int64_t count = bench_quire(quire_reap(traffic->queue, done, DEPTH, -1));
        for (int64_t i = 0; i < count; i++) {
            check_operation(done[i]);
            pending -= !submit_until_pending(traffic, done[i], done[i]->buf, &left);
        }
    }
}

static bool sample_queue(void *context, double *values)
{
    time_reads(context, read_by_queue, values);
    return true;
}

/* ---- Through an io_uring, from the kernel's cache ---- */

static void read_by_ring(struct traffic *traffic)
{
    uint64_t offsets[DEPTH] = {0};
    for (uint64_t turn = 0; turn < traffic->reads + DEPTH; turn++) {
        char *buffer = turn < DEPTH ? traffic->buffers + turn * BLOCK : ring_next(&traffic->ring, BLOCK);
        uint64_t *offset = &offsets[(size_t)(buffer - traffic->buffers) / BLOCK];
        if (turn >= DEPTH)
            check_block(buffer, *offset);
        if (turn >= traffic->reads)
            continue;
        struct block block = next_block(traffic);
        *offset = block.offset;
        ring_queue(&traffic->ring, false, block.file, buffer, BLOCK, block.offset);
        if (io_uring_sq_ready(&traffic->ring.uring) >= traffic->submit_batch)
            ring_submit(&traffic->ring);
    }
}

static bool sample_ring(void *context, double *values)
{
    struct traffic *traffic = context;
    keep_resident(traffic->hot.map, traffic->hot.size);
    time_reads(traffic, read_by_ring, values);
    return true;
}

/* Returns NULL with the ring open and its fastest batch chosen, or why there is no ring. */
static const char *tune_ring(struct traffic *traffic)
{
    static const unsigned batches[] = {1, 8, DEPTH};
    struct iovec buffer = {traffic->buffers, DEPTH * BLOCK};
    const char *refusal = ring_open(&traffic->ring, DEPTH, traffic->fds, FILES, &buffer);
    if (refusal)
        refusal = ring_open(&traffic->ring, DEPTH, traffic->fds, FILES, NULL);
    if (refusal)
        return refusal;
    double best = 0;
    unsigned chosen = DEPTH;
    for (size_t i = 0; i < TRIALS_PER_TUNING * COUNT_OF(batches); i++) {
        double values[BENCH_MAX_METRICS];
        traffic->submit_batch = batches[i % COUNT_OF(batches)];
        sample_ring(traffic, values);
        if (values[0] > best) {
            best = values[0];
            chosen = traffic->submit_batch;
        }
    }
    traffic->submit_batch = chosen;
    return NULL;
}

/* ---- The rows ---- */

static void open_hot_file(struct traffic *traffic, uint64_t size)
{
    resident_file_create(&traffic->hot, size, FOLIOS_LARGE);
    traffic->fds[HOT] = traffic->hot.fd;
    bench_quire(quire_open_fd(traffic->cache, traffic->hot.fd, NULL, &traffic->objects[HOT]));
    subject_load(&(struct subject){.object = traffic->objects[HOT]}, size);
}

/* Quire's cache ends up full, so that each timed miss evicts a page. The kernel's has no limit, and gets
 * advice. */
static void traffic_open(struct traffic *traffic, const struct bench *bench, uint64_t reads,
                         unsigned hit_percent)
{
    uint64_t cold_size = bench_scaled(bench, COLD_SIZE);
    uint64_t hot_size = hit_percent ? bench_scaled(bench, HOT_SIZE) : 0;
    uint64_t spare = bench_scaled(bench, SPARE_BUDGET);
    *traffic = (struct traffic){.reads = bench_scaled(bench, reads), .hit_percent = hit_percent};
    traffic->buffers = bench_allocate(DEPTH * BLOCK);
    shuffle_init(&traffic->order, cold_size);
    traffic->fds[COLD] = bench_data_file(cold_size);
    (void)posix_fadvise(traffic->fds[COLD], 0, 0, POSIX_FADV_RANDOM);
    bench_quire(quire_create(hot_size + spare, NULL, &traffic->cache));
    bench_quire(quire_open_fd(traffic->cache, traffic->fds[COLD], NULL, &traffic->objects[COLD]));
    bench_quire(quire_queue_create(traffic->cache, DEPTH, &traffic->queue));
    if (hot_size)
        open_hot_file(traffic, hot_size);
    while (traffic->order.taken < spare / BLOCK)
        read_by_queue(traffic);
}

static void traffic_close(struct traffic *traffic)
{
    bench_quire(quire_queue_destroy(traffic->queue));
    if (traffic->objects[HOT]) {
        bench_quire(quire_close(traffic->objects[HOT]));
        resident_file_close(&traffic->hot);
    }
    bench_quire(quire_close(traffic->objects[COLD]));
    bench_quire(quire_destroy(traffic->cache));
    (void)close(traffic->fds[COLD]);
    shuffle_free(&traffic->order);
    bench_free(traffic->buffers, DEPTH * BLOCK);
}

static void measure_cold(struct bench *bench)
{
    const char *work = "cold random 4 KiB at depth 32";
    if (!bench_wants(bench, work))
        return;
    struct traffic traffic;
    traffic_open(&traffic, bench, COLD_READS, 0);
    struct device_job device = {.work = DEVICE_RANDOM_STEADY,
                                .fd = traffic.fds[COLD],
                                .size = traffic.order.count * BLOCK,
                                .reads = traffic.reads};
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}},
        .contenders = {{QUIRE, sample_queue, &traffic, NULL}, device_contender(bench, FIO, &device)},
        .ratios = {{QUIRE, FIO, 0.9, 0}},
        .limit = FIO,
        .rounds = 7,
    };
    bench_measure(bench, &row);
    traffic_close(&traffic);
}

static void measure_mixed(struct bench *bench)
{
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "random 4 KiB at depth 32, %d%% hits", MIXED_HIT_PERCENT))
        return;
    struct traffic traffic;
    traffic_open(&traffic, bench, MIXED_READS, MIXED_HIT_PERCENT);
    const char *refusal = tune_ring(&traffic);
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}, {"hits", "%", true}},
        .contenders = {{QUIRE, sample_queue, &traffic, NULL}, {KERNEL, sample_ring, &traffic, refusal}},
        .ratios = {{QUIRE, KERNEL, 1.5, 0}},
    };
    bench_measure(bench, &row);
    if (!refusal)
        ring_close(&traffic.ring);
    traffic_close(&traffic);
}

void bench_queue(struct bench *bench)
{
    int probe = bench_scratch_file();
    bool in_memory = file_is_in_memory(probe);
    (void)close(probe);
    if (in_memory) {
        bench_skip(bench, "reads at depth 32", "the scratch files are in memory, with no device behind them");
        return;
    }
    measure_cold(bench);
    measure_mixed(bench);
}
