/* What the machine and the environment say about themselves. */
#ifndef QUIRE_OS_MACHINE_H
#define QUIRE_OS_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* The address space that the process's resource limits leave it. */
uint64_t os_address_room(void);

/* Names the limit that keeps the process from reserving `size` more bytes, or gives NULL. */
const char *os_address_obstacle(uint64_t size);

/* Whether a program that asks for transparent huge pages can get them. */
bool os_huge_pages_enabled(void);

/* The processors that this thread may run on. */
unsigned os_processors(void);

/* An environment variable; NULL if it is unset or the program runs set-user-id. */
const char *os_environment(const char *name);

#endif
