#include "bench/experiments/writers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* From the kernel's Documentation/block/stat.rst. */
enum { SECTOR = 512, SECTORS_WRITTEN_FIELD = 7 };

#define DEFAULT_WRITE_CLUSTER "1M"

void dirtying_init(struct dirtying *dirtying, int fd, uint64_t range, uint64_t blocks)
{
    shuffle_init(&dirtying->order, range);
    dirtying->blocks = blocks;
    struct stat status;
    bench_system(fstat(fd, &status), "fstat");
    char path[64];
    (void)snprintf(path, sizeof path, "/sys/dev/block/%u:%u/stat", major(status.st_dev),
                   minor(status.st_dev));
    dirtying->device_stat = open(path, O_RDONLY | O_CLOEXEC);
}

void dirtying_free(struct dirtying *dirtying)
{
    shuffle_free(&dirtying->order);
    if (dirtying->device_stat >= 0)
        (void)close(dirtying->device_stat);
}

/*
 * The device's count is the truth, though it takes in other processes' writes. This process's count stands in
 * where there is none; that one charges a whole folio even if the file system writes only part of it.
 */
static uint64_t bytes_written(const struct dirtying *dirtying)
{
    char text[256] = "";
    if (dirtying->device_stat < 0 || pread(dirtying->device_stat, text, sizeof text - 1, 0) <= 0)
        return bench_device_bytes().written;
    char *at = text;
    uint64_t value = 0;
    for (int field = 1; field <= SECTORS_WRITTEN_FIELD; field++)
        value = strtoull(at, &at, 10);
    return value * SECTOR;
}

static void writer_put(const struct writer *writer, const char *bytes, size_t length, uint64_t offset)
{
    if (writer->mapped) {
        memcpy((writer->quire ? writer->quire->map : writer->kernel->map) + offset, bytes,
               bench_opaque(length));
        return;
    }
    ssize_t put = writer->quire ? quire_write(writer->quire->object, bytes, length, offset)
                                : pwrite(writer->kernel->fd, bytes, length, (off_t)offset);
    if (put != (ssize_t)length)
        bench_fail("cannot write to a scratch file: %s",
                   writer->quire ? quire_last_error() : "pwrite failed");
}

static void writer_sync(const struct writer *writer, uint64_t length)
{
    if (writer->quire)
        bench_quire(quire_sync(writer->quire->object, 0, length, writer->level));
    else if (writer->mapped)
        bench_system(msync(writer->kernel->map, length, MS_SYNC), "msync");
    else
        bench_system(fdatasync(writer->kernel->fd), "fdatasync");
}

void writer_fill(const struct writer *writer, uint64_t offset, uint64_t length)
{
    char block[BLOCK];
    bench_pattern(block, sizeof block, offset);
    for (uint64_t done = 0; done < length; done += BLOCK)
        writer_put(writer, block, BLOCK, offset + done);
}

/* A sample that read the device did not find its file cached. It is void, and the file is brought back. */
static bool stayed_cached(const struct writer *writer, uint64_t read_before)
{
    if (bench_device_bytes().read == read_before)
        return true;
    if (writer->kernel)
        keep_resident(writer->kernel->map, writer->kernel->size);
    return false;
}

bool sample_sync(void *context, double *values)
{
    const struct sync_job *job = context;
    const struct writer *writer = &job->writer;
    struct dirtying *dirtying = job->dirtying;
    if (writer->write_cluster)
        bench_quire(quire_set(writer->quire->cache, "write_cluster", writer->write_cluster));
    char block[BLOCK];
    bench_pattern(block, sizeof block, dirtying->order.seed);
    shuffle_reserve(&dirtying->order, dirtying->order.count);

    uint64_t read_before = bench_device_bytes().read;
    uint64_t written_before = bytes_written(dirtying);
    double start = bench_now();
    for (uint64_t i = 0; i < dirtying->blocks; i++)
        writer_put(writer, block, BLOCK, shuffle_next(&dirtying->order));
    double dirtied = bench_now();
    writer_sync(writer, dirtying->order.count * BLOCK);
    values[METRIC_SYNC] = (bench_now() - dirtied) * 1e3;
    values[METRIC_DIRTYING] = (dirtied - start) * 1e3;
    values[METRIC_WRITTEN] =
        (double)(bytes_written(dirtying) - written_before) / (double)(dirtying->blocks * BLOCK);

    if (writer->write_cluster)
        bench_quire(quire_set(writer->quire->cache, "write_cluster", DEFAULT_WRITE_CLUSTER));
    return stayed_cached(writer, read_before);
}

bool sample_overwrites(void *context, double *values)
{
    struct overwrite_job *job = context;
    _Alignas(BLOCK) char block[BLOCK];
    bench_pattern(block, sizeof block, job->seed);
    uint64_t slots = job->range / job->length;
    uint64_t read_before = bench_device_bytes().read;
    double start = bench_now();
    for (uint64_t i = 0; i < job->writes; i++)
        writer_put(&job->writer, block, job->length, bench_below(&job->seed, slots) * job->length);
    values[0] = (bench_now() - start) * 1e9 / (double)job->writes;
    return stayed_cached(&job->writer, read_before);
}
