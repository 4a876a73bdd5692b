/* What a cache needs in order to go on in a forked child. */
#ifndef QUIRE_OS_FORK_H
#define QUIRE_OS_FORK_H

#include <stdbool.h>
#include <stdint.h>

/* As pthread_atfork(), after os_setup(): these run outside the handlers of this layer. */
int os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* From here on a thread's signals wait while it forks: it then has locks that a handler's fault would need.
 */
int os_hold_signals_in_fork(void);

/*
 * fork() locks stdio's list of streams after the handlers have taken their locks. The list's owner may be
 * waiting for a stream whose owner needs one of those to serve a fault. So these take the list first. They
 * nest, and do nothing where the C library does not offer the lock.
 */
void os_stdio_before_fork(void);
void os_stdio_in_parent(void);
void os_stdio_in_child(void);

/* From here on, os_is_stray_child() knows. */
int os_watch_for_stray_children(void);

/* Whether this is a child whose fork handlers have not run, as after _Fork() or a raw clone. */
bool os_is_stray_child(void);

/* Opens a file again for reading, with a lock on its first `length` bytes that lasts while any process has
 * that. */
int os_share_file(int fd, uint64_t length);

/* How far the locks of such descriptors reach. */
int64_t os_shared_length(int fd);

#endif
