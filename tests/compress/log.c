#include "compress/log.h"

#include "api/cache.h"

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
