/* Charges memory outside the arena to the budget, by lending frames for it. */
#ifndef QUIRE_FRAME_LEDGER_H
#define QUIRE_FRAME_LEDGER_H

#include "frame/frames.h"

/* Bytes that are set aside at creation, so that a few handles cost no frame and split no huge page. */
#define LEDGER_ALLOWANCE (UINT64_C(32) << 10)

/* The free frames that a charge would take. */
uint32_t ledger_cost(const struct frames *frames, uint64_t bytes);

/* False if too few frames are available; nothing is charged then. No lock may be held. */
bool ledger_charge(struct frames *frames, uint64_t bytes);
void ledger_refund(struct frames *frames, uint64_t bytes);

/* Has another frame take the place of one that is FRAME_COLLATERAL, if that still is. */
void ledger_relocate(struct frames *frames, uint32_t id);

/* What a heap block of `size` bytes really takes. */
static inline uint64_t ledger_heap_size(size_t size)
{
    return round_up(size + sizeof(size_t), 2 * sizeof(size_t));
}

#endif
