/*
 * The points in the library's own code. Under -fno-inline-atomics, gcc turns every atomic operation into a
 * call of one of these functions, a plain use of an _Atomic variable included.
 */
#include "simulator/points.h"

#include "simulator/failure.h"
#include "simulator/scheduler.h"

#include <string.h>

#define SITE ((const char *)__builtin_return_address(0))

/* A switch can come on either side, so that the plain accesses next to an operation can be parted from it. */
#define BETWEEN_POINTS(statements) \
    sim_point(SITE);               \
    fiber_self->exchanged = NULL;  \
    statements;                    \
    sim_point(SITE - 4)

#define UPDATE(name, size, bits, result)                                                     \
    uint##bits##_t name##_##size(uint##bits##_t *place,                                      \
                                 uint##bits##_t value) __asm__("__atomic_" #name "_" #size); \
    uint##bits##_t name##_##size(uint##bits##_t *place, uint##bits##_t value)                \
    {                                                                                        \
        BETWEEN_POINTS(uint##bits##_t old = *place; *place = (uint##bits##_t)(result));      \
        return old;                                                                          \
    }

/* The memory orders come last in each call, and are left out: with one thread at a time, all are the
 * strongest. */
#define ATOMICS(size, bits)                                                                     \
    uint##bits##_t load_##size(const uint##bits##_t *place) __asm__("__atomic_load_" #size);    \
    uint##bits##_t load_##size(const uint##bits##_t *place)                                     \
    {                                                                                           \
        BETWEEN_POINTS(uint##bits##_t value = *place);                                          \
        return value;                                                                           \
    }                                                                                           \
    bool compare_##size(uint##bits##_t *place, uint##bits##_t *expected,                        \
                        uint##bits##_t value) __asm__("__atomic_compare_exchange_" #size);      \
    bool compare_##size(uint##bits##_t *place, uint##bits##_t *expected, uint##bits##_t value)  \
    {                                                                                           \
        BETWEEN_POINTS(bool is_equal = *place == *expected; *expected = *place;                 \
                       if (is_equal) *place = (uint##bits##_t)note_swap(place, *place, value)); \
        return is_equal;                                                                        \
    }                                                                                           \
    UPDATE(store, size, bits, value)                                                            \
    UPDATE(exchange, size, bits, note_exchange(place, old, value))                              \
    UPDATE(fetch_add, size, bits, old + value)                                                  \
    UPDATE(fetch_sub, size, bits, old - value)                                                  \
    UPDATE(fetch_and, size, bits, old &value)                                                   \
    UPDATE(fetch_or, size, bits, old | value)                                                   \
    UPDATE(fetch_xor, size, bits, old ^ value)

static uint64_t note_swap(const void *place, uint64_t old, uint64_t value)
{
    if (old == 0)
        failure_note_taker(place);
    return value;
}

static uint64_t note_exchange(const void *place, uint64_t old, uint64_t value)
{
    fiber_self->exchanged = place;
    fiber_self->exchanged_for = (uint32_t)value;
    return note_swap(place, old, value);
}

ATOMICS(1, 8)
ATOMICS(2, 16)
ATOMICS(4, 32)
ATOMICS(8, 64)

void *sim_move(void *to, const void *from, size_t length)
{
    size_t cut = sim_below(length + 1);
    /* Either end may go first, unless the ranges overlap. */
    bool tail_first = (uintptr_t)to - (uintptr_t)from < length ||
                      ((uintptr_t)from - (uintptr_t)to >= length && sim_one_in(2));

    for (int half = 0; half < 2; half++) {
        if (half == tail_first)
            memmove(to, from, cut);
        else
            memmove((char *)to + cut, (const char *)from + cut, length - cut);
        if (half == 0)
            sim_point(SITE);
    }
    return to;
}

void *sim_set(void *to, int byte, size_t length)
{
    size_t cut = sim_below(length + 1);

    memset(to, byte, cut);
    sim_point(SITE);
    memset((char *)to + cut, byte, length - cut);
    return to;
}
