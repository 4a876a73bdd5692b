/*
 * What Quire's calls to the C library are renamed to, by quire.symbols. They keep it from meeting the
 * interposers and the filter, and keep its descriptors, heap and handlers out of the program's way.
 */
#ifndef QUIRE_RUN_INNER_H
#define QUIRE_RUN_INNER_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

/* Each of Quire's threads counts itself, in and out. */
extern atomic_uint inner_threads_begun, inner_threads_ended;

/* Puts this thread's next reservation of `size` bytes or more at `address`. */
void inner_place_window(uintptr_t address, size_t size);

/* While this is on, Quire's threads do not begin, and it cannot change the protection of held pages. */
void inner_pause(bool is_paused);

void *inner_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
int inner_munmap(void *address, size_t size);
int inner_mprotect(void *address, size_t size, int protection);
int inner_madvise(void *address, size_t size, int advice);
void *inner_mremap(void *address, size_t size, size_t new_size, int flags, void *target);
long inner_syscall(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f);
ssize_t inner_pread(int fd, void *buffer, size_t size, off_t offset);
ssize_t inner_pwrite(int fd, const void *buffer, size_t size, off_t offset);
ssize_t inner_preadv(int fd, const struct iovec *vector, int count, off_t offset);
ssize_t inner_pwritev(int fd, const struct iovec *vector, int count, off_t offset);
int inner_sigaction(int number, const struct sigaction *action, struct sigaction *before);
int inner_sigaltstack(const stack_t *stack, stack_t *before);
int inner_sigmask(int how, const sigset_t *set, sigset_t *before);
int inner_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                         void *argument);

/* For jemalloc too: QUIRE_SETTINGS and MALLOC_CONF are meant for the program's own copies. */
char *inner_getenv(const char *name);

#endif
