/* The seam at which tests make system calls and allocations fail. It is not exported. */
#ifndef QUIRE_OS_FAULT_H
#define QUIRE_OS_FAULT_H

#include <stddef.h>

enum os_call {
    OS_ALLOCATE,  /* heap memory */
    OS_MAP,       /* address space */
    OS_THREAD,    /* starting a thread */
    OS_OPEN,      /* opening a file, the swap file included */
    OS_STAT,      /* a file's identity and size */
    OS_DIRECT,    /* turning O_DIRECT on or off */
    OS_READ,      /* one read, by system call or through a ring */
    OS_WRITE,     /* one write, likewise */
    OS_FLUSH,     /* fdatasync, fsync, sync_file_range */
    OS_TRUNCATE,  /* ftruncate */
    OS_FALLOCATE, /* reserving space, or punching a hole */
    OS_SEEK,      /* SEEK_DATA, SEEK_HOLE */
    OS_RING,      /* setting up an io_uring */
    OS_USERFAULT, /* opening a userfaultfd, or registering a range */
    OS_INSTALL,   /* one copy into a mapping, which can be cut short like a transfer */
    OS_MOVE,      /* moving pages between a window and a spare's slot */
    OS_CALLS
};

/*
 * Runs before each such call, on any thread and under any lock. It returns 0 to let the call go ahead, or a
 * negative errno to fail it. For reads and writes `*length` is the byte count, and lowering it makes the
 * transfer short; for other calls it is 0.
 */
typedef int os_fault_hook(enum os_call call, size_t *length);

/* Installs a hook for the whole process; NULL removes it. */
void os_fault_set(os_fault_hook *hook);

/* Asks the hook about a call that is no transfer. */
int os_fault(enum os_call call);

/* Asks the hook about a transfer. */
int os_fault_transfer(enum os_call call, size_t *length);

#endif
