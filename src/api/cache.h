/* A cache, put together from the layers below, and what every public call does first and last. */
#ifndef QUIRE_API_CACHE_H
#define QUIRE_API_CACHE_H

#include "access/handle.h"
#include "access/streams.h"
#include "api/budget.h"
#include "api/stats.h"
#include "base/error.h"
#include "os/fence.h"
#include "reclaim/daemon.h"

#include <errno.h>

struct quire_cache {
    struct vm vm;
    uint32_t generation;   /* (C) os_generation at its creation */
    void *allocation;      /* (C) */
    struct os_fence fence; /* round the arena, which pins point into */
    struct daemon daemon;
    struct streams streams;
    _Atomic uint32_t handles; /* open, or on their way in or out */
    _Atomic uint32_t queues;
    _Atomic uint32_t handles_made, handles_attached;
    _Atomic uint64_t columns_taken;

    /* Orders opens, last closes, first mappings and changes of settings. It may be held across a wait, and
     * comes after the budget's mutex. */
    struct os_mutex open_mutex;
    void *files; /* a tsearch() tree of holders */
    struct stats stats;
    struct follower follower;

    /* api/fork.c's. */
    struct link fork_link, barred;
    bool is_forking;
};

/* One public call that may wait. */
struct call {
    const char *what; /* "read", as in "cannot read" */
    const char *name; /* of the object, once it is known */
    bool has_range;
    uint64_t offset, length;
    bool is_entered;
    int cancel_state;
};

enum access { ACCESS_ANY, ACCESS_READ, ACCESS_WRITE };

/* Refuses a NULL cache, one that was inherited over a fork, and a call from one of its callbacks. */
int call_enter(struct call *call, const quire_cache *cache);

/* The same for a handle, whose mode must also allow `access`. */
int call_enter_handle(struct call *call, const struct handle *handle, enum access access);

/* Only the checks of the handle, for a call that has been entered. */
int call_use_handle(struct call *call, const struct handle *handle, enum access access);

/* Notes the call's range and stores its end, or refuses it. */
int call_range(struct call *call, const struct handle *handle, uint64_t offset, uint64_t length,
               uint64_t *end);

/* Sets the thread's message for a failed call. */
int call_report(const struct call *call, int error);

/* Ends the call, reports a negative result, and returns the result. */
int64_t call_leave(const struct call *call, int64_t result);

/*
 * Any argument may lie in a mapping. Touching it under a lock could deadlock, and a system call might refuse
 * it, so a call works on copies. This one stores what fits of a string, and says whether that was all.
 */
bool copy_text(char *copy, size_t size, const char *given);

/* -EINVAL, for an argument that is NULL. */
static inline int null_argument(const char *name)
{
    error_cause(-EINVAL, "%s is NULL", name);
    return -EINVAL;
}

static inline quire_cache *cache_of(struct vm *vm)
{
    return container_of(vm, quire_cache, vm);
}

#endif
