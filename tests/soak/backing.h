/* What lies behind a subject, as seen without the cache: a file, or the memory behind a pager. */
#ifndef QUIRE_SOAK_BACKING_H
#define QUIRE_SOAK_BACKING_H

#include "soak/round.h"

/* An empty store. */
struct backing *backing_create(const struct subject *subject);
void backing_destroy(struct backing *store);

/* Opens a handle on the store. Files are opened by descriptor or by path. */
int backing_open(struct backing *store, int access, bool by_descriptor,
                 const struct quire_object_options *options, quire_object **out);

uint64_t backing_size(struct backing *store);

/* Reads what is there, zeros past the end. With `durable`, only what a power cut would leave. */
void backing_peek(struct backing *store, uint8_t *buffer, size_t length, uint64_t offset, bool durable);

/* Writes behind the cache's back, and grows the store where needed. */
void backing_poke(struct backing *store, const uint8_t *buffer, size_t length, uint64_t offset);

#endif
