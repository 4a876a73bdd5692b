/* The life of a subject, and comparisons with its model. The caller holds the claims that each call needs. */
#ifndef QUIRE_SOAK_SUBJECT_H
#define QUIRE_SOAK_SUBJECT_H

#include "soak/round.h"

/* Makes the round's subjects, with random contents. */
void subjects_create(struct worker *worker);

/* Compares all of the subject, then all of its store after the close, with the model. */
void subject_destroy(struct worker *worker, struct subject *subject);

/* These two try until no injected failure is in the way. */
quire_object *subject_open(struct worker *worker, struct subject *subject, int access);
void subject_close(struct subject *subject, quire_object *handle);

/* Maps a handle, and returns the address of the subject's origin, or NULL if that is not possible now. */
uint8_t *subject_map(struct subject *subject, quire_object *handle, unsigned flags);

/* Ends the standing handle's mapping, if it has one. */
void subject_unmap(struct subject *subject);

/* Reads all of a range into the worker's buffer, trying until no injected failure is in the way. */
void subject_read(struct worker *worker, struct subject *subject, quire_object *handle, size_t length,
                  uint64_t offset);

void subject_compare(struct worker *worker, struct subject *subject, const char *source, const uint8_t *bytes,
                     size_t length, uint64_t offset);
void subject_compare_store(struct worker *worker, struct subject *subject, uint64_t length, uint64_t offset,
                           bool durable);

/* Requires the size and every byte of the store to be the model's. */
void subject_compare_whole_store(struct worker *worker, struct subject *subject);

/* Requires every promised byte to survive a power cut now. It needs no claim. False if none is promised. */
bool subject_cut_power(struct worker *worker, struct subject *subject);

/* Takes the parked pin away. Its span is zeroed if there was none. */
struct parked_pin subject_unpark(struct subject *subject);
void subject_unpin(struct subject *subject, struct quire_span *span);

/* Whether any pin may have been held since pins_ended had this value. */
bool subject_was_pinned(struct subject *subject, unsigned ended_before);

#endif
