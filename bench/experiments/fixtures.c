#include "bench/experiments/fixtures.h"

#include <errno.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* What a process may grow by beyond its cache's budget. */
#define MEMORY_SLACK (4 * MIB)
#define LARGE_WRITE (8 * MIB)
#define LOAD_CHUNK MIB
/* The kernel cuts POSIX_FADV_WILLNEED to the device's read-ahead, which is this by default. */
#define KERNEL_READ_AHEAD (128 * KIB)

static struct quire_object_options subject_create(struct subject *subject, uint64_t budget,
                                                  const char *settings, bool windowed)
{
    *subject = (struct subject){0};
    bench_quire(quire_create(most_of(budget, LEAST_BUDGET), settings, &subject->cache));
    bench_quire(quire_set(subject->cache, "swap_dir", bench_scratch_dir()));
    return (struct quire_object_options){.struct_size = sizeof(struct quire_object_options),
                                         .map_size = windowed ? QUIRE_TO_END : 0};
}

void subject_open_file(struct subject *subject, uint64_t budget, const char *settings, int fd, bool windowed)
{
    struct quire_object_options options = subject_create(subject, budget, settings, windowed);
    bench_quire(quire_open_fd(subject->cache, fd, &options, &subject->object));
}

void subject_open_anonymous(struct subject *subject, uint64_t budget, const char *settings, uint64_t size,
                            bool windowed)
{
    struct quire_object_options options = subject_create(subject, budget, settings, windowed);
    bench_quire(quire_open_anonymous(subject->cache, size, &options, &subject->object));
}

const char *subject_map(struct subject *subject, unsigned flags)
{
    void *address = NULL;
    int result = quire_map(subject->object, flags, &address);
    if (result == -ENOTSUP) {
        (void)snprintf(subject->map_refusal, sizeof subject->map_refusal, "%s", quire_last_error());
        return subject->map_refusal;
    }
    bench_quire(result);
    subject->map = address;
    return NULL;
}

static int transfer_nothing(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)iov;
    (void)count;
    (void)offset;
    return 0;
}

const struct quire_pager idle_pager = {
    .struct_size = sizeof idle_pager, .read = transfer_nothing, .write = transfer_nothing};

void subject_load(const struct subject *subject, uint64_t size)
{
    bench_progress("loading %s into Quire's cache", size_text(size).text);
    char *buffer = bench_allocate(LOAD_CHUNK);
    for (uint64_t offset = 0; offset < size; offset += LOAD_CHUNK)
        bench_quire(quire_read(subject->object, buffer, least_of(LOAD_CHUNK, size - offset), offset));
    bench_free(buffer, LOAD_CHUNK);
}

void subject_drop(const struct subject *subject)
{
    bench_quire(quire_refresh(subject->object, 0, QUIRE_TO_END));
}

void subject_visit(const struct subject *subject, uint64_t offset, uint64_t length, unsigned flags,
                   void (*visit)(char *bytes, size_t length, uint64_t offset))
{
    for (uint64_t end = offset + length; offset < end;) {
        struct quire_span span;
        bench_quire(quire_pin(subject->object, offset, end - offset, flags, &span));
        visit(span.data, span.length, offset);
        offset += span.length;
        quire_unpin(&span);
    }
}

uint64_t subject_counter(const struct subject *subject, const char *name)
{
    uint64_t value = 0;
    bench_quire(quire_counter(subject->cache, name, &value));
    return value;
}

void subject_close(struct subject *subject)
{
    if (subject->map)
        bench_quire(quire_unmap(subject->object));
    if (subject->object)
        bench_quire(quire_abandon(subject->object));
    if (subject->cache)
        bench_quire(quire_destroy(subject->cache));
    *subject = (struct subject){0};
}

uint64_t budget_to_hold(uint64_t size)
{
    return size + size / 4 + 2 * LEAST_BUDGET;
}

char *map_file(int fd, uint64_t size, int protection)
{
    char *map = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED)
        bench_fail("cannot map %s of a file: %s", size_text(size).text, strerror(errno));
    return map;
}

void keep_resident(const char *map, uint64_t size)
{
    (void)mlock(map, size);
    for (uint64_t offset = 0; offset < size; offset += BLOCK)
        (void)*(const volatile char *)(map + offset);
}

void drop_mapped_file(int fd, char *map, uint64_t size)
{
    bench_system(madvise(map, size, MADV_DONTNEED), "madvise");
    (void)posix_fadvise(fd, 0, (off_t)size, POSIX_FADV_DONTNEED);
}

int reopen_direct(int fd, int access_mode)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, access_mode | O_DIRECT | O_CLOEXEC);
}

bool file_is_in_memory(int fd)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) != 0 || S_ISBLK(status.st_mode) || fstatfs(fd, &system) != 0)
        return false;
    return system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
}

static int fill_by_large_writes(uint64_t size)
{
    int fd = bench_scratch_file();
    char *chunk = bench_allocate(LARGE_WRITE);
    for (uint64_t offset = 0; offset < size;) {
        size_t length = least_of(LARGE_WRITE, size - offset);
        bench_pattern(chunk, length, offset);
        offset += (uint64_t)bench_system(write(fd, chunk, length), "cannot fill a scratch file");
    }
    bench_free(chunk, LARGE_WRITE);
    bench_system(fdatasync(fd), "cannot flush a scratch file");
    return fd;
}

/* POSIX_FADV_WILLNEED makes the same single pages as the reads would, and overlaps their waits. */
static int fill_by_small_reads(uint64_t size)
{
    int fd = bench_data_file(size);
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    for (uint64_t offset = 0; offset < size; offset += KERNEL_READ_AHEAD)
        (void)posix_fadvise(fd, (off_t)offset, KERNEL_READ_AHEAD, POSIX_FADV_WILLNEED);
    struct shuffle order;
    shuffle_init(&order, size);
    for (uint64_t i = 0; i < order.count; i++) {
        char block[BLOCK];
        bench_system(pread(fd, block, sizeof block, (off_t)shuffle_next(&order)),
                     "cannot read a scratch file");
    }
    shuffle_free(&order);
    return fd;
}

void resident_file_create(struct resident_file *file, uint64_t size, enum folios folios)
{
    bench_progress("loading %s into the kernel's cache", size_text(size).text);
    file->size = size;
    file->fd = folios == FOLIOS_LARGE ? fill_by_large_writes(size) : fill_by_small_reads(size);
    file->map = map_file(file->fd, size, PROT_READ | PROT_WRITE);
    if (folios == FOLIOS_SMALL)
        (void)madvise(file->map, size, MADV_RANDOM);
    keep_resident(file->map, size);
}

void resident_file_close(struct resident_file *file)
{
    (void)munmap(file->map, file->size);
    (void)close(file->fd);
}

void shuffle_init(struct shuffle *shuffle, uint64_t size)
{
    *shuffle = (struct shuffle){.count = size / BLOCK, .seed = size};
    shuffle->blocks = bench_allocate(shuffle->count * sizeof *shuffle->blocks);
    for (uint32_t block = 0; block < shuffle->count; block++)
        shuffle->blocks[block] = block;
}

bool shuffle_reserve(struct shuffle *shuffle, uint64_t count)
{
    if (shuffle->count - shuffle->taken >= count)
        return false;
    shuffle->taken = 0;
    return true;
}

uint64_t shuffle_next(struct shuffle *shuffle)
{
    shuffle_reserve(shuffle, 1);
    uint64_t pick = shuffle->taken + bench_below(&shuffle->seed, shuffle->count - shuffle->taken);
    uint32_t block = shuffle->blocks[pick];
    shuffle->blocks[pick] = shuffle->blocks[shuffle->taken];
    shuffle->blocks[shuffle->taken++] = block;
    return block * BLOCK;
}

void shuffle_free(struct shuffle *shuffle)
{
    bench_free(shuffle->blocks, shuffle->count * sizeof *shuffle->blocks);
}

/* A cache's default budget is a quarter of the same limit. */
uint64_t usable_memory(void)
{
    struct subject probe = {0};
    bench_quire(quire_create(0, NULL, &probe.cache));
    uint64_t quarter = subject_counter(&probe, "budget");
    subject_close(&probe);
    return 2 * quarter;
}

struct runner {
    pthread_t thread;
    pthread_barrier_t *start;
    const cpu_set_t *allowed;
    void (*body)(void *item);
    void *item;
};

/* Once placed, a thread is set free: any thread that the library starts from it would inherit its core. */
static void *run_runner(void *argument)
{
    const struct runner *runner = argument;
    (void)pthread_barrier_wait(runner->start);
    (void)sched_setaffinity(0, sizeof *runner->allowed, runner->allowed);
    runner->body(runner->item);
    return NULL;
}

static void start_runner(struct runner *runner, size_t core)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    (void)sched_setaffinity(0, sizeof only, &only); /* for the thread to inherit */
    pthread_attr_t attributes;
    (void)pthread_attr_init(&attributes);
    (void)pthread_attr_setstacksize(&attributes, 8 * MIB); /* musl's default is 128 KiB */
    int error = pthread_create(&runner->thread, &attributes, run_runner, runner);
    (void)pthread_attr_destroy(&attributes);
    (void)sched_setaffinity(0, sizeof *runner->allowed, runner->allowed);
    if (error)
        bench_fail("cannot start a thread: %s", strerror(error));
}

void run_on_threads(unsigned count, void (*body)(void *item), void *items, size_t item_size)
{
    if (count == 1) {
        body(items);
        return;
    }
    cpu_set_t allowed;
    bench_system(sched_getaffinity(0, sizeof allowed, &allowed), "sched_getaffinity");
    struct runner *runners = calloc(count, sizeof *runners);
    if (!runners)
        bench_fail("out of memory");
    pthread_barrier_t start;
    (void)pthread_barrier_init(&start, NULL, count);
    size_t core = 0;
    for (unsigned i = 0; i < count; i++, core++) {
        while (!CPU_ISSET(core % CPU_SETSIZE, &allowed))
            core++;
        runners[i] = (struct runner){
            .start = &start, .allowed = &allowed, .body = body, .item = (char *)items + i * item_size};
        start_runner(&runners[i], core % CPU_SETSIZE);
    }
    for (unsigned i = 0; i < count; i++)
        (void)pthread_join(runners[i].thread, NULL);
    (void)pthread_barrier_destroy(&start);
    free(runners);
}

struct role {
    void (*play)(void *context);
    void *context;
};

static void play_role(void *item)
{
    const struct role *role = item;
    role->play(role->context);
}

void run_side_by_side(void (*first)(void *context), void (*second)(void *context), void *context)
{
    struct role roles[] = {{first, context}, {second, context}};
    run_on_threads(COUNT_OF(roles), play_role, roles, sizeof *roles);
}

void stamp_blocks(char *bytes, size_t length, uint64_t offset)
{
    for (uint64_t at = offset; at < offset + length; at += BLOCK)
        memcpy(bytes + (at - offset), &at, sizeof at);
}

double mib_per_second(uint64_t bytes, double start)
{
    return (double)bytes / (double)MIB / (bench_now() - start);
}

void report_memory(struct bench *bench, const char *work, uint64_t growth, uint64_t budget)
{
    bench_figure(bench, work, (double)growth / (double)MIB, "MiB", BENCH_AT_MOST,
                 (double)(budget + MEMORY_SLACK) / (double)MIB);
}

void report_at_most(struct bench *bench, const char *work, const char *what, double value, const char *unit,
                    double most)
{
    char name[BENCH_MAX_WORK];
    name_row(bench, name, "%s: %s", work, what);
    bench_figure(bench, name, value, unit, BENCH_AT_MOST, most);
}

bool name_row(const struct bench *bench, char work[BENCH_MAX_WORK], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(work, BENCH_MAX_WORK, format, arguments);
    va_end(arguments);
    return bench_wants(bench, work);
}
