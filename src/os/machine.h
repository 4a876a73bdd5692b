/* What the machine and the environment say about themselves. */
#ifndef QUIRE_OS_MACHINE_H
#define QUIRE_OS_MACHINE_H

#include <stdbool.h>
#include <stdint.h>

/* The machine's memory or the tightest limit on this process's cgroup, whichever is less. */
uint64_t os_memory_limit(void);

/* Whether a program that asks for transparent huge pages can get them. */
bool os_huge_pages_enabled(void);

/* An environment variable; NULL if it is unset or the program runs set-user-id. */
const char *os_environment(const char *name);

#endif
