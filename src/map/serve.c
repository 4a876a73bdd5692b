#include "map/serve.h"

#include "access/admit.h"
#include "access/demand.h"
#include "frame/zeros.h"
#include "object/holes.h"
#include "object/huge.h"
#include "reclaim/reclaim.h"

#include <signal.h>

/* Long enough for a woken thread to meet the poison. One that is slower faults again, and is poisoned again.
 */
#define POISON_TIME MILLISECOND

/* What a step gives, besides an error. */
enum { LOOK_AGAIN, SERVED, SERVED_AND_WOKEN, FORBIDDEN, PAST_END };

struct serving {
    struct faults *faults;
    const struct os_page_fault *fault;
    struct object *object;
    uint64_t index;
    bool past_limit;  /* a store cannot be told of a failing file, so it may pass dirty_limit */
    bool has_resumed; /* read-ahead has had its chance to bring the page in */
};

static struct window *find_window(struct faults *faults, uintptr_t address)
{
    list_each (link, &faults->windows) {
        struct window *window = container_of(link, struct window, mapped_link);

        if (address - (uintptr_t)window->base < window->reserved) {
            list_move_first(&faults->windows, link); /* for the next fault */
            return window;
        }
    }
    return NULL;
}

static struct reader reader_of_window(const struct window *window)
{
    return (struct reader){window->object, window, window->pattern, window->no_reuse};
}

/* Pages that may become dirty, or 0 with `*step` set. */
static uint32_t room_to_dirty(struct serving *serving, int *step)
{
    struct object *object = serving->object;
    uint32_t room =
        serving->past_limit ? reclaim_room(object, TIE_DIRTY, 1) : admit_room(object, serving->index);

    if (room)
        return room;
    *step = serving->past_limit ? reclaim_wait_room(object, TIE_DIRTY, 1) : admit_wait(object);
    if (*step < 0 && !object->is_anonymous && !serving->past_limit) {
        serving->past_limit = true;
        *step = LOOK_AGAIN;
    }
    return 0;
}

/* However many threads fault on slow pages, only some fault threads wait with them. */
static int await_page(const struct serving *serving, uint32_t id)
{
    struct vm *vm = serving->object->vm;
    struct demand demand = {.reader = reader_of_window(serving->object->window)};
    int step = LOOK_AGAIN;

    if (serving->faults->waiting >= FAULT_THREADS_MOST / 4) {
        info_of(vm, id)->flags |= PAGE_AWAITED;
        return SERVED_AND_WOKEN; /* by page_announce() */
    }
    serving->faults->waiting++;
    if (info_of(vm, id)->flags & PAGE_FILLING)
        step = demand_page(&demand, serving->index);
    else
        vm_wait_page(vm, id);
    serving->faults->waiting--;

    /* The thread may have used the page and be far on, so one that has left again waits for a new fault. */
    return step || object_marked(serving->object, serving->index, MARK_PRESENT) ? step : SERVED;
}

static int serve_resident(struct serving *serving, uint32_t id)
{
    struct object *object = serving->object;
    struct vm *vm = object->vm;
    bool was_dirty = page_is_dirty(vm, id);
    int step = LOOK_AGAIN;

    if (info_of(vm, id)->flags & PAGE_FILLING)
        return await_page(serving, id);
    if (!serving->fault->write || (load_relaxed(&page_of(vm, id)->state) & STATE_WRITABLE))
        return SERVED;
    if (info_of(vm, id)->flags & PAGE_STABLE)
        return await_page(serving, id);
    if (!was_dirty && !room_to_dirty(serving, &step))
        return step;
    step = pages_make_writable(object, serving->index, serving->index + 1);
    if (!was_dirty)
        admit_charge(object, serving->index, serving->index + 1);
    return step ? step : SERVED_AND_WOKEN;
}

/* How many untouched pages to serve: one for a random touch, and ever more while touches come in order. */
static struct range *choose_zero_run(const struct serving *serving)
{
    struct object *object = serving->object;
    struct window *window = object->window;
    struct range *run = &window->zero_runs[(uint32_t)serving->fault->thread % ZERO_RUNS];
    uint64_t length =
        run->end == serving->index && window->pattern != QUIRE_RANDOM ? 2 * (run->end - run->first) : 1;
    uint64_t end = ((serving->index >> window->span_shift) + 1) << window->span_shift;

    length = clamp_u64(length, 1, min_u64(CLAIM_MOST, object->vm->frames.count / 16 + 1));
    end = min_u64(min_u64(end, serving->index + length), min_u64(object_pages(object), window->pages));
    holes_classify(object, serving->index, &end);
    *run = (struct range){serving->index - min_u64(serving->index, length - (end - serving->index)), end};
    return run;
}

/*
 * Maps the kernel's zero page, which costs no frame. It cannot be mapped write-protected in one step, and a
 * store in between would go unseen. So the pages are claimed for the moment, and any that is no longer zeros
 * once it is protected keeps its frame.
 */
static int share_zeros(const struct serving *serving, uint32_t count)
{
    struct object *object = serving->object;
    struct vm *vm = object->vm;
    uint64_t first = serving->index;
    bool is_zeros[CLAIM_MOST];

    reclaim_now(vm, vm->limits.claim, object);
    count = pages_claim(object, first, count, 0);
    if (!count)
        return demand_wait_for_frames(object);
    object->busy++;
    vm_unlock(vm);
    int error = os_userfault_zero(&serving->faults->userfault, window_address(object, first),
                                  (size_t)count << vm->frames.shift);
    if (!error) {
        suspects_acquit(&serving->faults->suspects, window_address(object, first),
                        (size_t)count << vm->frames.shift);
        error = window_protect(object, first, first + count, true);
    }
    racy_begin();
    for (uint32_t i = 0; i < count; i++)
        is_zeros[i] = error || zeros_test(window_address(object, first + i), vm->frames.page_size);
    racy_end();
    vm_lock(vm);

    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = object_frame(&vm->frames, object, first + i);

        if (is_zeros[i]) {
            page_remove(vm, id, false, NULL);
        } else {
            page_publish(vm, id, POLICY_BLIND);
            page_set_dirty(vm, id);
            vm->counters[COUNTER(zero_fills)]++;
        }
    }
    if (error)
        window_clear(object, first, first + count);
    else
        os_userfault_wake(&serving->faults->userfault, (uintptr_t)window_address(object, first),
                          (size_t)count << vm->frames.shift);
    object_end_busy(object);
    return error ? error : SERVED_AND_WOKEN;
}

static int serve_untouched(const struct serving *serving, uint32_t room)
{
    struct object *object = serving->object;
    struct reader reader = reader_of_window(object->window);
    uint32_t count = (uint32_t)(choose_zero_run(serving)->end - serving->index);
    struct fill fill = {.object = object,
                        .first = serving->index,
                        .count = (uint32_t)min_u64(count, room),
                        .kind = FILL_ZEROS,
                        .hints = reader_hints(&reader) | (count > 1 ? POLICY_STREAM : 0U),
                        .is_dirty = true};

    if (!serving->fault->write)
        return share_zeros(serving, count);
    if (!fill_begin(&fill))
        return demand_wait_for_frames(object);
    object->vm->counters[COUNTER(misses)]++;
    return fill_write(&fill, NULL, 0, 0) ? fill.error : SERVED;
}

static int serve_absent(struct serving *serving)
{
    struct object *object = serving->object;
    uint64_t index = serving->index;
    struct demand demand = {.reader = reader_of_window(object->window),
                            .end = index + 1,
                            .needs_frames = true,
                            .dirties = serving->fault->write};
    int step = LOOK_AGAIN;
    uint32_t room = demand.dirties ? room_to_dirty(serving, &step) : 1;

    if (!room)
        return step;
    if (object->is_anonymous && !object_marked(object, index, MARK_STORED))
        return serve_untouched(serving, room);

    /* A page that was read by itself would keep the rest of its span from being a huge page. */
    if (!demand.dirties && !serving->has_resumed && window_can_be_huge(object, false)) {
        struct stream *stream = streams_resume(&demand.reader, index, index);

        serving->has_resumed = true;
        if (stream) {
            stream_advance(&demand.reader, stream);
            return LOOK_AGAIN;
        }
    }
    step = demand_page(&demand, index);
    if (step || !demand.brought_in)
        return step;
    if (!demand.dirties)
        return SERVED_AND_WOKEN;

    /* A store goes on only now that its fill has ended, so a sync after it can join the page to its
     * neighbours. */
    admit_charge(object, index, index + 1);
    return SERVED;
}

static int serve_step(struct serving *serving)
{
    struct object *object = serving->object;

    object_await_barrier(object);
    if (!object->window->is_registered)
        return SERVED;
    if (serving->fault->write && !object->window->writable_mappings)
        return FORBIDDEN;
    if (serving->index >= min_u64(object_pages(object), object->window->pages))
        return PAST_END;
    uint32_t id = object_frame(&object->vm->frames, object, serving->index);
    return id == NO_FRAME ? serve_absent(serving) : serve_resident(serving, id);
}

/* Whether only a store has failed, so that poison would hit other threads' harmless loads. */
static bool is_readable(const struct serving *serving, int step)
{
    return step < 0 && serving->fault->write && (serving->object->is_anonymous || serving->past_limit);
}

/* A true fault, where the kernel can raise one. False if a signal has to be sent instead. */
static bool poison(const struct serving *serving)
{
    struct object *object = serving->object;
    struct vm *vm = object->vm;
    uint64_t index = serving->index;

    if (!serving->faults->userfault.can_poison || !object->window->is_registered ||
        object_marked(object, index, MARK_PRESENT) || !window_add_page(object, index))
        return false;
    int error =
        os_userfault_poison(&serving->faults->userfault, window_address(object, index), vm->frames.page_size);
    if (!error) {
        suspects_acquit(&serving->faults->suspects, window_address(object, index), vm->frames.page_size);
        object->window->poisoned++;
        vm_unlock(vm);
        os_sleep(POISON_TIME);
        vm_lock(vm);
        object->window->poisoned--;
    }
    if (!object_marked(object, index, MARK_PRESENT))
        window_clear(object, index, index + 1);
    window_remove_page(object, index);
    return error == 0;
}

/* Whether the faulting thread may get past its access, or has already. */
static bool may_pass(const struct serving *serving, int step)
{
    const struct vm *vm = serving->object->vm;
    uint32_t id = object_frame(&vm->frames, serving->object, serving->index);

    if (id == NO_FRAME)
        return false;
    if (info_of(vm, id)->flags & PAGE_FILLING)
        return true;
    return step < 0 && (!serving->fault->write || (load_relaxed(&page_of(vm, id)->state) & STATE_WRITABLE));
}

/* Makes an access fail, or be tried again. False if its thread has yet to be woken. */
static bool refuse(const struct serving *serving, int step)
{
    bool may_poison = step != FORBIDDEN && !is_readable(serving, step);

    if (may_poison && step < 0 && poison(serving))
        return true;
    if (may_pass(serving, step))
        return false;
    if (!suspects_confirm(&serving->faults->suspects, &serving->faults->userfault, serving->fault))
        return true;

    /* The signal ends the thread's wait by itself. Under the lock, nothing else can end it first. */
    if (!may_poison || step < 0 || !poison(serving))
        os_userfault_signal(serving->fault, step == FORBIDDEN ? SIGSEGV : SIGBUS);
    return true;
}

void serve_fault(struct faults *faults, const struct os_page_fault *fault)
{
    struct vm *vm = faults->vm;
    bool is_answered = false;

    vm_lock(vm);
    struct window *window = find_window(faults, fault->address);
    if (window) {
        struct serving serving = {.faults = faults,
                                  .fault = fault,
                                  .object = window->object,
                                  .index = (fault->address - (uintptr_t)window->base) >> vm->frames.shift};
        int step = LOOK_AGAIN;

        vm->counters[COUNTER(map_faults)]++;
        serving.object->users++;
        while (step == LOOK_AGAIN)
            step = serve_step(&serving);
        is_answered = step == SERVED_AND_WOKEN || (step != SERVED && refuse(&serving, step));
        serving.object->users--;
        vm_announce(vm);
    }
    vm_unlock(vm);
    if (!is_answered)
        os_userfault_retry(&faults->userfault, fault);
}
