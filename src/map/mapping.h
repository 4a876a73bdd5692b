/* Starting and ending a handle's mapping. */
#ifndef QUIRE_MAP_MAPPING_H
#define QUIRE_MAP_MAPPING_H

#include "access/handle.h"

/* Each waits in this thread. The cache's open mutex is held for the first. */
int mapping_prepare(struct vm *vm);
int mapping_begin(struct handle *handle, bool writable);
int mapping_end(struct handle *handle);

/* For an object that is quiet and about to go. A later fault waits until its window is gone, and so fails. */
void mapping_forget(struct object *object);

/* Passes a mapping handle's advice on to its window. */
void mapping_advise(const struct handle *handle);

/* Whether faults in system calls are left unserved. Only known once something was mapped. */
bool mapping_is_user_mode_only(const struct vm *vm);

bool mapping_is_by_protection(const struct vm *vm);

/* For a forked child, in which another thread may have been serving a fault. */
void mapping_forget_parent(struct vm *vm);

/* Stops the cache's fault threads, if it has any. */
void mapping_shut_down(struct vm *vm);

#endif
