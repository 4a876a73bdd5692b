/*
 * Swap across fork=copy. What is in the file at a fork is frozen: the parent writes elsewhere, and the child
 * to a file of its own. The child's descriptor carries a lock, so the parent can tell when the last reader
 * has gone.
 */
#ifndef QUIRE_OBJECT_SWAP_SHARE_H
#define QUIRE_OBJECT_SWAP_SHARE_H

#include "object/vm.h"

/* Every anonymous object is barred and quiet from the first of these to the second or third. */
void swap_before_fork(struct vm *vm);
void swap_in_parent(struct vm *vm);
int swap_in_child(struct vm *vm);

/* Gives up ancestors' files that have nothing in use, and takes back what no child has. It may block. */
void swap_review(struct vm *vm);

/* That, for the daemon, if it is due. Returns when it next is. */
uint64_t swap_review_in_time(struct vm *vm);

#endif
