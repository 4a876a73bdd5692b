/* Where this process stands, and how it tells the user. */
#ifndef QUIRE_RUN_PROCESS_H
#define QUIRE_RUN_PROCESS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "run/ledger.h"

enum stage {
    STAGE_ASIDE,   /* not under `quire run`, not yet set up, or unfit: every call passes through */
    STAGE_SMALL,   /* signals and descriptors are looked after, but nothing is paged yet */
    STAGE_PAGING,  /* for good */
    STAGE_UNPAGED, /* as STAGE_SMALL, for good */
};

struct code {
    uintptr_t start, size;
};

extern _Atomic(enum stage) stage;
extern bool process_is_unfit; /* it will stay at STAGE_ASIDE */
extern struct code libc_code, loader_code;

static inline bool is_paging(void)
{
    return stage == STAGE_PAGING;
}

/* False in a child of vfork(), whose memory is its parent's. */
bool process_owns_memory(void);
void process_note_fork(void);

/* The tree's ledger, or NULL if its descriptor was lost on the way to this process. */
struct ledger *process_ledger(void);

/* Whether code at this address is the C library's, or the loader's. */
static inline bool is_libc_code(const void *address)
{
    return (uintptr_t)address - libc_code.start < libc_code.size;
}

static inline bool is_loader_code(const void *address)
{
    return (uintptr_t)address - loader_code.start < loader_code.size;
}

/* Writes one line to standard error. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Says that something runs unpaged, once in the tree for each reason. `detail` may be NULL. */
void say_unpaged(enum unpaged reason, const char *detail);
void say_unpaged_of(const char *program, enum unpaged reason, const char *detail);

#endif
