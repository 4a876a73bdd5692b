/* Checks the invariants that object/resident.h lists. */
#ifndef QUIRE_OBJECT_CHECK_H
#define QUIRE_OBJECT_CHECK_H

#include "object/vm.h"

/* NULL, or what is wrong. */
const char *vm_check(struct vm *vm);

#endif
