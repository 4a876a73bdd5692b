#include "run/pins.h"

#include <errno.h>
#include <string.h>

#include "run/files.h"
#include "run/gate.h"
#include "run/pager.h"
#include "run/process.h"
#include "run/share.h"

enum { MAX_PINS = 1 << 16 };

/* The C library runs these on a longjmp() too, which it does not do for pthread_cleanup_push(). */
void push_cleanup(struct _pthread_cleanup_buffer *buffer, void (*run)(void *),
                  void *argument) __asm__("_pthread_cleanup_push");
void pop_cleanup(struct _pthread_cleanup_buffer *buffer, int runs) __asm__("_pthread_cleanup_pop");

static uint32_t generation;

void pins_note_fork(void)
{
    generation++;
}

int pin_range(uintptr_t address, size_t size, bool is_written, struct quire_span *span)
{
    struct mapped_file place = {pager.heap, PAGED_BASE, HEAP_SIZE};

    /* The address may be a stale one in an unused register, so only the kernel can call it a bad one. */
    *span = (struct quire_span){0};
    if (!is_in_heap(address) && !files_find(address, &place))
        return 0;
    unsigned flags = is_written && is_in_heap(address) ? QUIRE_WRITE : 0;
    uint64_t offset = address - place.base;
    for (;;) {
        int error = quire_pin(place.object, offset, least(size, place.size - offset), flags, span);

        /* To wait for other pins to end could be to wait for ever: their calls may be blocked on this one. */
        if (error != -ENOBUFS || !share_overdraw(size))
            return error == -ENOBUFS || error == -ENOSPC ? -ENOMEM : error;
    }
}

static struct quire_span *span_at(struct pins *pins, size_t index)
{
    return index < PINS_INLINE ? &pins->first[index] : &pins->more[index];
}

static void release(void *argument)
{
    struct pins *pins = argument;

    if (!pins->count)
        return;
    shelter_enter();
    for (size_t i = 0; i < pins->count && pins->generation == generation; i++)
        quire_unpin(span_at(pins, i));
    pins->count = 0;
    unpaged_unmap(pins->more, MAX_PINS * sizeof *pins->more);
    shelter_leave();
}

void pins_begin(struct pins *pins)
{
    *pins = (struct pins){.generation = generation};
    push_cleanup(&pins->cleanup, release, pins);
}

void pins_end(struct pins *pins)
{
    release(pins);
    pop_cleanup(&pins->cleanup, 0);
}

void pins_add(struct pins *pins, uintptr_t address, size_t size, bool is_written)
{
    if (!is_paged(address) || !size || pins->error)
        return;
    shelter_enter();
    if (pins->count == PINS_INLINE && !pins->more)
        pins->more = unpaged_map(MAX_PINS * sizeof *pins->more);
    if (pins->count >= PINS_INLINE && (!pins->more || pins->count == MAX_PINS))
        pins->error = -ENOMEM;
    else
        pins->error = pin_range(address, size, is_written, span_at(pins, pins->count));
    pins->count += !pins->error;
    shelter_leave();
}

void pins_add_string(struct pins *pins, const char *string)
{
    if (is_paged((uintptr_t)string))
        pins_add(pins, (uintptr_t)string, strlen(string) + 1, false);
}

void pins_add_vector(struct pins *pins, const struct iovec *vector, size_t count, bool is_written)
{
    if (!vector || count > UIO_MAXIOV) /* the kernel refuses it */
        return;
    shelter_enter();
    pins_add(pins, (uintptr_t)vector, count * sizeof *vector, false);
    for (size_t i = 0; i < count; i++)
        pins_add(pins, (uintptr_t)vector[i].iov_base, vector[i].iov_len, is_written);
    shelter_leave();
}

void pins_add_message(struct pins *pins, const struct msghdr *message, bool is_written)
{
    pins_add(pins, (uintptr_t)message, sizeof *message, is_written);
    pins_add(pins, (uintptr_t)message->msg_name, message->msg_namelen, is_written);
    pins_add(pins, (uintptr_t)message->msg_control, message->msg_controllen, is_written);
    pins_add_vector(pins, message->msg_iov, message->msg_iovlen, is_written);
}
