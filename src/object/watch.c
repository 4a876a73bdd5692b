#include "object/watch.h"

#include "object/object.h"
#include "os/file.h"

#include <errno.h>
#include <string.h>

/* A forecast serves on while the budget is within this part of the one that it was made for. */
#define DRIFT 8

/* No count of hits is 0 once it includes the hit at hand. */
#define GATE_SHUT UINT64_MAX

static void set_gate(struct watch *watch)
{
    const struct forecast *forecast = watch->forecast;

    ASSERT_LOCKED(&watch->lock);
    watch->forecasts = forecast != NULL;
    watch->sampled = forecast && !forecast_rests(forecast) ? forecast_bound(forecast) : 0;
    watch->bound = watch->traces ? UINT64_MAX : watch->sampled;
    if (watch->bound)
        watch->gate = 0;
    else
        watch->gate = forecast ? WATCH_RESTING_TICK - 1 : GATE_SHUT;
}

/* ---- Traffic ---- */

/* Free frames and bookkeeping hold no pages. */
static struct overhead overhead_of(const struct vm *vm)
{
    return (struct overhead){.scaled = vm_bookkeeping(vm) + vm->limits.free_target,
                             .fixed = vm->frames.reserve + vm->limits.claim,
                             .read_ahead = vm->watch.read_ahead};
}

static uint64_t take(_Atomic uint64_t *count)
{
    return load_relaxed(count) ? atomic_exchange(count, 0) : 0;
}

static void tell_counts(struct vm *vm)
{
    struct watch *watch = &vm->watch;
    bool rested = forecast_rests(watch->forecast);

    ASSERT_LOCKED(&watch->lock);
    if (forecast_count(watch->forecast, take(&watch->hits), take(&watch->misses)))
        forecast_fit(watch->forecast, overhead_of(vm));
    if (rested != forecast_rests(watch->forecast))
        set_gate(watch);
}

static void tell_forecast(const struct object *object, uint64_t first, uint64_t pages, unsigned how)
{
    struct watch *watch = &object->vm->watch;
    bool is_contended = load_relaxed(&watch->lock.mutex.word) != OS_MUTEX_FREE;

    lock_acquire(&watch->lock);
    if (watch->forecast) {
        if (is_contended)
            forecast_note_wait(watch->forecast);
        tell_counts(object->vm);
        for (uint64_t index = first; index < first + pages; index++)
            forecast_use(watch->forecast,
                         (struct sample){object->id, index, forecast_hash(object->salt + index),
                                         how & (POLICY_SEQUENTIAL | POLICY_NOREUSE),
                                         !(how & (WATCH_WRITE | WATCH_RANDOM))});
    }
    lock_release(&watch->lock);
}

static bool is_sampled(const struct object *object, uint64_t first, uint64_t pages)
{
    uint64_t bound = load_relaxed(&object->vm->watch.sampled);

    for (uint64_t index = first; index < first + pages; index++)
        if (forecast_hash(object->salt + index) < bound)
            return true;
    return false;
}

static void record(const struct object *object, uint64_t first, uint64_t pages, unsigned how)
{
    if (load_relaxed(&object->vm->watch.traces))
        trace_add(&object->vm->watch.trace, &(struct transit){object->id, how & WATCH_WRITE, first, pages},
                  object->name);
}

void watch_hit(const struct object *object, uint64_t index, uint64_t hits, unsigned how)
{
    struct watch *watch = &object->vm->watch;
    bool rests = !load_relaxed(&watch->sampled);
    uint64_t tick = rests ? WATCH_RESTING_TICK : WATCH_TICK;

    record(object, index, 1, how);
    if (!load_relaxed(&watch->forecasts))
        return;
    if (hits % tick == 0)
        atomic_fetch_add_explicit(&watch->hits, tick, memory_order_relaxed);
    if (hits % WATCH_RESTING_TICK == 0 || is_sampled(object, index, 1))
        tell_forecast(object, index, 1, how);
}

void watch_misses(const struct object *object, uint64_t first, uint64_t pages, unsigned how)
{
    struct watch *watch = &object->vm->watch;

    if (likely(load_relaxed(&watch->gate) == GATE_SHUT) || !pages)
        return;
    record(object, first, pages, how);
    if (load_relaxed(&watch->forecasts) &&
        (atomic_fetch_add(&watch->misses, pages) >= WATCH_TICK || is_sampled(object, first, pages)))
        tell_forecast(object, first, pages, how);
}

void watch_forget(const struct object *object)
{
    struct watch *watch = &object->vm->watch;

    if (!watch->forecasts)
        return;
    lock_acquire(&watch->lock);
    if (watch->forecast)
        forecast_forget(watch->forecast, object->id);
    lock_release(&watch->lock);
}

int watch_curve(struct vm *vm, struct curve *curve)
{
    struct watch *watch = &vm->watch;
    bool can_say = false;

    *curve = (struct curve){0};
    lock_acquire(&watch->lock);
    if (watch->forecast) {
        tell_counts(vm);
        can_say = forecast_curve(watch->forecast, curve);
    }
    lock_release(&watch->lock);
    return can_say ? 0 : watch->wants_forecast ? -EAGAIN : -ENOTSUP;
}

/* ---- Starting and ending ---- */

static struct scale scale_of(const struct vm *vm)
{
    uint64_t budget = vm->budget;

    return (struct scale){budget, vm_frames_for(vm, budget)};
}

static void discard(struct vm *vm, struct forecast *forecast)
{
    if (forecast)
        vm_free(vm, forecast, forecast_size(forecast_scale(forecast)));
}

/* `memory` has forecast_size(), or is NULL for no forecast. */
static void replace_forecast(struct vm *vm, void *memory, struct scale scale)
{
    struct watch *watch = &vm->watch;
    struct forecast *fresh = memory ? forecast_init(memory, scale) : NULL;
    struct forecast *old = watch->forecast;

    if (fresh)
        forecast_fit(fresh, overhead_of(vm));
    lock_acquire(&watch->lock);
    watch->forecast = fresh;
    watch->budget = scale.budget;
    watch->hits = watch->misses = 0;
    set_gate(watch);
    lock_release(&watch->lock);
    discard(vm, old);
}

static bool is_near(struct scale made_for, struct scale now)
{
    return max_u64(made_for.budget, now.budget) - min_u64(made_for.budget, now.budget) <=
               now.budget / DRIFT &&
           forecast_size(made_for) <= max_u64(now.budget / 100, forecast_size(now));
}

/* The old one goes first, so that its memory can pay for the new. If it cannot, a later round tries again. */
static void follow_budget(struct vm *vm)
{
    struct watch *watch = &vm->watch;

    if (!watch->wants_forecast || (watch->forecast && watch->budget == vm->budget))
        return;

    struct scale scale = scale_of(vm);
    if (watch->forecast && !is_near(forecast_scale(watch->forecast), scale))
        replace_forecast(vm, NULL, scale);
    watch->budget = scale.budget;
    if (!watch->forecast)
        replace_forecast(vm, vm_allocate(vm, forecast_size(scale)), scale);
}

static void set_traces(struct watch *watch, bool traces)
{
    lock_acquire(&watch->lock);
    watch->traces = traces;
    set_gate(watch);
    lock_release(&watch->lock);
}

static void end_trace(struct vm *vm)
{
    set_traces(&vm->watch, false);

    struct recorder *recorder = trace_end(&vm->watch.trace);
    if (recorder)
        vm_free(vm, recorder, recorder_size_of(recorder));
}

static bool is_same_file(const char *path, const char *other)
{
    struct os_file_status first;
    struct os_file_status second;

    return os_stat_path(path, true, &first) == 0 && os_stat_path(other, true, &second) == 0 &&
           first.device == second.device && first.inode == second.inode;
}

static int change_trace(struct vm *vm, const char *path, watch_allocator *allocate)
{
    size_t size = recorder_size(vm->budget);
    int error = 0;
    struct recorder *recorder = path[0] ? allocate(vm, size, &error) : NULL;

    if (recorder && vm->watch.traces && is_same_file(path, vm->settings.trace_file))
        end_trace(vm); /* its writer would go on at its old offset */
    if (recorder)
        error = recorder_open(recorder, size, &vm->watch.trace, path, vm->frames.shift);
    if (error && recorder)
        vm_free(vm, recorder, size);
    if (error)
        return error;
    end_trace(vm);
    if (recorder)
        trace_begin(&vm->watch.trace, recorder);
    set_traces(&vm->watch, recorder != NULL);
    return 0;
}

static int configure(struct vm *vm, const struct settings *settings, watch_allocator *allocate)
{
    struct watch *watch = &vm->watch;
    struct scale scale = scale_of(vm);
    int error = 0;
    void *memory =
        settings->forecast && !watch->wants_forecast ? allocate(vm, forecast_size(scale), &error) : NULL;

    if (!error && strcmp(settings->trace_file, watch->traces ? vm->settings.trace_file : "") != 0)
        error = change_trace(vm, settings->trace_file, allocate);
    if (error && memory)
        vm_free(vm, memory, forecast_size(scale));
    if (error)
        return error;
    watch->read_ahead = (uint32_t)min_u64(pages_in(vm, settings->read_ahead), UINT32_MAX);
    if (memory || !settings->forecast)
        replace_forecast(vm, memory, scale);
    watch->wants_forecast = settings->forecast;
    return 0;
}

int watch_configure(struct vm *vm, const struct settings *settings, watch_allocator *allocate)
{
    os_mutex_lock(&vm->watch.changing);
    int error = configure(vm, settings, allocate);
    os_mutex_unlock(&vm->watch.changing);
    return error;
}

/* Whoever has the mutex may be waiting for the daemon, and calls that afterwards. */
void watch_resize(struct vm *vm)
{
    if (!os_mutex_try(&vm->watch.changing))
        return;
    if (!vm->watch.traces && vm->watch.trace.recorder) /* a parent's */
        end_trace(vm);
    follow_budget(vm);
    os_mutex_unlock(&vm->watch.changing);
}

uint64_t watch_tidy(struct vm *vm)
{
    watch_resize(vm);
    return NEVER;
}

void watch_stop(struct vm *vm)
{
    end_trace(vm);
    replace_forecast(vm, NULL, scale_of(vm));
}

/* Another thread may have been in the middle of either. Nothing can be freed until the frames are salvaged.
 */
void watch_forget_parent(struct vm *vm)
{
    struct watch *watch = &vm->watch;

    watch->lock = (struct lock){.rank = RANK_WATCH};
    watch->changing = (struct os_mutex){0};
    trace_forget_parent(&watch->trace);
    if (watch->forecast) {
        struct scale scale = forecast_scale(watch->forecast);

        forecast_init(memset(watch->forecast, 0, forecast_size(scale)), scale);
        forecast_fit(watch->forecast, overhead_of(vm));
    }
    set_traces(watch, false);
}
