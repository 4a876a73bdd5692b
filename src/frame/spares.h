/*
 * Spares: huge pages that have left a window and wait, in slots of their own, to be moved into the next.
 * That saves the kernel's work of freeing, allocating and zeroing them. Bare frames pay for them, so they
 * count as free memory, and one is dropped whenever those frames are needed.
 *
 * A slot's state changes by compare-and-swap. Calls that change `kept` need the frames' lock.
 */
#ifndef QUIRE_FRAME_SPARES_H
#define QUIRE_FRAME_SPARES_H

#include "os/compiler.h"

#include <stdbool.h>

#define SPARES_MOST 1024
#define SPARE_FRAMES_MOST 512 /* there are no spares where a huge page is more frames than this */
#define NO_SPARE UINT32_MAX

enum spare_state {
    SPARE_VACANT,
    SPARE_TAKEN, /* a fill's, and paid for by its frames */
    SPARE_USED,  /* old bytes */
    SPARE_QUEUED,
    SPARE_QUEUED_VACANT, /* the idle thread is to fault it in */
    SPARE_ZEROING,
    SPARE_ABANDONED, /* dropped while the idle thread had it */
    SPARE_ZEROED,
    SPARE_DROPPED, /* to be freed once the lock is released */
};

struct spares {
    char *base;              /* (C) */
    _Atomic uint32_t slots;  /* (R) 0 until there is a window that can use them */
    _Atomic uint32_t kept;   /* (R) those that bare frames pay for */
    _Atomic uint32_t credit; /* (R) zero fills that no spare has been queued for yet */
    _Atomic uint8_t states[SPARES_MOST];
};

char *spare_data(const struct spares *spares, uint32_t slot);

/* The first slot in a state, or NO_SPARE. */
uint32_t spares_find(const struct spares *spares, enum spare_state state);
uint32_t spares_count(const struct spares *spares, enum spare_state state);

/* Takes a vacant slot, or gives NO_SPARE. */
uint32_t spares_take_vacant(struct spares *spares);

/* Counts a taken slot as having a spare. */
void spares_add(struct spares *spares, uint32_t slot, enum spare_state state);

/* Has the idle thread zero a used spare. False if there is none. */
bool spares_queue_used(struct spares *spares);

/* A slot with a huge page in it, or NO_SPARE. `*is_zeroed` says on entry whether zeros are wanted. */
uint32_t spares_take(struct spares *spares, bool *is_zeroed);

/* Frees a taken slot, and what is left in it. No lock may be held. */
void spares_release(struct spares *spares, uint32_t slot);

/* Frees one of those kept, without waiting for the idle thread. */
void spares_drop(struct spares *spares);

/* The idle thread's progress through one spare. */
struct spare_work {
    uint32_t slot; /* or NO_SPARE */
    size_t done;
    bool is_vacant; /* a touch is enough, since the kernel zeroes it */
};

/* Whether there is a spare to work on. It takes the next queued one if need be. */
bool spare_work_find(struct spares *spares, struct spare_work *work);

/* Notes that `size` more bytes are zeros. */
void spare_work_advance(struct spares *spares, struct spare_work *work, size_t size);

#endif
