/*
 * Free memory goes back to the kernel once it has lain unused. Freeing a frame renews its plot's patience,
 * and each look wears that down. One thread at a time looks, and none may be changing the count of frames.
 */
#ifndef QUIRE_FRAME_RELEASE_H
#define QUIRE_FRAME_RELEASE_H

#include "frame/frames.h"

/* The first look may come at once, so it is two intervals between looks that memory lies unused for. */
#define RELEASE_LOOKS 3

/* True if a later look may have more to give back. It always leaves `leave` frames to be had. */
bool frames_release(struct frames *frames, uint32_t leave);

/* Frees every spare. */
void frames_release_spares(struct frames *frames);

#endif
