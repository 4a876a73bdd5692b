#include "frame/ledger.h"

static uint64_t frames_for(const struct frames *frames, uint64_t charged)
{
    return charged > LEDGER_ALLOWANCE
               ? round_up(charged - LEDGER_ALLOWANCE, frames->page_size) >> frames->shift
               : 0;
}

uint32_t ledger_cost(const struct frames *frames, uint64_t bytes)
{
    return (uint32_t)min_u64(frames_for(frames, frames->charged + bytes) - frames->collateral.count,
                             UINT32_MAX);
}

bool ledger_charge(struct frames *frames, uint64_t bytes)
{
    uint32_t cost = ledger_cost(frames, bytes);
    uint32_t id = NO_FRAME;

    if (cost > frames_available(frames))
        return false;
    frames->charged += bytes;
    while (cost-- && frames_lend(frames, &id, 1))
        frame_list_append(frames, &frames->collateral, id);
    return true;
}

void ledger_refund(struct frames *frames, uint64_t bytes)
{
    frames->charged -= bytes;
    while (frames->collateral.count > frames_for(frames, frames->charged))
        frame_give(frames, frame_list_take(frames, &frames->collateral));
}
