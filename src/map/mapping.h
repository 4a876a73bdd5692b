/* Starting and ending a handle's mapping. */
#ifndef QUIRE_MAP_MAPPING_H
#define QUIRE_MAP_MAPPING_H

#include "access/handle.h"

/* Each drops the lock. */
int mapping_begin(quire_object *handle, bool writable);
int mapping_end(quire_object *handle);

/* For an object that is quiet and about to go. A later fault waits until its window is gone, and so fails. */
void mapping_forget(struct object *object);

/* Passes a mapping handle's advice on to its window. */
void mapping_advise(const quire_object *handle);

/* Whether faults in system calls are left unserved. Only known once something was mapped. */
bool mapping_is_user_mode_only(const struct vm *vm);

/* Stops the cache's fault threads, if it has any. No lock is held. */
void mapping_shut_down(struct vm *vm);

#endif
