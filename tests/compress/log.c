#include "compress/log.h"

#include "api/cache.h"
#include "object/packer_log.h"

#include <string.h>

bool is_packing(quire_cache *cache)
{
    return cache->vm.anonymous.laundry || cache->vm.writing;
}

bool log_has_frame(quire_cache *cache, uint32_t id)
{
    struct vm *vm = &cache->vm;

    lock_acquire(&vm->packer.lock);
    uint32_t found = vm->packer.log.frames.first;
    while (found != NO_FRAME && found != id)
        found = info_of(vm, found)->next;
    lock_release(&vm->packer.lock);
    return found == id;
}

bool log_vacate_frame(quire_cache *cache, uint32_t id)
{
    return packer_relocate(&cache->vm, id);
}

uint32_t starve_packer(quire_cache *cache, uint32_t *ids, uint32_t most)
{
    struct vm *vm = &cache->vm;
    uint32_t count = 0;

    while (count < most && frames_take(&vm->frames, &ids[count], 1, log_frames_left(vm)))
        count++;
    return count;
}

void give_frames(quire_cache *cache, const uint32_t *ids, uint32_t count)
{
    frames_give(&cache->vm.frames, ids, count);
}

void stock_frames(quire_cache *cache, const uint32_t *ids, uint32_t count)
{
    struct frames *frames = &cache->vm.frames;

    for (uint32_t i = 0; i < count; i++) {
        memset(frame_data(frames, ids[i]), 0, frames->page_size);
        frame_set_use(frames, ids[i], FRAME_STOCKED);
        stock_put(&frames->zeroed, ids[i]);
    }
}

bool cleaner_is_starved(quire_cache *cache)
{
    struct vm *vm = &cache->vm;
    bool is_starved = false;

    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.laundering) {
        const struct object *object = container_of(link, struct object, laundering_link);

        is_starved |= object->writes.cleaner.parked_on == &vm->frames.freed;
    }
    lock_release(&vm->objects.lock);
    return is_starved && !places_count(vm, PLACE_QUEUED) && !places_count(vm, PLACE_CHOSEN) &&
           vm->daemon.due != 0;
}

static struct os_codec watched;
static void (*page_watcher)(const void *page);

static size_t compress_watched(void *state, const void *block, size_t block_size, void *out, size_t room)
{
    page_watcher(block);
    return os_lz4()->compress(state, block, block_size, out, room);
}

void watch_compression(quire_cache *cache, void (*watcher)(const void *page))
{
    page_watcher = watcher;
    watched = *os_lz4();
    watched.compress = compress_watched;
    os_mutex_lock(&cache->daemon.round);
    cache->vm.packer.codec = &watched;
    os_mutex_unlock(&cache->daemon.round);
}
