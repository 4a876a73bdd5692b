/* The threads that hear of page faults, shared by all of a cache's mappings. */
#ifndef QUIRE_MAP_FAULTS_H
#define QUIRE_MAP_FAULTS_H

#include "map/suspects.h"
#include "object/window.h"
#include "os/userfault.h"

#define FAULT_THREADS_MOST 40
#define FAULT_QUEUE 256

struct faults {
    struct window_ops ops;
    struct vm *vm;
    struct os_userfault userfault;
    void (*serve)(struct faults *faults, const struct os_page_fault *fault);
    struct link windows; /* (L) the mapped ones */
    struct suspects suspects;
    uint32_t waiting; /* (L) threads that wait for a fill or a write that is not their own */
    atomic_bool has_spinner;

    pthread_mutex_t lock; /* guards the rest */
    bool is_stopping, overflowed;
    uint32_t thread_count;
    _Atomic uint32_t listening;
    uint32_t first, count;
    struct os_page_fault queue[FAULT_QUEUE];
    pthread_t threads[FAULT_THREADS_MOST];
};

/* `faults` is zeroed but for `vm` and `serve`, which runs without any lock. */
int faults_start(struct faults *faults);

/* False if the program has closed the descriptors: the threads then sleep for good, and keep `faults`. */
bool faults_stop(struct faults *faults);

#endif
