/*
 * Which arguments of which system calls are pointers. The filter tests only those, since an unused register
 * may hold a stale address, and the library pins what they point to.
 */
#ifndef QUIRE_RUN_CALLS_H
#define QUIRE_RUN_CALLS_H

#include <stddef.h>
#include <stdint.h>

enum { CALL_ARGUMENTS = 6 };

enum use {
    USE_NONE,
    USE_STRING,
    USE_IN,
    USE_OUT,
    USE_SIZED_OUT, /* its length is the socklen_t that the next argument points to */
    USE_SPECIAL,   /* the call has code of its own */
};

/* A size may be too large, which only pins more. */
struct pointer {
    uint8_t use;
    uint8_t count; /* one more than the argument that multiplies `size`, or 0 */
    uint16_t size;
};

struct call_shape {
    int number;
    struct pointer pointers[CALL_ARGUMENTS];
};

/* The commonest come first. */
extern const struct call_shape call_shapes[];
extern const size_t call_shape_count;

/* NULL for a call that takes no pointer. */
const struct call_shape *call_shape_of(long number);

#endif
