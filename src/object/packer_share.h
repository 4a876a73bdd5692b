/* How many frames the log may have. No lock is needed. */
#ifndef QUIRE_OBJECT_PACKER_SHARE_H
#define QUIRE_OBJECT_PACKER_SHARE_H

#include "object/vm.h"

void share_init(struct share *share);

/* Beyond its share, the log spills. */
bool share_is_passed(const struct vm *vm);

/* Well beyond it, those who add to the log wait for that. */
bool share_is_overrun(const struct vm *vm);

/* With nowhere to spill it grows on, until it is full. */
bool log_is_full(const struct vm *vm);

/* Moves the share, once an epoch has ended. For the daemon. */
void share_adapt(struct vm *vm);

#endif
