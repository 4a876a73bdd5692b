#include "reclaim/resize.h"

#include "base/error.h"
#include "frame/ledger.h"
#include "frame/release.h"
#include "frame/retire.h"
#include "object/huge.h"
#include "object/pins.h"
#include "object/relocate.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "object/window.h"
#include "reclaim/margin.h"
#include "reclaim/reclaim.h"

#include <errno.h>
#include <inttypes.h>

/* Pages that are evicted between two cuts. */
#define EVICTIONS_MOST 512

/* Stragglers in transfers are tried again this often, while that gets somewhere. The rest stay, and are paid
 * for. */
#define PASSES_MOST 32
#define FRUITLESS_MOST 4
#define PASS_PAUSE MILLISECOND

/* While frames are in demand, the daemon looks this often for stragglers that have lost their pins. */
#define TIDY_INTERVAL (100 * MILLISECOND)

uint32_t resize_least(struct vm *vm)
{
    uint64_t pinned = pinned_pages(vm);

    return (uint32_t)min_u64(pinned ? pinned + pinned / 3 + vm_bookkeeping(vm) : 0, vm->frames.count);
}

int resize_check(struct vm *vm, uint32_t count)
{
    uint64_t pinned = pinned_pages(vm);
    uint64_t homeless = vm->settings.compress
                            ? 0
                            : less_or_zero(vm->anonymous.pages, vm->swap.assigned + (uint64_t)swap_room(vm));

    if (pinned > pinnable(count))
        return error_cause(-EBUSY, "%" PRIu64 " pages are pinned, and it would allow %u; unpin some", pinned,
                           pinnable(count));
    if (homeless > count)
        return error_cause(-EBUSY,
                           "%" PRIu64
                           " anonymous pages have no swap to go to, and it would hold %u; raise swap_limit",
                           homeless, count);
    return 0;
}

/* ---- Taking frames out of service ---- */

struct cutting {
    struct operation operation;
    struct object asker; /* stands for anonymous memory that takes the frames */
    uint32_t count;
};

static void promise(struct vm *vm, uint32_t change)
{
    vm->anonymous.promised += change;
}

/* Frames that leave are tied down as dirty pages are, so they too are promised first. */
static uint32_t cut_some(struct vm *vm, struct tying tying)
{
    promise(vm, tying.own_promise = tying.wanted);

    uint32_t room = (uint32_t)min_u64(margin_room(&tying), tying.wanted);
    uint32_t cut = frames_cut(&vm->frames, room, vm_kept_frames(vm));

    promise(vm, -tying.own_promise);
    event_signal(&vm->written);
    event_signal(&vm->frames.freed);
    vm_apply_settings(vm);
    return cut;
}

static int cut_step(struct operation *operation)
{
    struct cutting *cutting = container_of(operation, struct cutting, operation);
    struct vm *vm = cutting->asker.vm;
    uint32_t lacking = vm->frames.count - cutting->count;
    uint32_t most =
        (uint32_t)max_u64(less_or_zero(frames_available(&vm->frames), vm->limits.claim), EVICTIONS_MOST);
    struct tying tying = {&cutting->asker, TIE_CUT, (uint32_t)min_u64(lacking, most), 0};

    if (!lacking)
        return STEP_DONE;
    tying.wanted = (uint32_t)min_u64(margin_room(&tying), tying.wanted);
    if (!tying.wanted) {
        tying.wanted = 1;
        return margin_await(operation, &tying);
    }
    reclaim_now(vm, tying.wanted + vm->limits.claim, &outsider);
    if (frames_free(&vm->frames) <= vm_kept_frames(vm))
        return reclaim_await(operation, vm, vm->limits.claim, &outsider);
    if (!cut_some(vm, tying))
        return STEP_PAUSE;
    operation->stalls = 0; /* a write that failed before this says nothing of the next */
    return step_again_unless(pins_fit(vm));
}

static int cut_to(struct vm *vm, uint32_t count)
{
    struct cutting cutting = {.asker = {.vm = vm, .is_anonymous = true}, .count = count};

    operation_init(&cutting.operation, cut_step);
    return operation_run(&cutting.operation);
}

/* ---- Emptying the stragglers ---- */

static enum relocation relocate_page(struct vm *vm, uint32_t id, enum frame_use use)
{
    uint32_t to = NO_FRAME;

    if (page_is_pinned(vm, id))
        return RELOCATION_PINNED;
    if (page_life(vm, id) % 2 == 0)
        return RELOCATION_BUSY;
    reclaim_now(vm, vm->limits.claim, &outsider);
    if (!(use == FRAME_LENT ? frames_lend : frames_take)(&vm->frames, &to, 1, vm->frames.reserve))
        return RELOCATION_BUSY;
    return page_relocate(vm, id, to);
}

/* Returns how many of those that are left are pinned. */
static uint32_t relocate_all(struct vm *vm)
{
    enum frame_use use = FRAME_FRESH;
    uint32_t pinned = 0;
    bool has_nodes = false;

    for (uint32_t id = 0; (id = straggler_next(&vm->frames, id, &use)) != NO_FRAME; id++) {
        if (use == FRAME_POOL || use == FRAME_LENT)
            pinned += relocate_page(vm, id, use) == RELOCATION_PINNED;
        else if (use == FRAME_COLLATERAL)
            ledger_relocate(&vm->frames, id);
        else if (use == FRAME_PACKED)
            packer_relocate(vm, id);
        has_nodes |= use == FRAME_NODES;
    }
    if (has_nodes) {
        reclaim_now(vm, vm->limits.claim, &outsider);
        nodes_relocate(vm);
    }
    return pinned;
}

static void relocate_in_passes(struct vm *vm)
{
    for (int pass = 0, fruitless = 0; pass < PASSES_MOST && fruitless < FRUITLESS_MOST; pass++) {
        uint32_t before = vm->frames.stragglers;

        if (!before)
            return;
        stashes_drain(vm, true);
        frames_unstock(&vm->frames);
        if (relocate_all(vm) >= vm->frames.stragglers)
            return;
        if (vm->frames.stragglers == before) {
            os_sleep(PASS_PAUSE << fruitless);
            fruitless++;
        }
    }
}

/* ---- Settling up ---- */

/* Gives the bytes that are still to be charged. */
static uint64_t trim(struct vm *vm)
{
    vm->stragglers_trimmed = vm->frames.stragglers;

    uint64_t kept = frames_trim(&vm->frames);
    if (kept < vm->straggler_charge) {
        ledger_refund(&vm->frames, vm->straggler_charge - kept);
        vm->straggler_charge = kept;
    }
    return kept - vm->straggler_charge;
}

static void trim_and_charge(struct vm *vm)
{
    uint64_t owed = trim(vm);

    if (owed && ledger_charge(&vm->frames, owed))
        vm->straggler_charge += owed;
}

void resize_tidy(struct vm *vm, uint64_t *next_time)
{
    uint64_t now = vm->stragglers_trimmed ? os_now() : 0;

    if (!now || now < *next_time || !os_mutex_try(&vm->budget_mutex))
        return;
    *next_time = now + TIDY_INTERVAL;
    relocate_all(vm);
    if (vm->frames.stragglers != vm->stragglers_trimmed)
        trim_and_charge(vm);
    os_mutex_unlock(&vm->budget_mutex);
}

static int settle(struct vm *vm)
{
    vm_fit_tables(vm, vm->frames.count);
    relocate_in_passes(vm);

    uint64_t owed = trim(vm);
    if (owed && (vm->straggler_charge + owed > (uint64_t)vm->frames.count << vm->frames.shift >> 1 ||
                 reclaim_charge(vm, owed)))
        return pins_are_scattered();
    vm->straggler_charge += owed;
    return pins_fit(vm);
}

int resize_grow(struct vm *vm, uint32_t count)
{
    int error = frames_grow(&vm->frames, count);

    if (error)
        return error;
    vm_fit_tables(vm, count);
    vm_apply_settings(vm);
    trim_and_charge(vm);
    if (vm->window_ops)
        windows_offer_spares(vm);
    event_signal(&vm->written);
    event_signal(&vm->frames.freed);
    return 0;
}

/* Each stage halves the cache at most. That packs the index nodes, which could not all stay in a far smaller
 * one.
 */
int resize_shrink(struct vm *vm, uint32_t count)
{
    int error = 0;

    frames_release_spares(&vm->frames);
    while (!error && vm->frames.count > count) {
        uint32_t before = vm->frames.count;

        windows_free_idle(vm);
        error = cut_to(vm, (uint32_t)max_u64(count, before / 2));

        int unsettled = settle(vm);
        if (unsettled)
            resize_grow(vm, before);
        error = error ? error : unsettled;
    }
    return error;
}
