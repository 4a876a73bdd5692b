#include "access/handle.h"

#include "access/demand.h"

void handle_watch(const struct handle *handle, uint64_t index, uint64_t hits, unsigned how)
{
    struct reader reader = reader_of(handle);

    watch_hit(handle->object, index, hits, how | reader_how(&reader));
}

ssize_t watched_hit(const struct handle *handle, struct page *page, ssize_t result, uint64_t index,
                    unsigned how)
{
    uint32_t lane = os_local.lane;

    touch_page(handle, lane, page);
    handle_watch(handle, index, load_relaxed(&handle->vm->lanes[lane].hits[handle->group]), how);
    return result;
}
