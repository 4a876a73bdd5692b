/* Where the simulator's memory lies. Every address that the library sees is the same in each run of a seed.
 */
#ifndef QUIRE_SIMULATOR_LAYOUT_H
#define QUIRE_SIMULATOR_LAYOUT_H

#include <stdbool.h>
#include <stddef.h>

#define LAYOUT_STACK_SIZE ((size_t)1 << 20)

/* The lowest address of a fiber's stack, which has a guard below it. */
void *layout_stack(unsigned number);

/* Whether an address is in this program's code, and if so how far into it. */
bool layout_is_code(const void *address);
size_t layout_code_offset(const void *address);

/* Zeroed heap memory that no injected failure denies, for os_free(). */
void *layout_allocate(size_t size);

/* Ends a run: fails it if memory leaked or was written after its release, and starts afresh. */
void layout_reset(void);

#endif
