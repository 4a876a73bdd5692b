#include "frame/ledger.h"

static uint64_t frames_for(const struct frames *frames, uint64_t charged)
{
    return charged > LEDGER_ALLOWANCE
               ? round_up(charged - LEDGER_ALLOWANCE, frames->page_size) >> frames->shift
               : 0;
}

uint32_t ledger_cost(const struct frames *frames, uint64_t bytes)
{
    uint64_t needed = frames_for(frames, frames->charged + bytes);

    return (uint32_t)min_u64(needed - min_u64(needed, frames->collateral_count), UINT32_MAX);
}

/* Adds to the charges and to their collateral, and frees what is too much. Returns the frames still owed. */
static uint32_t settle(struct frames *frames, uint64_t change, const uint32_t *ids, uint32_t count)
{
    bool frees = false;

    lock_acquire(&frames->lock);
    uint64_t needed = frames_for(frames, atomic_fetch_add(&frames->charged, change) + change);
    for (uint32_t i = 0; i < count; i++) {
        frames->infos[ids[i]].use = FRAME_COLLATERAL;
        frame_list_append(frames, &frames->collateral, ids[i]);
    }
    for (; frames->collateral.count > needed; frees = true)
        frame_give(frames, frame_list_take(frames, &frames->collateral));
    store_relaxed(&frames->collateral_count, frames->collateral.count);
    uint64_t owed = needed - frames->collateral.count;
    frames_unlock(frames);
    if (frees)
        event_signal(&frames->freed);
    return (uint32_t)min_u64(owed, LEND_MOST);
}

bool ledger_charge(struct frames *frames, uint64_t bytes)
{
    uint32_t ids[LEND_MOST];

    if (ledger_cost(frames, bytes) > frames_available(frames))
        return false;
    for (uint32_t owed = settle(frames, bytes, NULL, 0); owed;) {
        uint32_t lent = frames_lend(frames, ids, owed, frames->reserve);

        if (!lent) {
            ledger_refund(frames, bytes);
            return false;
        }
        owed = settle(frames, 0, ids, lent);
    }
    return true;
}

void ledger_refund(struct frames *frames, uint64_t bytes)
{
    settle(frames, -bytes, NULL, 0);
}

void ledger_relocate(struct frames *frames, uint32_t id)
{
    uint32_t other = NO_FRAME;

    if (!frames_lend(frames, &other, 1, frames->reserve))
        return;
    lock_acquire(&frames->lock);
    if (frames->infos[id].use == FRAME_COLLATERAL) {
        frame_list_remove(frames, &frames->collateral, id);
        frames->infos[other].use = FRAME_COLLATERAL;
        frame_list_append(frames, &frames->collateral, other);
        other = id;
    }
    frame_give(frames, other);
    frames_unlock(frames);
    event_signal(&frames->freed);
}
