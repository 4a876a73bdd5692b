/* os/ring.h, on the simulated device. Any thread may queue, submit or reap. */
#include "os/ring.h"

#include "os/fault.h"
#include "os/memory.h"
#include "simulator/bell.h"
#include "simulator/device.h"
#include "simulator/failure.h"
#include "simulator/scheduler.h"

#include <errno.h>

struct entry {
    struct device_request request;
    struct os_ring *ring; /* NULL while it is free */
    uint64_t tag;
};

struct entries {
    struct entry *ring[OS_RING_DEPTH];
    unsigned first, count;
};

struct os_ring {
    struct entry entries[OS_RING_DEPTH];
    struct entries queued, finished;
    unsigned in_flight;
    struct os_bell *bell; /* or NULL */
};

static void push(struct entries *entries, struct entry *entry)
{
    entries->ring[(entries->first + entries->count++) % OS_RING_DEPTH] = entry;
}

static struct entry *pop(struct entries *entries)
{
    entries->count--;
    return entries->ring[entries->first++ % OS_RING_DEPTH];
}

int os_ring_open(struct os_ring **out)
{
    int error = os_fault(OS_RING);
    struct os_ring *ring = error ? NULL : os_allocate(sizeof *ring);

    if (!ring)
        return error ? error : -ENOMEM;
    *out = ring;
    return 0;
}

void os_ring_close(struct os_ring *ring)
{
    if (ring->in_flight)
        sim_fail("a ring was closed with %u transfers in flight", ring->in_flight);
    os_free(ring);
}

static void finish(struct device_request *request)
{
    struct entry *entry = container_of(request, struct entry, request);

    entry->ring->in_flight--;
    push(&entry->ring->finished, entry);
    sim_wake(entry->ring, true);
    if (entry->ring->bell)
        bell_sound(entry->ring->bell);
}

int os_ring_announce(struct os_ring *ring, struct os_bell *bell)
{
    ring->bell = bell;
    return 0;
}

int os_ring_queue(struct os_ring *ring, int fd, bool write, const struct iovec *iov, int count,
                  uint64_t offset, uint64_t tag)
{
    struct entry *entry = ring->entries;

    sim_point(__builtin_return_address(0));
    while (entry->ring)
        if (++entry == ring->entries + OS_RING_DEPTH)
            sim_fail("more than %d transfers are on one ring", OS_RING_DEPTH);
    entry->request = (struct device_request){
        .fd = fd, .write = write, .iov = iov, .count = count, .offset = offset, .finish = finish};
    entry->ring = ring;
    entry->tag = tag;
    push(&ring->queued, entry);
    return 0;
}

int os_ring_submit(struct os_ring *ring, unsigned results)
{
    sim_system_call(__func__);
    /* The kernel fails only a call that has submitted nothing. */
    if (ring->queued.count && sim_one_in(4) && os_fault(OS_RING))
        return -EAGAIN;
    while (ring->queued.count) {
        ring->in_flight++;
        device_submit(&pop(&ring->queued)->request);
    }
    while (ring->finished.count < results)
        sim_wait(ring, NEVER, "a ring's results");
    return 0;
}

unsigned os_ring_unsubmitted(struct os_ring *ring)
{
    return ring->queued.count;
}

bool os_ring_has_results(struct os_ring *ring)
{
    sim_point(__builtin_return_address(0));
    return ring->finished.count != 0;
}

bool os_ring_reap(struct os_ring *ring, uint64_t *tag, ssize_t *result)
{
    sim_point(__builtin_return_address(0));
    if (!ring->finished.count)
        return false;
    struct entry *entry = pop(&ring->finished);

    *tag = entry->tag;
    *result = entry->request.result;
    entry->ring = NULL;
    return true;
}

void os_ring_disown(struct os_ring *ring)
{
    os_ring_close(ring);
}
