/* One cold pass over a file of four budgets. The kernel has no limit, and advice only for random touches. */
#include "bench/experiments/map_patterns.h"

#include <sys/mman.h>
#include <unistd.h>

#include "bench/experiments/fixtures.h"

#define FILE_SIZE (256 * MIB)
#define BLOCK_WORDS (BLOCK / sizeof(uint64_t))

enum { FILE_PER_BUDGET = 4, BLOCKS_PER_TOUCH = 16, SHORT_SORT = 24 };

/* A pass gives a digest of what it saw, which has to be the same through either mapping. */
typedef uint64_t pass(uint64_t *words, size_t count);

/* NOLINTBEGIN(readability-non-const-parameter): every pass has one type */
static uint64_t read_forward(uint64_t *words, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i += 4)
        sum += words[i] + words[i + 1] + words[i + 2] + words[i + 3];
    return sum;
}

static uint64_t read_backward(uint64_t *words, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = count; i > 0; i -= 4)
        sum += words[i - 1] + words[i - 2] + words[i - 3] + words[i - 4];
    return sum;
}

static uint64_t read_strided(uint64_t *words, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i += 2 * BLOCK_WORDS)
        sum += words[i];
    return sum;
}

static uint64_t touch_randomly(uint64_t *words, size_t count)
{
    struct shuffle order;
    uint64_t sum = 0;
    shuffle_init(&order, count * sizeof *words);
    for (size_t i = 0; i < count / BLOCK_WORDS / BLOCKS_PER_TOUCH; i++)
        sum += words[shuffle_next(&order) / sizeof *words];
    shuffle_free(&order);
    return sum;
}
/* NOLINTEND(readability-non-const-parameter) */

static uint64_t update(uint64_t *words, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += words[i]++;
    return sum;
}

static uint64_t add_arrays(uint64_t *words, size_t count)
{
    size_t length = count / 4;
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++)
        sum += words[3 * length + i] = words[i] + words[length + i] + words[2 * length + i];
    return sum;
}

/* Hoare's partition. Returns the length of the lower part. */
static size_t partition(uint64_t *words, size_t count)
{
    uint64_t a = words[0];
    uint64_t b = words[count / 2];
    uint64_t pivot = most_of(least_of(a, b), least_of(most_of(a, b), words[count - 1]));
    for (size_t low = 0, high = count - 1;; low++, high--) {
        while (words[low] < pivot)
            low++;
        while (words[high] > pivot)
            high--;
        if (low >= high)
            return low;
        uint64_t word = words[low];
        words[low] = words[high];
        words[high] = word;
    }
}

static void sort_short(uint64_t *words, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        uint64_t word = words[i];
        size_t at = i;
        for (; at > 0 && words[at - 1] > word; at--)
            words[at] = words[at - 1];
        words[at] = word;
    }
}

static void quicksort(uint64_t *words, size_t count) /* NOLINT(misc-no-recursion): the keys are random */
{
    while (count > SHORT_SORT) {
        size_t lower = partition(words, count);
        quicksort(words, lower);
        words += lower;
        count -= lower;
    }
    sort_short(words, count);
}

static uint64_t sort(uint64_t *words, size_t count)
{
    quicksort(words, count);
    return words[count - 1];
}

enum use { READ_ONLY, READS, STORES };

static const struct pattern {
    const char *work;
    pass *run;
    enum use use;
    double target;
} patterns[] = {
    {"pattern: read, mapped read-only", read_forward, READ_ONLY, 1},
    {"pattern: read, mapped writable", read_forward, READS, 0.9},
    {"pattern: update in place", update, STORES, 0.9},
    {"pattern: backward", read_backward, READS, 0.9},
    {"pattern: one word every 8 KiB", read_strided, READS, 0.8},
    {"pattern: four arrays in step, one stored to", add_arrays, STORES, 0.8},
    {"pattern: random touches", touch_randomly, READS, 0.5},
    {"pattern: in-place quicksort", sort, STORES, 0.4},
};

struct trial {
    const struct pattern *pattern;
    int fd;
    uint64_t size;
    uint64_t digest; /* 0 until the first pass */
    char *kernel_map;
};

/* Gives the file random words, the same each time. */
static void write_words(const struct trial *trial)
{
    uint64_t *words = bench_allocate(MIB);
    uint64_t seed = 1;
    for (uint64_t offset = 0; offset < trial->size; offset += MIB) {
        for (size_t i = 0; i < MIB / sizeof *words; i++)
            words[i] = bench_random(&seed);
        if (bench_system(pwrite(trial->fd, words, MIB, (off_t)offset), "pwrite") != (int64_t)MIB)
            bench_fail("the scratch directory is full");
    }
    bench_free(words, MIB);
    bench_uncache(trial->fd);
}

static void run_pass(struct trial *trial, char *map)
{
    uint64_t digest = trial->pattern->run((uint64_t *)(void *)map, trial->size / sizeof(uint64_t));
    if (trial->digest && digest != trial->digest)
        bench_fail("%s: two passes saw different bytes", trial->pattern->work);
    trial->digest = digest;
}

static bool sample(struct trial *trial, const struct subject *quire, double *values)
{
    bool stores = trial->pattern->use == STORES;
    if (stores)
        write_words(trial);
    struct bench_io before = bench_device_bytes();
    double start = bench_now();
    run_pass(trial, quire ? quire->map : trial->kernel_map);
    if (stores && quire)
        bench_quire(quire_sync(quire->object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
    else if (stores)
        bench_system(msync(trial->kernel_map, trial->size, MS_SYNC), "msync");
    values[0] = (bench_now() - start) * 1e3;
    values[1] = (double)(bench_device_bytes().read - before.read) / (double)MIB;
    values[2] = (double)(bench_device_bytes().written - before.written) / (double)MIB;
    return true;
}

/* Quire with one way of serving faults. */
struct entrant {
    const char *name, *settings;
    double target;
    struct trial *trial;
    struct subject quire;
};

static bool sample_quire(void *context, double *values)
{
    struct entrant *entrant = context;
    sample(entrant->trial, &entrant->quire, values);
    subject_drop(&entrant->quire);
    return true;
}

static bool sample_kernel(void *context, double *values)
{
    struct trial *trial = context;
    sample(trial, NULL, values);
    drop_mapped_file(trial->fd, trial->kernel_map, trial->size);
    return true;
}

static void measure_pattern(struct bench *bench, struct trial *trial)
{
    const struct pattern *pattern = trial->pattern;
    bool is_random = pattern->run == touch_randomly;
    bool is_writable = pattern->use != READ_ONLY;
    trial->kernel_map = map_file(trial->fd, trial->size, PROT_READ | (is_writable ? PROT_WRITE : 0));
    if (is_random)
        (void)madvise(trial->kernel_map, trial->size, MADV_RANDOM);
    /* fork=copy always works by page protection. */
    struct entrant entrants[] = {
        {"Quire mapped", NULL, pattern->target, trial, {0}},
        {"faults=signal", "faults=signal", is_random ? 0.75 : 0, trial, {0}},
        {"page protection", "faults=signal,fork=copy", is_random ? 0.55 : 0, trial, {0}},
    };
    struct bench_row row = {
        .work = pattern->work,
        .metrics = {{"time", "ms", false}, {"read", "MiB", false}, {"written", "MiB", false}},
        .contenders = {{"mmap", sample_kernel, trial, NULL}},
        .rounds = pattern->run == sort ? 3 : 5,
    };
    for (size_t i = 0; i < COUNT_OF(entrants); i++) {
        struct entrant *entrant = &entrants[i];
        subject_open_file(&entrant->quire, trial->size / FILE_PER_BUDGET, entrant->settings, trial->fd, true);
        row.contenders[1 + i] =
            (struct bench_contender){entrant->name, sample_quire, entrant,
                                     subject_map(&entrant->quire, is_writable ? QUIRE_WRITE : 0)};
        row.ratios[i] = (struct bench_ratio){entrant->name, "mmap", entrant->target, 0};
    }
    bench_measure(bench, &row);
    if (is_random && !row.contenders[1].skipped)
        report_at_most(bench, pattern->work, "fetched, of what is touched",
                       bench_median(bench, "Quire mapped", 1) * MIB * BLOCKS_PER_TOUCH / (double)trial->size,
                       "x", 1.1);
    for (size_t i = 0; i < COUNT_OF(entrants); i++)
        subject_close(&entrants[i].quire);
    (void)munmap(trial->kernel_map, trial->size);
}

void measure_patterns(struct bench *bench)
{
    int fd = -1;
    for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
        if (!bench_wants(bench, patterns[i].work))
            continue;
        struct trial trial = {.pattern = &patterns[i], .fd = fd, .size = bench_scaled(bench, FILE_SIZE)};
        if (fd < 0) {
            fd = trial.fd = bench_scratch_file();
            write_words(&trial);
        }
        measure_pattern(bench, &trial);
    }
    if (fd >= 0)
        (void)close(fd);
}
