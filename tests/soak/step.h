/* One step: a random range of a subject, the claim on it, and a handle. Then the operations themselves. */
#ifndef QUIRE_SOAK_STEP_H
#define QUIRE_SOAK_STEP_H

#include "soak/round.h"

struct step {
    struct worker *worker;
    struct subject *subject;
    uint64_t offset; /* from the subject's origin */
    size_t length;   /* at least 1, and within the capacity */
    struct claim claim;
    quire_object *handle;
};

enum step_flag {
    STEP_CHANGES = 1,    /* an exclusive claim and a writable handle */
    STEP_NO_WAIT = 2,    /* for a thread's second claim */
    STEP_SAME_BYTES = 4, /* with STEP_CHANGES: what is durable must stay so */
};

/* Chooses a subject and a range. */
struct step step_choose(struct worker *worker);

/* Claims [start, end) and gets a handle. Gives false only under STEP_NO_WAIT. */
bool step_begin_at(struct step *step, uint64_t start, uint64_t end, unsigned flags);

/* Claims the step's own range. */
bool step_begin(struct step *step, unsigned flags);

/* Claims what a change of size needs: everything from the step's offset or the end, whichever is first. */
void step_begin_resizing(struct step *step);

/* Gives up the handle and the claim. */
void step_end(struct step *step);

/* The step's offset as the library knows it. */
uint64_t step_position(const struct step *step);

/* How much of the step's range lies inside the object. */
size_t step_inside(const struct step *step);

/* Records a call's result, and judges it as succeeded() does. */
bool step_succeeded(struct step *step, int64_t result);

/* Ends the run unless `holds`. */
void step_require(const struct step *step, bool holds, const char *rule);

/* Fills the worker's buffer with new contents for the range. */
void step_invent(struct step *step);

/* Compares the start of the range with the worker's buffer. */
void step_compare(struct step *step, size_t length);

/* Judges the result of a read of the step's range into `bytes`, which may be NULL. */
void step_check_read(struct step *step, ssize_t got, const uint8_t *bytes);

/* op_copy.c: reads and writes */
void op_read(struct step *step);
void op_scan(struct step *step);
void op_batch(struct step *step);
void op_write(struct step *step);

/* op_queue.c */
void op_queue(struct step *step);

/* op_view.c: pins and mappings */
void op_look(struct step *step);
void op_store(struct step *step);
void op_copy_within(struct step *step);
void op_park(struct step *step);
void op_touch_past_end(struct step *step);
void op_remap(struct step *step);

/* op_shape.c: size, holes and advice */
void op_truncate(struct step *step);
void op_discard(struct step *step);
void op_allocate(struct step *step);
void op_seek(struct step *step);
void op_advise(struct step *step);
void op_tune(struct step *step);

/* op_sync.c: the cache and the store */
void op_sync(struct step *step);
void op_sync_all(struct step *step);
void op_refresh(struct step *step);
void op_outside_write(struct step *step);
void op_reopen(struct step *step);

#endif
