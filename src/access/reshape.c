#include "access/reshape.h"

#include "access/edge.h"
#include "base/error.h"
#include "object/holes.h"
#include "object/removal.h"
#include "object/swap_map.h"
#include "writeback/sync.h"

#include <errno.h>

struct reshaping;

/* A stage gives what a step does. After STEP_DONE the next follows. */
struct stage {
    int (*run)(struct reshaping *reshaping);
    bool blocks; /* on the store */
};

struct reshaping {
    struct demand demand;
    struct object *object;
    const struct stage *stage;
    uint64_t from, to; /* for a truncation, the new size twice */
    uint64_t old_size;
    uint64_t unready;    /* an edge that is being brought in, or NO_PAGE */
    struct range frozen; /* pages to thaw at the end */
    struct clearing clearing, tail;
    bool has_barrier;
    int error; /* one that did not end it */
};

int clearing_step(struct operation *operation, struct object *object, struct clearing *clearing)
{
    int result = pages_remove_frozen(operation, object, &clearing->left);

    if (result == STEP_DONE && object_is_mapped(object, clearing->first))
        window_clear_absent(object, clearing->first, clearing->left.end);
    return result;
}

static struct reshaping *reshaping_of(struct operation *operation)
{
    return container_of(operation, struct reshaping, demand.operation);
}

static int run_stage(struct operation *operation)
{
    struct reshaping *reshaping = reshaping_of(operation);
    const struct stage *stage = reshaping->stage;
    int result = stage->run(reshaping);

    if (result == STEP_DONE && reshaping->stage == stage) /* unless it has chosen other stages */
        reshaping->stage++;
    return step_again_unless(result);
}

static int reshape_step(struct operation *operation)
{
    const struct stage *stage = reshaping_of(operation)->stage;

    if (!stage->run)
        return reshaping_of(operation)->error;
    return stage->blocks ? step_work(operation, run_stage) : run_stage(operation);
}

static void lower(struct reshaping *reshaping)
{
    if (!reshaping->has_barrier)
        return;
    reshaping->object->edge = NO_PAGE;
    reshaping->has_barrier = false;
    object_lower_barrier(reshaping->object);
}

static int reopen(struct reshaping *reshaping)
{
    pages_thaw(reshaping->object, reshaping->frozen.first, reshaping->frozen.end, MARK_PRESENT);
    reshaping->frozen = (struct range){0, 0};
    lower(reshaping);
    return STEP_DONE;
}

static int reshape(const struct handle *handle, const struct stage *stages, uint64_t from, uint64_t to)
{
    struct reshaping reshaping = {
        .object = handle->object, .stage = stages, .from = from, .to = to, .unready = NO_PAGE};

    demand_init(&reshaping.demand, reshape_step, (struct reader){handle->object, handle, QUIRE_RANDOM, false},
                0, true);
    int error = operation_run(&reshaping.demand.operation);
    admit_end(&reshaping.demand.admission, handle->object);
    reopen(&reshaping);
    nodes_drain(&handle->vm->nodes);
    return error;
}

/* Raises the barrier, once the last edge that was not ready has been brought in. */
static int bar(struct reshaping *reshaping)
{
    int result =
        reshaping->unready == NO_PAGE ? STEP_DONE : edge_prepare(&reshaping->demand, reshaping->unready);

    if (result != STEP_DONE)
        return result;
    reshaping->unready = NO_PAGE;
    result = object_bar_step(&reshaping->demand.operation, reshaping->object, &reshaping->has_barrier);
    reshaping->old_size = object_size(reshaping->object);
    return result;
}

/* Keeps an edge from being evicted. If it is not ready, this lowers the barrier, for bar() to bring it in. */
static bool keep_edge(struct reshaping *reshaping, uint64_t offset, bool is_needed)
{
    uint64_t index = offset >> reshaping->object->vm->frames.shift;

    if (!is_needed)
        return true;
    reshaping->object->edge = index;
    if (edge_is_ready(reshaping->object, index))
        return true;
    reshaping->unready = index;
    lower(reshaping);
    return false;
}

static int freeze(struct reshaping *reshaping, uint64_t first, uint64_t end)
{
    int error = pages_freeze(reshaping->object, first, end, false);

    if (!error)
        reshaping->frozen = (struct range){first, end};
    return error;
}

static int zero_edge(struct reshaping *reshaping, uint64_t from, uint64_t to)
{
    return edge_zero(&reshaping->demand.operation, reshaping->object, from, to);
}

static int clear(struct reshaping *reshaping)
{
    struct clearing *clearing = &reshaping->clearing;
    int result = clearing_step(&reshaping->demand.operation, reshaping->object, clearing);

    if (result == STEP_DONE)
        swap_forget(reshaping->object, clearing->first, clearing->left.end);
    return result;
}

static int release_swap(struct reshaping *reshaping)
{
    swap_release(reshaping->object, reshaping->clearing.first, reshaping->clearing.left.end, true);
    return STEP_DONE;
}

/* ---- Truncation ---- */

static int cut_store(struct reshaping *reshaping)
{
    struct object *object = reshaping->object;
    uint64_t size = reshaping->to;
    int error = freeze(reshaping, size >> object->vm->frames.shift, NO_PAGE);

    if (!error && !object->is_anonymous)
        error = sync_resize(object, size);
    if (error)
        return error;
    object_set_size(object, size); /* before the thaw, so that a pin of the last page sees it */
    holes_forget(object, true);
    reshaping->clearing = clearing_of(object_pages(object), NO_PAGE);
    return STEP_DONE;
}

/* If there is no room for a file's last page to become dirty, it goes with the rest. */
static int zero_new_tail(struct reshaping *reshaping)
{
    struct object *object = reshaping->object;
    struct admission *admission = &reshaping->demand.admission;
    uint64_t end = round_up(reshaping->to, object->vm->frames.page_size);
    uint64_t index = reshaping->to >> object->vm->frames.shift;

    if (reshaping->to < end && !object->is_anonymous && edge_is_clean(object, index) &&
        !admit_at_once(admission, object)) {
        reshaping->clearing = clearing_of(index, NO_PAGE);
        return STEP_DONE;
    }
    int result = zero_edge(reshaping, reshaping->to, end);
    admit_end(admission, object);
    return result;
}

static int zero_old_tail(struct reshaping *reshaping)
{
    uint64_t page_end = round_up(reshaping->old_size, reshaping->object->vm->frames.page_size);

    return edge_may_be_soiled(reshaping->object)
               ? zero_edge(reshaping, reshaping->old_size, min_u64(reshaping->to, page_end))
               : STEP_DONE;
}

static int lengthen_store(struct reshaping *reshaping)
{
    struct object *object = reshaping->object;

    if (object->is_anonymous || (reshaping->to == object->store_size && !object->writes.overhangs))
        return STEP_DONE;
    return sync_resize(object, reshaping->to);
}

static int grow(struct reshaping *reshaping)
{
    object_set_size(reshaping->object, reshaping->to);
    edge_clear_poison(reshaping->object, reshaping->old_size);
    return STEP_DONE;
}

/* A file zeroes its own last block, and keeps nothing past its end. So only anonymous memory needs its edge.
 */
static int start_truncation(struct reshaping *reshaping)
{
    static const struct stage shrinking[] = {
        {cut_store, true}, {zero_new_tail, false}, {clear, false}, {release_swap, true}, {NULL, false}};
    static const struct stage growing[] = {
        {zero_old_tail, false}, {lengthen_store, true}, {grow, false}, {NULL, false}};
    struct object *object = reshaping->object;
    int result = bar(reshaping);

    if (result != STEP_DONE)
        return result;
    bool shrinks = reshaping->to < reshaping->old_size;
    bool has_edge = shrinks ? reshaping->to % object->vm->frames.page_size != 0
                            : reshaping->to > reshaping->old_size && edge_may_be_soiled(object);
    if (!keep_edge(reshaping, min_u64(reshaping->to, reshaping->old_size), has_edge && object->is_anonymous))
        return STEP_AGAIN;
    reshaping->stage = shrinks ? shrinking : growing;
    return STEP_DONE;
}

int reshape_truncate(const struct handle *handle, uint64_t size)
{
    static const struct stage stages[] = {{start_truncation, false}};

    if (handle->object->pager->is_fixed)
        return size == object_size(handle->object) ? 0 : error_cause(-ENOTSUP, "its store has a fixed size");
    return reshape(handle, stages, size, size);
}

/*
 * ---- Discarding. Parts of pages become dirty zeros, so that a store and its hooks only ever see whole
 * pages. Those come last, with the barrier down: they may have to wait for room, and the whole pages must go
 * even if there is none. ----
 */

static int discard_edge(struct reshaping *reshaping, uint64_t from, uint64_t to)
{
    return demand_settle(&reshaping->demand, edge_discard(&reshaping->demand, from, to));
}

static int zero_first_edge(struct reshaping *reshaping)
{
    return discard_edge(
        reshaping, reshaping->from,
        min_u64(reshaping->to, reshaping->clearing.first << reshaping->object->vm->frames.shift));
}

static int zero_last_edge(struct reshaping *reshaping)
{
    return discard_edge(reshaping, reshaping->clearing.left.end << reshaping->object->vm->frames.shift,
                        reshaping->to);
}

static int zero_store(struct reshaping *reshaping)
{
    struct object *object = reshaping->object;
    struct range pages = reshaping->clearing.left;
    unsigned shift = object->vm->frames.shift;

    if (object->is_anonymous || pages.first >= pages.end)
        return STEP_DONE;
    int error = object->writes.overhangs ? sync_resize(object, object->store_size) : 0;
    if (error)
        return error;
    reshaping->error = pager_zero(object->pager, pages.first << shift, (pages.end - pages.first) << shift,
                                  object->store_size);
    object->writes.changes++;
    vm_count(object->vm, COUNTER(io_errors), reshaping->error != 0);
    holes_forget(object, false);

    /* The store may be zeroed in part, so the clean pages may no longer match it. The dirty ones stay. */
    if (reshaping->error)
        pages_thaw(object, pages.first, pages.end, MARK_DIRTY);
    return STEP_DONE;
}

static int start_discard(struct reshaping *reshaping)
{
    static const struct stage discarding[] = {
        {zero_store, true},       {clear, false},          {release_swap, true}, {reopen, false},
        {zero_first_edge, false}, {zero_last_edge, false}, {NULL, false}};
    const struct vm *vm = reshaping->object->vm;
    int result = bar(reshaping);

    if (result != STEP_DONE)
        return result;
    uint64_t from = reshaping->from;
    uint64_t to = min_u64(reshaping->to, reshaping->old_size);
    if (from >= to) {
        reshaping->stage = &discarding[COUNT_OF(discarding) - 1];
        return STEP_DONE;
    }

    uint64_t end = to == reshaping->old_size ? pages_in(vm, to) : to >> vm->frames.shift;
    reshaping->to = to;
    reshaping->clearing = clearing_of(pages_in(vm, from), max_u64(end, pages_in(vm, from)));
    reshaping->stage = discarding;
    return freeze(reshaping, from >> vm->frames.shift, pages_in(vm, to));
}

int reshape_discard(const struct handle *handle, uint64_t from, uint64_t to)
{
    static const struct stage stages[] = {{start_discard, false}};

    return reshape(handle, stages, from, to);
}

/* ---- Refreshing ---- */

/* The size once the store is seen to have `stored` bytes. Unwritten changes are never cut off. */
static uint64_t refreshed_size(struct object *object, uint64_t stored)
{
    unsigned shift = object->vm->frames.shift;
    uint64_t size = object_size(object);
    uint64_t kept = size > object->store_size ? size : 0;

    for (uint64_t index = stored >> shift;
         !kept && (index = object_next(object, index, NO_PAGE, MARK_DIRTY)) < NO_PAGE; index++)
        stored = max_u64(stored, min_u64(size, (index + 1) << shift));
    return max_u64(stored, kept);
}

static int reread_size(struct reshaping *reshaping)
{
    struct object *object = reshaping->object;
    unsigned shift = object->vm->frames.shift;
    int64_t stored = object->pager->ops->refresh ? object->pager->ops->refresh(object->pager)
                                                 : (int64_t)object->store_size;
    uint64_t first = reshaping->from >> shift;
    uint64_t end = reshaping->from < reshaping->to ? pages_in(object->vm, reshaping->to) : first;

    /* Where the store's end has moved, the pages there are stale whatever the range. */
    uint64_t tail = (uint64_t)stored == object->store_size
                        ? NO_PAGE
                        : min_u64((uint64_t)stored, object->store_size) >> shift;
    int error = stored < 0 ? (int)stored : pages_freeze(object, first, end, true);

    if (error)
        return error;
    reshaping->frozen = (struct range){first, end};
    error = pages_freeze(object, tail, NO_PAGE, true);
    if (error)
        return error;
    reshaping->to = object->is_anonymous ? reshaping->old_size : refreshed_size(object, (uint64_t)stored);
    reshaping->clearing = clearing_of(first, end);
    reshaping->tail = clearing_of(tail, NO_PAGE);
    holes_move_end(object, (uint64_t)stored);
    object_set_size(object, min_u64(reshaping->to, reshaping->old_size));
    return STEP_DONE;
}

static int drop_clean(struct reshaping *reshaping)
{
    struct operation *operation = &reshaping->demand.operation;
    int result = clearing_step(operation, reshaping->object, &reshaping->clearing);

    return result == STEP_DONE ? clearing_step(operation, reshaping->object, &reshaping->tail) : result;
}

int reshape_refresh(const struct handle *handle, uint64_t from, uint64_t to)
{
    static const struct stage stages[] = {{bar, false},           {reread_size, true}, {drop_clean, false},
                                          {zero_old_tail, false}, {grow, false},       {NULL, false}};

    handle->object->refreshes++;
    settle_twins(handle->object); /* in any range, since the store's end may have moved */
    int error = reshape(handle, stages, from, to);
    handle->object->refreshes--;
    return error;
}
