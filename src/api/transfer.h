/* The checks and the hits that a queue's operations share with the blocking calls. */
#ifndef QUIRE_API_TRANSFER_H
#define QUIRE_API_TRANSFER_H

#include "access/pin.h"
#include "api/cache.h"

#define PIN_FLAGS (QUIRE_WRITE | QUIRE_NOWAIT | QUIRE_HOLD | QUIRE_OVERWRITE)

/* As call_range(). A buffer has a size, so its length cannot be QUIRE_TO_END. */
int check_buffer(struct call *call, const struct handle *handle, size_t length, uint64_t offset);

/* Stores how much of the range the span will cover. */
int check_pin(const struct handle *handle, uint64_t offset, uint64_t end, unsigned flags, size_t *length);

/* How much of a write the object can take. */
size_t write_room(const struct handle *handle, size_t length, uint64_t offset);

/* The error for the rest. */
int write_overflows(const struct handle *handle);

/* This thread's lane if it may read through the handle with no further check; otherwise 0. */
static ALWAYS_INLINE uint32_t reading_lane(const struct handle *handle)
{
    return likely(handle && handle->read_generation == os_generation) ? os_local.fast_lane : 0;
}

static ALWAYS_INLINE bool may_overwrite(const struct handle *handle, const void *buffer)
{
    return os_local.fast_lane && handle && buffer && handle->write_generation == os_generation;
}

/* The rest do all of a call that hits within one page, and nothing of any other. */

static ALWAYS_INLINE bool try_read(const struct handle *handle, char *buffer, size_t length, uint64_t offset)
{
    if (unlikely(!reading_lane(handle) || !buffer || !within_page(handle, length, offset)))
        return false;
    struct spot spot = guessed_spot(handle, length, offset);

    if (likely(read_hit(handle, spot, buffer)))
        return true;
    spot.id = find_frame(handle, spot.index);
    return spot.id != NO_FRAME && read_hit(handle, spot, buffer);
}

/* A whole anonymous page has to be tested for zeros first. */
static ALWAYS_INLINE bool try_write(const struct handle *handle, const char *buffer, size_t length,
                                    uint64_t offset)
{
    if (unlikely(!may_overwrite(handle, buffer) || may_fault(buffer, length) ||
                 !within_page(handle, length, offset)) ||
        (length > handle->page_mask && handle->object->is_anonymous))
        return false;
    struct spot spot = guessed_spot(handle, length, offset);

    if (unlikely(!frame_has(&handle->pages[spot.id], handle->owner, spot.index)))
        spot.id = find_frame(handle, spot.index);
    if (spot.id != NO_FRAME && write_hit(handle, spot, buffer))
        return true;
    find_frame(handle, spot.index);
    return false;
}

static ALWAYS_INLINE bool try_pin(struct handle *handle, uint64_t offset, size_t length, unsigned flags,
                                  struct quire_span *span)
{
    uint32_t lane = os_local.fast_lane;
    bool is_allowed =
        handle && (flags & QUIRE_WRITE
                       ? handle->write_generation == os_generation && flags <= PIN_FLAGS
                       : handle->read_generation == os_generation && !(flags & ~(unsigned)QUIRE_NOWAIT));

    return lane && is_allowed && within_page(handle, length, offset) &&
           pin_hit(handle, lane, offset, length, flags, span);
}

#endif
