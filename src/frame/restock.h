/* How many frames and spares are zeroed ahead of need, which follows demand. Every call needs the cache's
 * lock. */
#ifndef QUIRE_FRAME_RESTOCK_H
#define QUIRE_FRAME_RESTOCK_H

#include "frame/frames.h"

/* A pool frame for a zero fill, and whether it came zeroed from the stock. */
uint32_t frame_take_for_zeros(struct frames *frames, bool *zeroed);

/* A slot for one more spare, if the bare frames can pay for it; otherwise NO_SPARE. */
uint32_t frames_spare_vacancy(const struct frames *frames);

/* As spares_take(), and notes the demand for zeros. */
uint32_t frames_take_spare(struct frames *frames, bool *is_zeroed);

/* Queues a spare for the idle thread, if recent zero fills call for one. True if it did. */
bool frames_stock_spares(struct frames *frames);

/* Moves up to `most` free frames to the idle thread's queue, as far as recent zero fills call for. */
uint32_t frames_stock_up(struct frames *frames, uint32_t most);

/* Whether those two have enough to do to be worth a wake-up. */
bool frames_stock_is_low(const struct frames *frames);

#endif
