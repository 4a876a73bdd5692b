/*
 * Work areas that threads borrow for a moment. They are all made and charged when the cache is, so neither
 * compressing nor reading ever needs memory. No lock may be held.
 */
#ifndef QUIRE_OBJECT_PACKER_DESKS_H
#define QUIRE_OBJECT_PACKER_DESKS_H

#include "base/event.h"

#define DESKS_MOST 16

struct vm;

struct desks {
    char *first;            /* (C) each is aligned as was asked */
    size_t size;            /* (C) of one */
    uint32_t count;         /* (C) */
    _Atomic uint32_t taken; /* (A) a bit for each */
    struct event returned;
    void *memory;
    size_t memory_size;
};

/* False if the heap or the budget has no room. */
bool desks_open(struct desks *desks, struct vm *vm, uint32_t count, size_t size, size_t alignment);
void desks_close(struct desks *desks, struct vm *vm);

/* Waits if all are taken. Their holders wait only for a device, or for a desk of another set. */
char *desk_take(struct desks *desks);
void desk_give(struct desks *desks, const char *desk);

#endif
