/* `quire bench swap`: anonymous memory of ten budgets, filled and reread in sequence and at random. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/device.h"
#include "bench/experiments/fixtures.h"

#define BUDGET (64 * MIB)
#define CHUNK (256 * KIB)

enum { BUDGETS = 10, BATCH = 32, SINGLE_READS = 2048, BATCHED_READS = 8192 };

struct swap {
    const struct bench *bench;
    struct subject quire;
    uint64_t budget;
    uint64_t size;
    struct shuffle order;
    char *buffer; /* two chunks */
    int fd;       /* fio's file */
};

/* ---- Every byte, and the memory that it takes ---- */

static uint64_t count_wrong_bytes(const struct swap *swap, uint64_t offset)
{
    char *expected = swap->buffer + CHUNK;
    bench_pattern(expected, CHUNK, offset);
    bench_quire(quire_read(swap->quire.object, swap->buffer, CHUNK, offset));
    uint64_t wrong = 0;
    if (memcmp(swap->buffer, expected, CHUNK) != 0) {
        for (size_t i = 0; i < CHUNK; i++)
            wrong += swap->buffer[i] != expected[i];
    }
    return wrong;
}

static void put(const struct swap *swap, size_t length, uint64_t offset)
{
    if (bench_quire(quire_write(swap->quire.object, swap->buffer, length, offset)) != (int64_t)length)
        bench_fail("%s", quire_last_error());
}

static void measure_integrity(struct bench *bench, struct swap *swap)
{
    const char *wrong_work = "ten budgets written and reread: wrong bytes";
    const char *memory_work = "ten budgets written and reread: memory";
    if (!bench_wants(bench, wrong_work) && !bench_wants(bench, memory_work))
        return;
    bench_progress("writing ten budgets, and checking every byte");
    uint64_t before = bench_memory();
    uint64_t peak = before;
    uint64_t wrong = 0;
    subject_open_anonymous(&swap->quire, swap->budget, NULL, swap->size, false);
    for (uint64_t offset = 0; offset < swap->size; offset += CHUNK) {
        bench_pattern(swap->buffer, CHUNK, offset);
        put(swap, CHUNK, offset);
        peak = most_of(peak, bench_memory());
    }
    for (uint64_t offset = 0; offset < swap->size; offset += CHUNK) {
        wrong += count_wrong_bytes(swap, offset);
        peak = most_of(peak, bench_memory());
    }
    subject_close(&swap->quire);
    bench_figure(bench, wrong_work, (double)wrong, "B", BENCH_AT_MOST, 0);
    report_memory(bench, memory_work, peak - before, swap->budget);
    if (wrong)
        bench_fail("%" PRIu64 " bytes came back from swap changed", wrong);
}

/* ---- Speed. Each block starts with its own offset, which is cheap enough to check while timing. ---- */

static void check_stamps(char *bytes, size_t length, uint64_t offset)
{
    for (uint64_t at = offset; at < offset + length; at += BLOCK) {
        if (memcmp(bytes + (at - offset), &at, sizeof at) != 0)
            bench_fail("the page at offset %" PRIu64 " came back from swap changed", at);
    }
}

/* What stayed in memory earns nothing: a rate counts only the bytes that crossed the device. */
static double swap_rate(const struct swap *swap, const char *counter, uint64_t before, uint64_t bytes,
                        double start)
{
    return mib_per_second(least_of(bytes, subject_counter(&swap->quire, counter) - before), start);
}

enum filling { FILL_IN_SEQUENCE, FILL_AT_RANDOM, FILL_THROUGH_PINS };

static double fill(struct swap *swap, enum filling filling)
{
    bool random = filling == FILL_AT_RANDOM;
    size_t length = random ? BLOCK : CHUNK;
    bench_quire(quire_discard(swap->quire.object, 0, QUIRE_TO_END));
    bench_pattern(swap->buffer, CHUNK, 0);
    shuffle_reserve(&swap->order, swap->order.count);
    uint64_t before = subject_counter(&swap->quire, "backing_write_bytes");
    double start = bench_now();
    for (uint64_t done = 0; done < swap->size; done += length) {
        uint64_t offset = random ? shuffle_next(&swap->order) : done;
        if (filling == FILL_THROUGH_PINS) {
            subject_visit(&swap->quire, offset, length, QUIRE_WRITE | QUIRE_OVERWRITE, stamp_blocks);
        } else {
            stamp_blocks(swap->buffer, length, offset);
            put(swap, length, offset);
        }
    }
    return swap_rate(swap, "backing_write_bytes", before, swap->size, start);
}

static bool sample_sequential_out(void *context, double *values)
{
    values[0] = fill(context, FILL_IN_SEQUENCE);
    return true;
}

static bool sample_random_out(void *context, double *values)
{
    values[0] = fill(context, FILL_AT_RANDOM);
    return true;
}

static bool sample_pinned_out(void *context, double *values)
{
    values[0] = fill(context, FILL_THROUGH_PINS);
    return true;
}

static bool sample_pinned_in(void *context, double *values)
{
    const struct swap *swap = context;
    uint64_t before = subject_counter(&swap->quire, "backing_read_bytes");
    double start = bench_now();
    subject_visit(&swap->quire, 0, swap->size, 0, check_stamps);
    values[0] = swap_rate(swap, "backing_read_bytes", before, swap->size, start);
    return true;
}

static bool sample_sequential_in(void *context, double *values)
{
    const struct swap *swap = context;
    uint64_t before = subject_counter(&swap->quire, "backing_read_bytes");
    double start = bench_now();
    for (uint64_t offset = 0; offset < swap->size; offset += CHUNK) {
        bench_quire(quire_read(swap->quire.object, swap->buffer, CHUNK, offset));
        check_stamps(swap->buffer, CHUNK, offset);
    }
    values[0] = swap_rate(swap, "backing_read_bytes", before, swap->size, start);
    return true;
}

static double read_at_random(struct swap *swap, uint64_t reads, size_t batch)
{
    struct quire_request requests[BATCH];
    uint64_t before = subject_counter(&swap->quire, "backing_read_bytes");
    double start = bench_now();
    for (uint64_t done = 0; done < reads; done += batch) {
        for (size_t i = 0; i < batch; i++)
            requests[i] = (struct quire_request){swap->quire.object, swap->buffer + i * BLOCK, BLOCK,
                                                 shuffle_next(&swap->order), 0};
        bench_quire(quire_read_batch(requests, batch, 0));
        for (size_t i = 0; i < batch; i++)
            check_stamps(requests[i].buf, BLOCK, requests[i].offset);
    }
    return swap_rate(swap, "backing_read_bytes", before, reads * BLOCK, start);
}

static bool sample_single_in(void *context, double *values)
{
    struct swap *swap = context;
    values[0] = read_at_random(swap, bench_scaled(swap->bench, SINGLE_READS), 1);
    return true;
}

static bool sample_batched_in(void *context, double *values)
{
    struct swap *swap = context;
    values[0] = read_at_random(swap, bench_scaled(swap->bench, BATCHED_READS), BATCH);
    return true;
}

static void measure_out(struct bench *bench, struct swap *swap)
{
    const char *work = "swap out";
    if (!bench_wants(bench, work))
        return;
    struct device_job device = {.work = DEVICE_WRITE, .fd = bench_scratch_file(), .size = swap->size};
    struct device_job bare;
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}},
        .contenders = {{"Quire, in sequence", sample_sequential_out, swap, NULL},
                       {"Quire, at random", sample_random_out, swap, NULL},
                       device_contender(bench, "fio", &device),
                       {THROUGH_PINS, sample_pinned_out, swap, NULL},
                       bare_contender(bench, &device, &bare)},
        .ratios = {{"Quire, in sequence", "fio", 0.8, 0},
                   {"Quire, at random", "fio", 0, 0},
                   {"Quire, at random", "Quire, in sequence", 0.5, 0},
                   {"Quire, in sequence", BARE_LOOP, 0, 0},
                   {THROUGH_PINS, "fio", 0, 0}},
        .limit = "fio",
        .rounds = 5,
    };
    bench_measure(bench, &row);
    (void)close(device.fd);
}

static const struct reread {
    const char *work;
    bench_sampler *sample;
    enum device_work device;
    uint64_t reads;
    double target;
} rereads[] = {
    {"swap in, in sequence", sample_sequential_in, DEVICE_READ, 0, 0.8},
    {"swap in, random 4 KiB", sample_single_in, DEVICE_RANDOM_SINGLE, SINGLE_READS, 0},
    {"swap in, random 4 KiB in batches of 32", sample_batched_in, DEVICE_RANDOM_BATCHES, BATCHED_READS, 0},
};

static void measure_in(struct bench *bench, struct swap *swap, const struct reread *reread)
{
    if (!bench_wants(bench, reread->work))
        return;
    if (swap->fd < 0) {
        swap->fd = bench_data_file(swap->size);
        fill(swap, FILL_IN_SEQUENCE);
    }
    struct device_job device = {.work = reread->device,
                                .fd = swap->fd,
                                .size = swap->size,
                                .reads = bench_scaled(bench, reread->reads)};
    struct bench_row row = {
        .work = reread->work,
        .metrics = {{"rate", "MiB/s", true}},
        .contenders = {{"Quire", reread->sample, swap, NULL}, device_contender(bench, "fio", &device)},
        .ratios = {{"Quire", "fio", reread->target, 0}},
        .limit = "fio",
        .rounds = 7,
    };
    struct device_job bare;
    if (reread->device == DEVICE_READ) {
        row.contenders[2] = (struct bench_contender){THROUGH_PINS, sample_pinned_in, swap, NULL};
        row.contenders[3] = bare_contender(bench, &device, &bare);
        row.ratios[1] = (struct bench_ratio){"Quire", BARE_LOOP, 0, 0};
        row.ratios[2] = (struct bench_ratio){THROUGH_PINS, "fio", 0, 0};
    }
    bench_measure(bench, &row);
}

void bench_swap(struct bench *bench)
{
    struct swap swap = {.bench = bench, .budget = bench_scaled(bench, BUDGET), .fd = -1};
    swap.size = BUDGETS * swap.budget;
    swap.buffer = bench_allocate(2 * CHUNK);
    shuffle_init(&swap.order, swap.size);
    measure_integrity(bench, &swap);

    subject_open_anonymous(&swap.quire, swap.budget, NULL, swap.size, false);
    measure_out(bench, &swap);
    for (size_t i = 0; i < COUNT_OF(rereads); i++)
        measure_in(bench, &swap, &rereads[i]);

    subject_close(&swap.quire);
    if (swap.fd >= 0)
        (void)close(swap.fd);
    shuffle_free(&swap.order);
    bench_free(swap.buffer, 2 * CHUNK);
}
