#include "reclaim/unused.h"

#include "frame/release.h"
#include "object/stash.h"

/* A shorter time would keep the daemon busy. */
#define INTERVAL_LEAST (5 * MILLISECOND)

/* True at the look at which nothing has drawn on it for the whole time. */
static bool has_lapsed(struct drawing *drawing, uint64_t draws)
{
    if (draws != drawing->draws)
        *drawing = (struct drawing){draws, RELEASE_LOOKS};
    return drawing->patience && --drawing->patience == 0;
}

/* True if a later look may have more to give back. */
static bool look(struct unused *unused, struct vm *vm)
{
    struct frames *frames = &vm->frames;
    uint64_t zero_fills = vm_counted(vm, COUNTER(zero_fills));

    stashes_drain(vm, true);
    if (has_lapsed(&unused->stock, zero_fills))
        frames_unstock(frames);
    if (has_lapsed(&unused->spares, zero_fills + vm_counted(vm, COUNTER(evictions))))
        frames_release_spares(frames);
    if (frames->spares.kept && !unused->spares.patience)
        unused->spares.patience = RELEASE_LOOKS - 1;

    bool has_more = frames_release(frames, vm_kept_frames(vm) + vm->limits.claim);
    if (!has_more && !vm_counted(vm, COUNTER(objects)))
        layout_drop_guesses(&frames->layout, 0, frames->reach);
    return has_more || unused->stock.patience || unused->spares.patience;
}

uint64_t unused_release(struct unused *unused, struct vm *vm)
{
    uint64_t after = vm->limits.release_after;
    uint64_t interval = max_u64(after / (RELEASE_LOOKS - 1), INTERVAL_LEAST);
    uint64_t now = os_now();

    if (after == SETTING_UNSET)
        return NEVER;
    if (vm->is_releasing && now < unused->last_look + interval)
        return unused->last_look + interval;
    unused->last_look = now;
    if (!os_mutex_try(&vm->budget_mutex)) {
        vm->is_releasing = true;
        return now + interval;
    }
    /* Whoever frees a frame that this look misses then calls again. */
    vm->is_releasing = false;
    vm->is_releasing = look(unused, vm);
    os_mutex_unlock(&vm->budget_mutex);
    return vm->is_releasing ? now + interval : NEVER;
}
