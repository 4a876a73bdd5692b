/* `quire bench map`: loads and stores through mappings, and long pins, beside the kernel's mmap. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/device.h"
#include "bench/experiments/fixtures.h"
#include "bench/experiments/map_patterns.h"

#define RESIDENT_SIZE (256 * MIB)
#define COLD_SIZE (512 * MIB)
#define LONG_PIN (8 * MIB)
#define SPARSE_SIZE (1024 * GIB)
#define SPARSE_BUDGET (64 * MIB)

enum { FILE_PER_BUDGET = 8, LOADS = 1 << 21, COLD_TOUCHES = 2048, SPARSE_TOUCHES = 32768 };

static uint64_t load(const char *address)
{
    return *(const volatile uint64_t *)(const void *)address;
}

/* Loads one word of a data file, which is at `offset` in it. */
static void check_word(const char *address, uint64_t offset)
{
    uint64_t expected = 0;
    bench_pattern(&expected, sizeof expected, offset);
    if (load(address) != expected)
        bench_fail("a mapping shows the wrong bytes at offset %" PRIu64, offset);
}

/* ---- Resident pages ---- */

struct loads {
    const char *map;
    uint64_t size;
    uint64_t count;
    uint64_t seed;
};

static bool sample_loads(void *context, double *values)
{
    struct loads *loads = context;
    struct loads local = *loads;
    uint64_t words = local.size / sizeof(uint64_t);
    uint64_t device_before = bench_device_bytes().read;
    double start = bench_now();
    for (uint64_t i = 0; i < local.count; i++)
        load(local.map + bench_below(&local.seed, words) * sizeof(uint64_t));
    values[0] = (bench_now() - start) * 1e9 / (double)local.count;
    loads->seed = local.seed;
    return bench_device_bytes().read == device_before;
}

static void measure_resident(struct bench *bench)
{
    uint64_t size = least_of(bench_scaled(bench, RESIDENT_SIZE), usable_memory() / 4 / MIB * MIB);
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "resident random loads over %s", size_text(size).text))
        return;
    struct subject quire;
    int fd = bench_data_file(size);
    subject_open_file(&quire, budget_to_hold(size), NULL, fd, true);
    (void)close(fd);
    const char *refusal = subject_map(&quire, 0);
    for (uint64_t offset = 0; !refusal && offset < size; offset += BLOCK)
        check_word(quire.map + offset, offset);
    struct resident_file large;
    struct resident_file small;
    resident_file_create(&large, size, FOLIOS_LARGE);
    resident_file_create(&small, size, FOLIOS_SMALL);
    char *plain = bench_allocate(size);

    uint64_t count = bench_scaled(bench, LOADS);
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .contenders = {{"Quire mapped", sample_loads, &(struct loads){quire.map, size, count, 1}, refusal},
                       {"mmap, large folios", sample_loads, &(struct loads){large.map, size, count, 2}, NULL},
                       {"mmap, 4 KiB folios", sample_loads, &(struct loads){small.map, size, count, 3}, NULL},
                       {"huge pages", sample_loads, &(struct loads){plain, size, count, 4}, NULL}},
        .ratios = {{"Quire mapped", "mmap, large folios", 0.95, 0},
                   {"Quire mapped", "mmap, 4 KiB folios", 0.95, 0}},
        .limit = "huge pages",
        .rounds = 21,
        .warm_up = true,
    };
    bench_measure(bench, &row);
    bench_free(plain, size);
    resident_file_close(&small);
    resident_file_close(&large);
    subject_close(&quire);
}

/* ---- A cold file of eight budgets ---- */

struct cold_file {
    int fd;
    uint64_t size;
    uint64_t touches;
    struct subject quire;
    char *kernel_map;
    struct shuffle order;
};

static double touch_at_random(struct cold_file *file, const char *map)
{
    double start = bench_now();
    for (uint64_t i = 0; i < file->touches; i++) {
        uint64_t offset = shuffle_next(&file->order);
        check_word(map + offset, offset);
    }
    return (bench_now() - start) * 1e6 / (double)file->touches;
}

static bool sample_quire_touches(void *context, double *values)
{
    struct cold_file *file = context;
    if (shuffle_reserve(&file->order, 2 * file->touches))
        subject_drop(&file->quire);
    values[0] = touch_at_random(file, file->quire.map);
    return true;
}

static bool sample_kernel_touches(void *context, double *values)
{
    struct cold_file *file = context;
    drop_mapped_file(file->fd, file->kernel_map, file->size);
    (void)madvise(file->kernel_map, file->size, MADV_RANDOM);
    values[0] = touch_at_random(file, file->kernel_map);
    return true;
}

static void touch_in_sequence(const char *bytes, uint64_t offset, uint64_t length)
{
    for (uint64_t at = 0; at < length; at += BLOCK)
        check_word(bytes + at, offset + at);
}

static bool sample_quire_pass(void *context, double *values)
{
    const struct cold_file *file = context;
    subject_drop(&file->quire);
    double start = bench_now();
    touch_in_sequence(file->quire.map, 0, file->size);
    values[0] = mib_per_second(file->size, start);
    return true;
}

static bool sample_kernel_pass(void *context, double *values)
{
    const struct cold_file *file = context;
    drop_mapped_file(file->fd, file->kernel_map, file->size);
    (void)madvise(file->kernel_map, file->size, MADV_SEQUENTIAL);
    double start = bench_now();
    touch_in_sequence(file->kernel_map, 0, file->size);
    values[0] = mib_per_second(file->size, start);
    drop_mapped_file(file->fd, file->kernel_map, file->size);
    return true;
}

static bool sample_long_pins(void *context, double *values)
{
    const struct cold_file *file = context;
    quire_object *object = file->quire.object;
    size_t length = LONG_PIN / (COLD_SIZE / file->size);
    subject_drop(&file->quire);
    double start = bench_now();
    for (uint64_t offset = 0; offset < file->size; offset += length) {
        struct quire_span span;
        if (offset + length < file->size)
            bench_quire(quire_advise(object, offset + length, length, QUIRE_WILLNEED));
        bench_quire(quire_pin(object, offset, length, 0, &span));
        touch_in_sequence(span.data, offset, length);
        quire_unpin(&span);
    }
    values[0] = mib_per_second(file->size, start);
    return true;
}

static void measure_cold_touches(struct bench *bench, struct cold_file *file, const char *work,
                                 const char *refusal)
{
    if (!bench_wants(bench, work))
        return;
    /* Fill the cache first, so that every timed fault evicts a page. */
    subject_drop(&file->quire);
    for (uint64_t done = 0; !refusal && done < file->size / FILE_PER_BUDGET; done += file->touches * BLOCK)
        touch_at_random(file, file->quire.map);
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "us", false}},
        .contenders = {{"Quire mapped", sample_quire_touches, file, refusal},
                       {"mmap", sample_kernel_touches, file, NULL}},
        .ratios = {{"Quire mapped", "mmap", 0.65, 0}},
    };
    bench_measure(bench, &row);
}

static void measure_cold(struct bench *bench)
{
    const char *random_work = "cold random touches";
    const char *sequential_work = "cold sequential pass, mapped and in 8 MiB pins";
    if (!bench_wants(bench, random_work) && !bench_wants(bench, sequential_work))
        return;
    struct cold_file file = {.size = bench_scaled(bench, COLD_SIZE),
                             .touches = bench_scaled(bench, COLD_TOUCHES)};
    file.fd = bench_data_file(file.size);
    file.kernel_map = map_file(file.fd, file.size, PROT_READ);
    shuffle_init(&file.order, file.size);
    subject_open_file(&file.quire, file.size / FILE_PER_BUDGET, NULL, file.fd, true);
    const char *refusal = subject_map(&file.quire, 0);
    measure_cold_touches(bench, &file, random_work, refusal);

    if (bench_wants(bench, sequential_work)) {
        /* Pins need no mapping, so their cache has none. */
        struct cold_file pinned = file;
        subject_open_file(&pinned.quire, file.size / FILE_PER_BUDGET, NULL, file.fd, true);
        struct device_job device = {.work = DEVICE_READ, .fd = file.fd, .size = file.size};
        struct bench_row row = {
            .work = sequential_work,
            .metrics = {{"rate", "MiB/s", true}},
            .contenders = {{"Quire mapped", sample_quire_pass, &file, refusal},
                           {"Quire pins", sample_long_pins, &pinned, NULL},
                           {"mmap", sample_kernel_pass, &file, NULL},
                           device_contender(bench, "fio", &device)},
            .ratios = {{"Quire mapped", "fio", 0.8, 0},
                       {"Quire pins", "fio", 0.9, 0},
                       {"Quire mapped", "mmap", 0, 0}},
            .limit = "fio",
            .rounds = 5,
        };
        bench_measure(bench, &row);
        subject_close(&pinned.quire);
    }
    subject_close(&file.quire);
    shuffle_free(&file.order);
    (void)munmap(file.kernel_map, file.size);
    (void)close(file.fd);
}

/* ---- First touches of anonymous memory ---- */

struct fresh_memory {
    quire_object *object; /* NULL for the kernel's */
    char *map;
    uint64_t size;
};

static bool sample_first_touches(void *context, double *values)
{
    const struct fresh_memory *memory = context;
    if (memory->object)
        bench_quire(quire_discard(memory->object, 0, memory->size));
    else
        bench_system(madvise(memory->map, memory->size, MADV_DONTNEED), "madvise");
    double start = bench_now();
    for (uint64_t offset = 0; offset < memory->size; offset += BLOCK)
        *(volatile char *)(memory->map + offset) = 1;
    values[0] = (bench_now() - start) * 1e9 * (double)BLOCK / (double)memory->size;
    return true;
}

static void measure_first_touches(struct bench *bench)
{
    uint64_t size = least_of(bench_scaled(bench, RESIDENT_SIZE), usable_memory() / 4 / MIB * MIB);
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "sequential first touch of %s", size_text(size).text))
        return;
    struct subject quire;
    subject_open_anonymous(&quire, budget_to_hold(size), NULL, size, true);
    const char *refusal = subject_map(&quire, QUIRE_WRITE);
    struct fresh_memory mapped = {quire.object, quire.map, size};
    struct fresh_memory small = {NULL, bench_allocate(size), size};
    struct fresh_memory huge = {NULL, bench_allocate(size), size};
    (void)madvise(small.map, size, MADV_NOHUGEPAGE);
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns/page", false}},
        .contenders = {{"Quire mapped", sample_first_touches, &mapped, refusal},
                       {"kernel, small pages", sample_first_touches, &small, NULL},
                       {"kernel, huge pages", sample_first_touches, &huge, NULL}},
        .ratios = {{"Quire mapped", "kernel, small pages", 1.5, 0}},
        .limit = "kernel, huge pages",
        .warm_up = true,
    };
    bench_measure(bench, &row);
    bench_free(huge.map, size);
    bench_free(small.map, size);
    subject_close(&quire);
}

/* ---- Memory, when each touch needs page tables of its own ---- */

static void measure_sparse(struct bench *bench)
{
    enum { TOUCHES_PER_LOOK = 64 };
    const char *work = "scattered stores over 1 TiB: memory and page tables";
    if (!bench_wants(bench, work))
        return;
    bench_progress("%s", work);
    uint64_t budget = bench_scaled(bench, SPARSE_BUDGET);
    uint64_t before = bench_memory();
    uint64_t peak = before;
    struct subject quire;
    subject_open_anonymous(&quire, budget, NULL, bench_scaled(bench, SPARSE_SIZE), true);
    const char *refusal = subject_map(&quire, QUIRE_WRITE);
    uint64_t seed = 1;
    for (uint64_t i = 0; !refusal && i < bench_scaled(bench, SPARSE_TOUCHES); i++) {
        *(volatile char *)(quire.map + bench_below(&seed, bench_scaled(bench, SPARSE_SIZE) / BLOCK) * BLOCK) =
            1;
        if (i % TOUCHES_PER_LOOK == 0)
            peak = most_of(peak, bench_memory());
    }
    if (refusal)
        bench_skip(bench, work, "%s", refusal);
    else
        report_memory(bench, work, peak - before, budget);
    subject_close(&quire);
}

void bench_map(struct bench *bench)
{
    measure_sparse(bench);
    measure_resident(bench);
    measure_cold(bench);
    measure_patterns(bench);
    measure_skewed_pins(bench);
    measure_first_touches(bench);
}
