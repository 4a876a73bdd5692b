/* Checks the invariants that docs/architecture.md lists. */
#ifndef QUIRE_OBJECT_CHECK_H
#define QUIRE_OBJECT_CHECK_H

#include "object/vm.h"

/* NULL, or what is wrong. With `is_at_rest`, no thread has a frame in its hands, so none may be missing. */
const char *vm_check(struct vm *vm, bool is_at_rest);

#endif
