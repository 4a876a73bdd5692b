/* The process's mapped windows, by address. A forked child starts with none. */
#ifndef QUIRE_MAP_DIRECTORY_H
#define QUIRE_MAP_DIRECTORY_H

#include "object/window.h"

int directory_add(struct window *window);
void directory_remove(const struct window *window);

/*
 * The window around an address, whose object then has one more user; or NULL. Unless `vm` is NULL, only that
 * cache's windows count. It is safe in a signal handler, and the caller has asynchronous signals blocked.
 */
struct window *directory_find(uintptr_t address, const struct vm *vm);

#endif
