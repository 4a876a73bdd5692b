/* A round's world on the real kernel. */
#include "soak/world.h"

#include "mapping/touch.h"
#include "soak/trouble.h"
#include "soak/watchdog.h"

#include <sched.h>
#include <sys/stat.h>

enum { BLOCK = 4096 };

struct world_file {
    const char *path;
    int fd;
    int peek_fd;
};

const bool world_is_real = true;

static struct watchdog *watchdog;

void world_begin(struct round *round)
{
    touch_catch_bus_errors();
    watchdog = watchdog_start(round);
}

void world_end(void)
{
    watchdog_stop(watchdog);
    scratch_remove();
}

pthread_t world_thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, run, argument) != 0)
        soak_fail("cannot start a thread");
    return thread;
}

void world_pause(_Atomic uint32_t *stop)
{
    os_wait(stop, false, os_now() + 5 * MILLISECOND, "the next check");
}

void world_setback(void)
{
}

void world_dawdle(uint64_t draw)
{
    if (draw % 256 == 0)
        os_sleep(500 * MICROSECOND);
    else if (draw % 256 < 8)
        sched_yield();
}

bool world_touch(void *to, const void *from, size_t length)
{
    return touch_copy(to, from, length);
}

const char *world_directory(void)
{
    return scratch_dir();
}

struct world_file *world_file_create(const char *name, uint64_t size)
{
    struct world_file *file = test_alloc(sizeof *file);

    file->path = scratch_file(name, size, 0);
    file->fd = open(file->path, O_RDWR | O_CLOEXEC);
    if (file->fd < 0)
        soak_fail("cannot open %s: %s", file->path, strerror(errno));
    /* A buffered read that races with a direct write of its page could leave the kernel a stale copy. */
    file->peek_fd = open(file->path, O_RDONLY | O_CLOEXEC | O_DIRECT);
    if (file->peek_fd < 0)
        file->peek_fd = dup(file->fd);
    return file;
}

void world_file_destroy(struct world_file *file)
{
    close(file->peek_fd);
    close(file->fd);
    free(file);
}

const char *world_file_path(const struct world_file *file)
{
    return file->path;
}

int world_file_descriptor(const struct world_file *file, int access)
{
    return access == O_RDONLY ? file->peek_fd : file->fd;
}

uint64_t world_file_size(const struct world_file *file)
{
    struct stat status;

    if (fstat(file->fd, &status) != 0)
        soak_fail("fstat of %s: %s", file->path, strerror(errno));
    return (uint64_t)status.st_size;
}

void world_file_peek(const struct world_file *file, uint8_t *buffer, size_t length, uint64_t offset,
                     bool durable)
{
    size_t lead = offset % BLOCK;
    size_t padded = round_up(lead + length, BLOCK);
    uint8_t *aligned = test_alloc(padded);
    ssize_t got = pread(file->peek_fd, aligned, padded, (off_t)(offset - lead));

    (void)durable;
    if (got < 0)
        soak_fail("pread of %s: %s", file->path, strerror(errno));
    memset(aligned + got, 0, padded - (size_t)got);
    memcpy(buffer, aligned + lead, length);
    free(aligned);
}

void world_file_poke(struct world_file *file, const uint8_t *buffer, size_t length, uint64_t offset)
{
    if (pwrite(file->fd, buffer, length, (off_t)offset) != (ssize_t)length)
        soak_fail("pwrite to %s: %s", file->path, strerror(errno));
}
