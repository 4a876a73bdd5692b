/* Sharing the table of descriptors with a program that may close any of them, its own 0, 1 and 2 included. */
#ifndef QUIRE_OS_DESCRIPTOR_H
#define QUIRE_OS_DESCRIPTOR_H

#include <stdint.h>

#define OS_FIRST_DESCRIPTOR 3

/* Installs the handlers for fork(), once for the process. */
int os_descriptors_set_up(void);

/*
 * Between these, whichever of 0, 1 and 2 is closed holds a placeholder that fails reads and writes just the
 * same. Moving a new descriptor up afterwards would let a stray warning into the file meanwhile, and closing
 * the first would end the process's locks on it.
 */
void os_plug_standard(void);
void os_unplug_standard(void);

/* Unplugs, and gives the new descriptor `fd` at 3 or above, or the negative errno if `fd` is -1. */
int os_unplug_with(int fd);

/* Makes a descriptor with a call that gives one or -1. */
#define OS_NEW_DESCRIPTOR(call) (os_plug_standard(), os_unplug_with((int)(call)))

/* A descriptor that is kept, and enough to tell it from whatever gets its number if the program closes it. */
typedef uint64_t os_claim;

/* A negative `fd` gives a claim to nothing. */
os_claim os_claim_descriptor(int fd);

/* The descriptor, or -1 if it has been closed. It costs one quick system call. */
int os_claimed(os_claim claim);

/* Closes the descriptor, unless the program has. */
void os_close_claimed(os_claim claim);

#endif
