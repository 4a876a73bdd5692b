/* userfaultfd: hearing of page faults, and answering them. Ranges lie within one page table's span. */
#ifndef QUIRE_OS_USERFAULT_H
#define QUIRE_OS_USERFAULT_H

#include "os/descriptor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct os_userfault {
    int fd;
    os_claim fd_claim; /* its ioctls need none, since other files refuse them */
    os_claim doorbell; /* an eventfd that wakes one waiter */
    os_claim poller;
    bool user_mode_only; /* a system call that touches an absent page gets EFAULT */
    bool can_poison;
};

struct os_page_fault {
    uintptr_t address; /* of its page, before Linux 5.18 */
    uint64_t time;     /* os_now(), no later than the report was read */
    pid_t thread;
    bool write;
};

/* With `raises`, a fault is not reported: it raises SIGBUS in its thread. */
int os_userfault_open(struct os_userfault *userfault, bool raises);
void os_userfault_close(const struct os_userfault *userfault);

/* Starts or stops reporting absent and write-protected pages in a range of any size. */
int os_userfault_register(const struct os_userfault *userfault, void *address, size_t size);
int os_userfault_unregister(const struct os_userfault *userfault, void *address, size_t size);

/* Sleeps until there may be a fault, or the doorbell rings. Each event wakes one waiter. */
void os_userfault_wait(const struct os_userfault *userfault);

/* False if the program has closed the descriptors, so that nothing can wake a waiter again. */
bool os_userfault_ring(const struct os_userfault *userfault);

/* Takes the waiting faults, up to OS_FAULT_BATCH, without blocking. `*more` says that others may be left. */
#define OS_FAULT_BATCH 16
size_t os_userfault_read(const struct os_userfault *userfault, struct os_page_fault *faults, bool *more);

/* Installs a copy of `source`, over whatever is there. Only a protected copy wakes those who wait for it.
 * Adds the bytes that got there to `*installed`, even if it fails. */
int os_userfault_copy(const struct os_userfault *userfault, void *address, const void *source, size_t size,
                      bool writable, size_t *installed);

/* Installs the kernel's zero page, unprotected, and wakes nobody. */
int os_userfault_zero(const struct os_userfault *userfault, void *address, size_t size);

/* Sets write protection, or lifts it and wakes the threads that wait for that. */
int os_userfault_protect(const struct os_userfault *userfault, void *address, size_t size, bool protect);

/* Makes accesses to an absent range raise SIGBUS, until os_drop_pages() clears it. */
int os_userfault_poison(const struct os_userfault *userfault, void *address, size_t size);

void os_userfault_wake(const struct os_userfault *userfault, uintptr_t address, size_t size);

/* Has the faulting thread, and any other that waits for its page, try again. */
void os_userfault_retry(const struct os_userfault *userfault, const struct os_page_fault *fault);

/* Sends the faulting thread a signal with the fault's address. As for a real fault, it cannot be ignored. */
void os_userfault_signal(const struct os_page_fault *fault, int number);

/* Whether such a signal has been sent to the thread and has yet to reach it. False without /proc. */
bool os_userfault_is_signalled(const struct os_page_fault *fault);

#endif
