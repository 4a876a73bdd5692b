/* How many frames and spares are zeroed ahead of need, which follows demand. */
#ifndef QUIRE_FRAME_RESTOCK_H
#define QUIRE_FRAME_RESTOCK_H

#include "frame/frames.h"

/* As frames_take(), for zero fills: it takes only frames that are zeroed, and notes the demand for `count`.
 */
uint32_t frames_take_zeroed(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave);

/*
 * As frames_give(), and keeps the spares in some taken slots as far as the bare frames can then pay for them.
 * It frees the rest. No lock may be held.
 */
void frames_give_for_spares(struct frames *frames, const uint32_t *ids, uint32_t count, const uint32_t *slots,
                            uint32_t slot_count, enum spare_state state);

/* As spares_take(), and notes the demand for zeros. */
uint32_t frames_take_spare(struct frames *frames, bool *is_zeroed);

/* Queues a spare for the idle thread, if recent zero fills call for one. True if it did. No lock may be held.
 */
bool frames_stock_spares(struct frames *frames);

/* Moves up to `most` free frames to the idle thread's queue, as far as recent zero fills call for. */
uint32_t frames_stock_up(struct frames *frames, uint32_t most);

/* Whether those two have enough to do to be worth a wake-up. */
bool frames_stock_is_low(const struct frames *frames);

#endif
