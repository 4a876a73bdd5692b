#include "disk.h"

#include "../common/growth.h"

#include <inttypes.h>
#include <nbdkit-plugin.h>
#include <quire-nbd.h>

#define MIB (UINT64_C(1) << 20)
#define LEAST_BUDGET (4 * MIB)

static int report(const char *action)
{
    nbdkit_error("cannot %s: %s", action, quire_last_error());
    return -1;
}

static uint64_t choose_budget(const struct config *config)
{
    if (config->memory > 0)
        return config->memory;
    if (config->type == TYPE_NULL)
        return LEAST_BUDGET;
    if (config->type != TYPE_MALLOC)
        return 0;
    /* Room for every page, their descriptors and index, and the cache's own reserves. */
    uint64_t whole = config->size + config->size / 16 + 2 * LEAST_BUDGET;
    return whole < QUIRE_MAX_BUDGET ? whole : QUIRE_MAX_BUDGET;
}

static int create_cache(struct disk *disk, const struct config *config)
{
    /* With a byte to spare, so that settings which are too long stay so. */
    char settings[QUIRE_MAX_SETTINGS + 2];
    (void)snprintf(settings, sizeof settings, "%s%s%s%s", config->compress ? "compress=" : "",
                   config->compress ? config->compress : "", config->compress ? "," : "",
                   config->settings ? config->settings : "");
    if (create_growable_cache(choose_budget(config), settings, &disk->cache) != 0)
        return report("make the cache");
    if (config->type == TYPE_MALLOC && quire_set(disk->cache, "swap_limit", "0") != 0)
        return report("turn swap off");
    if (config->stats_file && quire_set(disk->cache, "stats_file", config->stats_file) != 0)
        return report("keep the stats file");
    if (quire_counter(disk->cache, "budget", &disk->budget) != 0 ||
        quire_counter(disk->cache, "page_size", &disk->page_size) != 0)
        return report("read the cache's counters");
    return 0;
}

static int open_remote(struct disk *disk, const struct config *config)
{
    const struct quire_nbd_options options = {.struct_size = sizeof options,
                                              .timeout_ms = config->timeout_ms};
    int error = quire_nbd_open(disk->cache, config->uri, disk->read_only ? O_RDONLY : O_RDWR, &options,
                               &disk->object);
    if (error == -EROFS && config->access == ACCESS_AS_ALLOWED) {
        disk->read_only = true;
        error = quire_nbd_open(disk->cache, config->uri, O_RDONLY, &options, &disk->object);
    }
    if (error)
        nbdkit_error("cannot open %s: %s", config->uri, quire_nbd_last_error());
    return error ? -1 : 0;
}

static int open_image(struct disk *disk, const struct config *config, const struct image *image)
{
    disk->read_only = image->read_only;
    disk->zeroes_fast = image_can_punch(image);
    if (quire_open_fd(disk->cache, image->fd, NULL, &disk->object) != 0)
        return report("open the image");
    bool can_grow = !image->read_only && !image->is_device;
    if (can_grow && (int64_t)config->size > quire_size(disk->object) &&
        quire_truncate(disk->object, config->size) != 0)
        return report("grow the image");
    return 0;
}

/* A smaller size shows the start of the store. Nothing is ever cut off. */
static int settle_size(struct disk *disk, const struct config *config)
{
    int64_t size = quire_size(disk->object);
    if (size < 0)
        return report("read the store's size");
    if (size == 0 || config->size > (uint64_t)size) {
        nbdkit_error("%s has only %" PRId64 " bytes%s", config->uri ? config->uri : config->path, size,
                     config->size > 0 ? ", and cannot grow" : "; give a size to grow it");
        return -1;
    }
    disk->size = config->size > 0 ? config->size : (uint64_t)size;
    return 0;
}

static int open_store(struct disk *disk, const struct config *config, const struct image *image)
{
    if (config->type == TYPE_VNODE) {
        int result = config->uri ? open_remote(disk, config) : open_image(disk, config, image);
        return result == 0 ? settle_size(disk, config) : -1;
    }
    disk->size = config->size;
    disk->zeroes_fast = true;
    disk->anonymous = config->type != TYPE_NULL;
    if (disk->anonymous && quire_open_anonymous(disk->cache, config->size, NULL, &disk->object) != 0)
        return report("make the disk's memory");
    return 0;
}

/* The disk is alone in its cache, so what fits once always fits. Only filling it counts the index too. */
static int reserve_memory(const struct disk *disk)
{
    const char mark = 1;
    bool fits = disk->size <= disk->budget;
    for (uint64_t offset = 0; fits && offset < disk->size; offset += disk->page_size)
        fits = quire_write(disk->object, &mark, 1, offset) == 1;
    if (!fits) {
        nbdkit_error("cannot reserve %" PRIu64 " bytes and their bookkeeping in %" PRIu64
                     " bytes of memory: give more memory, or use a swap disk",
                     disk->size, disk->budget);
        return -1;
    }
    return quire_discard(disk->object, 0, disk->size) == 0 ? 0 : report("clear the disk");
}

static int reserve(struct disk *disk, const struct config *config, const struct image *image)
{
    if (!config->reserve || !disk->object || image->is_device)
        return 0;
    disk->budget_reserved = config->type == TYPE_MALLOC;
    if (disk->budget_reserved)
        return reserve_memory(disk);
    disk->reserved = true;
    return quire_allocate(disk->object, 0, disk->size) == 0 ? 0 : report("reserve the disk's space");
}

static void release(struct disk *disk)
{
    if (disk->object)
        (void)quire_abandon(disk->object);
    if (disk->cache)
        (void)quire_destroy(disk->cache);
    *disk = (struct disk){0};
}

int disk_open(struct disk *disk, const struct config *config, const struct image *image)
{
    *disk = (struct disk){.read_only = config->access == ACCESS_READ_ONLY};
    if (create_cache(disk, config) == 0 && open_store(disk, config, image) == 0 &&
        reserve(disk, config, image) == 0)
        return 0;
    release(disk);
    return -1;
}

const char *disk_resize(const struct disk *disk, const char *text, uint64_t *budget)
{
    if (quire_parse_size(text, budget) != 0)
        return quire_last_error();
    if (*budget == 0)
        return "the budget must be above 0";
    if (disk->budget_reserved && *budget < disk->budget)
        return "its space is reserved in the budget that it was made with, so it cannot have less";
    return quire_set(disk->cache, "budget", text) == 0 ? NULL : quire_last_error();
}

int disk_close(struct disk *disk)
{
    int result = 0;
    if (disk->object && !disk->read_only &&
        quire_sync(disk->object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE) != 0)
        result = report("write everything out, so changes since the last flush are lost");
    release(disk);
    return result;
}
