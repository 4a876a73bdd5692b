/* `quire bench zero`: reading memory that was never written, beside the other ways to get zeros. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "bench/experiments.h"
#include "bench/experiments/fixtures.h"

#define BUDGET (64 * MIB)
#define OBJECT_SIZE (64 * GIB)
#define LARGEST_READ MIB
#define LARGEST_REGION (2 * MIB)
#define BYTES_PER_SAMPLE (512 * MIB)

struct zeros {
    struct subject quire;
    int device;
    char *buffer;
    const char *region;
    size_t length;
    uint64_t reads;
};

struct source {
    struct zeros *zeros;
    void (*fill)(const struct source *source, uint64_t offset);
    size_t region_size;
};

static void fill_from_quire(const struct source *source, uint64_t offset)
{
    const struct zeros *zeros = source->zeros;
    bench_quire(quire_read(zeros->quire.object, zeros->buffer, zeros->length, offset));
}

static void fill_from_device(const struct source *source, uint64_t offset)
{
    const struct zeros *zeros = source->zeros;
    bench_system(pread(zeros->device, zeros->buffer, zeros->length, (off_t)offset), "/dev/zero");
}

static void fill_by_memset(const struct source *source, uint64_t offset)
{
    (void)offset;
    memset(source->zeros->buffer, 0, source->zeros->length);
}

static void fill_from_region(const struct source *source, uint64_t offset)
{
    const struct zeros *zeros = source->zeros;
    size_t step = zeros->length < source->region_size ? zeros->length : source->region_size;
    for (size_t done = 0; done < zeros->length; done += step)
        memcpy(zeros->buffer + done, zeros->region + ((offset + done) & (source->region_size - 1)), step);
}

static bool sample_source(void *context, double *values)
{
    const struct source *source = context;
    const struct zeros *zeros = source->zeros;
    memset(zeros->buffer, 1, zeros->length);
    double start = bench_now();
    for (uint64_t i = 0; i < zeros->reads; i++)
        source->fill(source, i * zeros->length);
    values[0] = (bench_now() - start) * 1e9 / (double)zeros->reads;
    if (memcmp(zeros->buffer, zeros->region, zeros->length) != 0)
        bench_fail("a read of zeros gave other bytes");
    return true;
}

static void measure_length(struct bench *bench, struct zeros *zeros, size_t length, double device_target)
{
    char work[BENCH_MAX_WORK];
    name_row(bench, work, "zeros, %s reads", size_text(length).text);
    zeros->length = length;
    zeros->reads = bench_scaled(bench, BYTES_PER_SAMPLE) / length;
    struct bench_row row = {
        .work = work,
        .metrics = {{"time", "ns", false}},
        .contenders =
            {
                {"Quire", sample_source, &(struct source){zeros, fill_from_quire, 0}, NULL},
                {"/dev/zero", sample_source, &(struct source){zeros, fill_from_device, 0}, NULL},
                {"memset", sample_source, &(struct source){zeros, fill_by_memset, 0}, NULL},
                {"4 KiB region", sample_source, &(struct source){zeros, fill_from_region, 4 * KIB}, NULL},
                {"64 KiB region", sample_source, &(struct source){zeros, fill_from_region, 64 * KIB}, NULL},
                {"2 MiB region", sample_source, &(struct source){zeros, fill_from_region, 2 * MIB}, NULL},
            },
        .ratios = {{"Quire", "/dev/zero", device_target, 0}, {"Quire", "memset", 0.9, 0}},
        .limit = "memset",
        .rounds = 21,
        .warm_up = true,
    };
    bench_measure(bench, &row);
}

void bench_zero(struct bench *bench)
{
    char *region = bench_allocate(LARGEST_REGION);
    struct zeros zeros = {.buffer = bench_allocate(LARGEST_READ), .region = region};
    zeros.device = (int)bench_system(open("/dev/zero", O_RDONLY | O_CLOEXEC), "/dev/zero");
    subject_open_anonymous(&zeros.quire, BUDGET, NULL, OBJECT_SIZE, false);

    measure_length(bench, &zeros, 4 * KIB, 2);
    measure_length(bench, &zeros, 64 * KIB, 1);
    measure_length(bench, &zeros, LARGEST_READ, 1);

    subject_close(&zeros.quire);
    (void)close(zeros.device);
    bench_free(zeros.buffer, LARGEST_READ);
    bench_free(region, LARGEST_REGION);
}
