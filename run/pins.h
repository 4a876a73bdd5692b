/* Keeps paged memory in place for the length of a system call. */
#ifndef QUIRE_RUN_PINS_H
#define QUIRE_RUN_PINS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <quire.h>

/* No call outside transfer.c moves more than this, whatever room its caller offers. */
#define LARGEST_ARGUMENT (UINT64_C(64) << 20)

enum { PINS_INLINE = 4 };

/* It lies on the stack, which may be a small alternate one. */
struct pins {
    struct quire_span first[PINS_INLINE];
    struct quire_span *more;
    size_t count;
    int error;
    uint32_t generation; /* a child that a signal handler forked during the call has none of the pins */
    struct _pthread_cleanup_buffer cleanup;
};

/* The pins also end if the thread is cancelled, or a signal handler jumps out of the call. */
void pins_begin(struct pins *pins);
void pins_end(struct pins *pins);

/* These pass over memory that is not paged. A failure sets `error`, to a negative errno. */
void pins_add(struct pins *pins, uintptr_t address, size_t size, bool is_written);
void pins_add_string(struct pins *pins, const char *string);

/* The structure, and all that it points to. */
void pins_add_vector(struct pins *pins, const struct iovec *vector, size_t count, bool is_written);
void pins_add_message(struct pins *pins, const struct msghdr *message, bool is_written);

/* One pin, for which the budget is overdrawn if need be. The thread is sheltered. */
int pin_range(uintptr_t address, size_t size, bool is_written, struct quire_span *span);

void pins_note_fork(void);

#endif
