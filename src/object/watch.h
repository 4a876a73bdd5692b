/* Watches a cache's traffic, for the forecast and the trace. */
#ifndef QUIRE_OBJECT_WATCH_H
#define QUIRE_OBJECT_WATCH_H

#include "base/lock.h"
#include "base/settings.h"

struct vm;

struct watch {
    struct lock lock;
};

/* Takes on the settings that the cache is about to get. A failure changes nothing. */
int watch_configure(struct vm *vm, const struct settings *settings);

/* The budget has changed. */
void watch_resize(struct vm *vm);

/* The daemon's part. Returns when it is next due. */
uint64_t watch_tidy(struct vm *vm);

void watch_stop(struct vm *vm);

/* In a forked child. */
void watch_forget_parent(struct vm *vm);

#endif
