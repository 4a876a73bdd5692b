#include "access/prefetch.h"

#include "access/fill.h"
#include "object/holes.h"
#include "object/huge.h"
#include "object/resident.h"
#include "reclaim/reclaim.h"

/*
 * Four long reads keep a quick device busy. With a whole window at the device, they tend to end together, and
 * it then idles until the reader has caught up and asked for more. Paced, the next ones are ready to start.
 */
#define LONG_READ (UINT64_C(512) << 10)
#define QUICK_PER_MEBIBYTE (4 * MILLISECOND)

struct prefetch {
    struct task task;
    struct fill fill;
};

static void run_prefetch(struct task *task)
{
    struct prefetch *prefetch = container_of(task, struct prefetch, task);
    struct fill *fill = &prefetch->fill;
    struct object *object = fill->object;
    struct vm *vm = object->vm;
    uint64_t start = os_now();
    struct range rest;

    fills_read(&fill, 1);
    vm_lock(vm);
    if (fill->store_bytes >= LONG_READ && object->pager->ops->descriptor)
        object->reads_quickly = os_now() - start < QUICK_PER_MEBIBYTE * fill->store_bytes >> 20;
    vm->prefetching -= fill->count;
    object->prefetching -= fill->count;
    if (fill->error) {
        object->failed_prefetch = (struct range){fill->first, fill->first + fill->count};
        object->prefetch_error = fill->error;
        object->to_prefetch = (struct ranges){0};
    }
    vm_free(vm, prefetch, sizeof *prefetch);
    if (ranges_take(&object->to_prefetch, &rest))
        prefetch_all(object, rest.first, rest.end, object->prefetch_hints);
    object->users--;
    vm_announce(vm);
    vm_unlock(vm);
}

/* Returns how many pages it started. */
static uint32_t start_run(struct object *object, uint64_t first, uint64_t end, unsigned hints)
{
    struct vm *vm = object->vm;

    /* Frames that wait for slow stores must leave plenty for everyone else; one read is always allowed. */
    if (vm->prefetching >= vm->frames.count / (object->prefetching ? 4 : 2))
        return 0;
    /* A small mapped page under way takes two frames. */
    bool is_huge = end - first == UINT64_C(1) << vm->frames.extent_shift && object->window &&
                   window_can_be_huge(object, false);
    if (object_is_mapped(object, first) && !is_huge && object->prefetching >= vm->frames.count / 16)
        return 0;
    reclaim_now(vm, vm->limits.claim, object);
    struct prefetch *prefetch = vm_allocate(vm, sizeof *prefetch);
    if (!prefetch)
        return 0;
    prefetch->task = (struct task){.run = run_prefetch, .group = &object->pager->group};
    prefetch->fill = (struct fill){
        .object = object, .first = first, .count = (uint32_t)(end - first), .hints = hints | POLICY_AHEAD};
    if (!fill_begin(&prefetch->fill)) {
        vm_free(vm, prefetch, sizeof *prefetch);
        return 0;
    }
    uint32_t count = prefetch->fill.count;

    prefetch->task.is_paced = object->reads_quickly && prefetch->fill.store_bytes >= LONG_READ;
    vm->prefetching += count;
    object->prefetching += count;
    vm->counters[COUNTER(read_ahead_pages)] += count;
    object->users++;
    workers_submit(&vm->io.workers, &prefetch->task, TASK_READ);
    return count;
}

uint64_t prefetch_start(struct object *object, uint64_t first, uint64_t end, unsigned hints)
{
    while (!object->has_barrier && !object->is_closing) {
        uint64_t stop = min_u64(end, object_pages(object));

        first = object_next_without(object, first, stop, MARK_PRESENT);
        if (first >= stop)
            return end;
        enum source source = holes_classify(object, first, &stop);
        if (source == SOURCE_UNKNOWN) {
            holes_probe(object, first, stop);
        } else if (source == SOURCE_ZEROS) {
            first = stop;
        } else {
            uint32_t started =
                start_run(object, first, min_u64(stop, first + window_run(object, first)), hints);

            if (!started)
                break;
            first += started;
        }
    }
    return first;
}

void prefetch_all(struct object *object, uint64_t first, uint64_t end, unsigned hints)
{
    first = prefetch_start(object, first, end, hints);
    if (first < end && object->prefetching) {
        ranges_add(&object->to_prefetch, (struct range){first, end});
        object->prefetch_hints = (uint8_t)hints;
    }
}

struct wanted_page {
    const struct object *object;
    uint64_t index;
};

static bool reads_page(const struct task *task, const void *key)
{
    const struct fill *fill = &container_of(task, struct prefetch, task)->fill;
    const struct wanted_page *page = key;

    return fill->object == page->object && page->index - fill->first < fill->count;
}

void prefetch_await(struct vm *vm, uint32_t id)
{
    struct wanted_page page = {info_of(vm, id)->object, page_index(vm, id)};
    struct task *task =
        page.object->prefetching ? workers_take_over(&vm->io.workers, reads_page, &page) : NULL;

    if (!task) {
        vm_wait_page(vm, id);
        return;
    }
    vm_unlock(vm);
    run_prefetch(task);
    vm_lock(vm);
}

int prefetch_take_error(struct object *object, uint64_t index, uint64_t end)
{
    struct range failed = object->failed_prefetch;

    if (failed.end <= index || failed.first >= end)
        return 0;
    object->failed_prefetch = (struct range){0, 0};
    bool is_own = failed.first >= index && failed.end <= end;
    bool stands = object_next_without(object, failed.first, failed.end, MARK_PRESENT) < failed.end;
    return is_own && stands ? object->prefetch_error : 0;
}
