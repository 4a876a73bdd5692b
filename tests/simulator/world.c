/* A soak round's world in the simulator. */
#include "soak/world.h"

#include "simulator/descriptor.h"
#include "simulator/device.h"
#include "simulator/scheduler.h"
#include "simulator/thread.h"
#include "soak/trouble.h"

#include <inttypes.h>
#include <limits.h>

struct world_file {
    struct disk_file *file;
    int reader, writer;
};

const bool world_is_real = false;

static const void *pause_word;

void world_begin(struct round *round)
{
    pause_word = &round->stop;
    device_start();
}

void world_end(void)
{
    thread_allow(UINT_MAX);
    device_stop();
}

pthread_t world_thread_start(void *(*run)(void *), void *argument)
{
    if (sim_one_in(16)) /* the cache exists by now, and must get by with the threads that it has */
        thread_allow((unsigned)sim_below(3));
    return sim_start("soak", run, argument)->number;
}

void world_pause(_Atomic uint32_t *stop)
{
    if (!*stop)
        sim_wait_for_points(stop, 1 + sim_below(16384), "the others to get on");
}

/* A run is short, so it must not spend itself on one outage. */
void world_setback(void)
{
    if (sim_one_in(16))
        sim_wake(pause_word, true);
    if (sim_one_in(
            128)) /* whoever would end the outage may be behind a thread that is stalled for a second */
        os_sleep(50 * MILLISECOND);
    device_delay("the time to try again");
}

void world_dawdle(uint64_t draw)
{
    sim_system_call("a callback");
    if (draw % 4 == 0)
        device_delay("a callback's own work");
}

bool world_touch(void *to, const void *from, size_t length)
{
    sim_move(to, from, length);
    return true;
}

const char *world_directory(void)
{
    return "/";
}

struct world_file *world_file_create(const char *name, uint64_t size)
{
    struct world_file *file = test_alloc(sizeof *file);

    file->file = disk_create(name);
    file->reader = descriptor_open(file->file, O_RDONLY);
    file->writer = descriptor_open(file->file, O_RDWR);
    disk_resize(file->file, size);
    return file;
}

void world_file_destroy(struct world_file *file)
{
    descriptor_close(file->reader);
    descriptor_close(file->writer);
    free(file);
}

const char *world_file_path(const struct world_file *file)
{
    return disk_name(file->file);
}

int world_file_descriptor(const struct world_file *file, int access)
{
    return access == O_RDONLY ? file->reader : file->writer;
}

uint64_t world_file_size(const struct world_file *file)
{
    return disk_size(file->file);
}

void world_file_peek(const struct world_file *file, uint8_t *buffer, size_t length, uint64_t offset,
                     bool durable)
{
    if (!durable)
        disk_read(file->file, buffer, length, offset);
    else if (!disk_read_after_cut(file->file, buffer, length, offset))
        soak_fail("a power cut can leave %s shorter than %#" PRIx64, disk_name(file->file), offset + length);
}

void world_file_poke(struct world_file *file, const uint8_t *buffer, size_t length, uint64_t offset)
{
    disk_write(file->file, buffer, length, offset);
    disk_flush_end(file->file, disk_flush_begin(file->file), true);
}
