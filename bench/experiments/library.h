/* The calls that `quire bench miss` times, in this build of Quire or in the one that --against names. */
#ifndef QUIRE_BENCH_LIBRARY_H
#define QUIRE_BENCH_LIBRARY_H

#include <quire.h>

#define LIBRARY_CALLS(CALL) \
    CALL(last_error)        \
    CALL(create) CALL(destroy) CALL(counter) CALL(open_pager) CALL(abandon) CALL(read) CALL(pin) CALL(unpin)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a member */
#define LIBRARY_MEMBER(name) __typeof__(quire_##name) *name;

struct library {
    LIBRARY_CALLS(LIBRARY_MEMBER)
};

extern const struct library this_library;

/* `handle` comes from dlopen(). */
struct library library_from(void *handle);

/* As bench_quire(), for a call into `library`. */
int64_t library_check(const struct library *library, int64_t result);

#endif
