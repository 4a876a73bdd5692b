/*
 * Records accesses as a fio iolog. Callers put lines into one half of a buffer while a thread writes the
 * other. When that falls behind, a caller that may wait does, and the others' accesses are counted as lost.
 */
#ifndef QUIRE_OBJECT_WATCH_TRACE_H
#define QUIRE_OBJECT_WATCH_TRACE_H

#include "base/event.h"

/* A run of pages that were read, or written. */
struct transit {
    uint32_t owner;
    bool is_write;
    uint64_t first, pages;
};

struct trace_status {
    uint64_t recorded, lost; /* pages */
    int error;               /* that ended it */
};

/* One file's buffer and thread. */
struct recorder;

/* All zeros is no trace. It outlasts its recorders, so that one may end while callers wait. */
struct trace {
    _Alignas(CACHE_LINE) struct lock lock; /* a leaf */
    struct recorder *recorder;             /* (L) or NULL */
    struct event call;                     /* for the writers */
    struct event room;
};

size_t recorder_size(uint64_t budget);
size_t recorder_size_of(const struct recorder *recorder);

/* Empties the file and starts the thread. `recorder` is `size` zeroed bytes. It notes an error's cause. */
int recorder_open(struct recorder *recorder, size_t size, struct trace *trace, const char *path,
                  unsigned page_shift);

/* The trace has no other recorder. */
void trace_begin(struct trace *trace, struct recorder *recorder);

/* Writes what is left and closes the file. Gives the recorder, if there was one, to be freed. */
struct recorder *trace_end(struct trace *trace);

/* Under any lock but a leaf. It waits only if the thread has no lock and is not in a hurry. */
void trace_add(struct trace *trace, const struct transit *transit, const char *name);

struct trace_status trace_status(struct trace *trace);

/* In a forked child, which leaves the file to its parent. trace_end() is still due. */
void trace_forget_parent(struct trace *trace);

/* These bracket a call that has promised not to wait for a device. */
static ALWAYS_INLINE void trace_hurry(bool hurries)
{
    os_local.hurries += hurries;
}

static ALWAYS_INLINE void trace_end_hurry(bool hurried)
{
    os_local.hurries -= hurried;
}

#endif
