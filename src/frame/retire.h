/*
 * Frames come into service and leave it as the budget moves. Those in service are the ids below `count`, so
 * that the rest need no memory, not even for their descriptors.
 *
 * A frame that is in use when `count` falls below it is a straggler, and a free frame is withheld in its
 * place. When the straggler is freed, that one is free again. The layers above move out what they can.
 *
 * One thread at a time makes these calls, with no lock held.
 */
#ifndef QUIRE_FRAME_RETIRE_H
#define QUIRE_FRAME_RETIRE_H

#include "frame/frames.h"

/* It fails only if the kernel refuses the address space, which a count that it has had before does not need.
 */
int frames_grow(struct frames *frames, uint32_t count);

/* Takes up to `most` frames out of service, and leaves `leave` free. Returns how many. frames_trim() follows.
 */
uint32_t frames_cut(struct frames *frames, uint32_t most, uint32_t leave);

/* The first straggler from `id` on, or NO_FRAME. It stores the use that it had a moment ago. */
uint32_t straggler_next(struct frames *frames, uint32_t id, enum frame_use *use);

/* Gives back the memory of all that is out of service. Returns the bytes that stragglers keep, beyond their
 * own.
 */
uint64_t frames_trim(struct frames *frames);

/* For frame_give(). */
void straggler_end(struct frames *frames, uint32_t id);

#endif
