/* How a cache hears of page faults. All its mappings share this. */
#ifndef QUIRE_MAP_FAULTS_H
#define QUIRE_MAP_FAULTS_H

#include "map/suspects.h"
#include "map/trails.h"
#include "object/window.h"
#include "os/userfault.h"

#define FAULT_THREADS_MOST 40
#define FAULT_QUEUE 256

enum mechanism {
    BY_THREADS,    /* userfaultfd tells the fault threads */
    BY_BUS_ERROR,  /* userfaultfd raises SIGBUS in the faulting thread */
    BY_PROTECTION, /* page protection raises SIGSEGV in it */
};

/* Stands in for a fault thread that would only wait for a page. */
struct sleeper {
    struct waiter waiter;
    _Atomic(struct faults *) faults; /* NULL while it is free */
    struct os_page_fault fault;
};

struct faults {
    struct window_ops ops;
    struct vm *vm;
    enum mechanism mechanism;
    struct os_userfault userfault;
    atomic_bool has_spinner;
    _Atomic uint32_t waiting; /* threads that wait for a fill or a write that is not their own */
    struct sleeper sleepers[FAULT_QUEUE];

    struct trails trails;

    struct os_mutex suspects_mutex;
    struct suspects suspects;

    struct lock lock; /* guards the rest */
    bool is_growing;  /* a thread is starting another */
    bool is_stopping, overflowed;
    uint32_t thread_count;
    _Atomic uint32_t listening;
    uint32_t first, count;
    struct os_page_fault queue[FAULT_QUEUE];
    os_thread threads[FAULT_THREADS_MOST];
};

static inline struct faults *faults_of(const struct vm *vm)
{
    struct window_ops *ops = vm->window_ops;

    return container_of(ops, struct faults, ops);
}

extern HIDDEN const struct window_ops userfault_ops, protection_ops;

/* Has faults served in their own threads, for all caches of the process that ask for that. */
int signals_catch(void);

/* `faults` is zeroed but for `vm`. */
int faults_start(struct faults *faults);

/* False if the program has closed the descriptors: the threads then sleep for good, and keep `faults`. */
bool faults_stop(struct faults *faults);

#endif
