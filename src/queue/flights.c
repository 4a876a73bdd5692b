#include "queue/flights.h"

#include "frame/ledger.h"
#include "reclaim/reclaim.h"

#include <errno.h>

/* How long a queue's thread may leave its ring alone. A shorter time would cost a busy queue more wake-ups.
 */
#define PATIENCE MILLISECOND

/* The device sees nothing of a submission until all of it is prepared, and each costs a system call. So one
 * is as long as what the device has already, within these bounds. */
#define STAGED_LEAST 2
#define STAGED_MOST 8

/* What the kernel maps for a ring. */
#define RING_BYTES (UINT64_C(16) << 10)

static struct flight *flight_of(struct link *link)
{
    return container_of(link, struct flight, link);
}

static void strand(struct flights *flights, struct flight *flight)
{
    flight->is_stranded = true;
    flights->divert(flight);
}

/* Ends a flight's time on the ring. Without `landed`, it is diverted. */
static void land(struct flights *flights, struct flight *flight, ssize_t result, struct link *landed)
{
    struct transfer *transfer = &flight->fill.transfer;

    store_relaxed(&flights->aloft, load_relaxed(&flights->aloft) - 1);
    transfer->pager->ops->end(transfer->pager, transfer);

    /* The kernel gives -EFAULT when it has to try again for a thread that has exited. */
    if (transfer_is_unsettled(transfer, result) || result == -EFAULT) {
        strand(flights, flight);
        return;
    }
    fill_end_read(transfer, result < 0 ? (int)result : 0);
    if (landed)
        list_append(landed, &flight->link);
    else
        flights->divert(flight);
}

/* The descriptor is looked up this late since the program, which may close it, has run since the staging. */
static bool put_on_ring(struct flights *flights, struct flight *flight)
{
    struct transfer *transfer = &flight->fill.transfer;
    struct pager *pager = transfer->pager;
    int fd = flights->is_broken ? -1 : pager->ops->descriptor(pager, transfer);

    if (fd < 0 || !pager->ops->begin(pager, transfer)) {
        strand(flights, flight);
        return false;
    }
    store_relaxed(&flights->aloft, load_relaxed(&flights->aloft) + 1);

    int refused = os_ring_queue(flights->ring, fd, false, transfer->io.iov, transfer->io.iov_count,
                                transfer->io.offset, (uintptr_t)flight);
    if (refused)
        land(flights, flight, refused, NULL);
    return !refused;
}

/* With nothing staged, its system call still lets the kernel post the results that it owes this thread. */
static void submit_staged(struct flights *flights)
{
    struct flight *queued[OS_RING_DEPTH];
    unsigned count = 0;
    int error = 0;

    while (!list_empty(&flights->staged)) {
        queued[count] = flight_of(flights->staged.next);
        list_remove(&queued[count]->link);
        count += put_on_ring(flights, queued[count]);
    }
    store_relaxed(&flights->staged_count, 0);
    if (flights->is_broken)
        return;
    do
        error = os_ring_submit(flights->ring, 0);
    while (!error && os_ring_unsubmitted(flights->ring));
    if (!error)
        return;

    /* What the kernel has not taken stays on the ring, which must therefore never be submitted again. */
    flights->is_broken = true;
    for (unsigned untaken = os_ring_unsubmitted(flights->ring); untaken && count; untaken--)
        land(flights, queued[--count], -EAGAIN, NULL);
}

static void collect(struct flights *flights, struct link *landed)
{
    uint64_t tag = 0;
    ssize_t result = 0;

    submit_staged(flights);
    while (os_ring_reap(flights->ring, &tag, &result))
        land(flights, (struct flight *)(uintptr_t)tag, result, landed);
}

static bool is_busy(const struct flights *flights)
{
    return load_relaxed(&flights->staged_count) || load_relaxed(&flights->aloft);
}

/* On the daemon's own thread: every worker could be waiting at a gate for these very reads. */
static uint64_t look_in(struct chore *chore)
{
    struct flights *flights = container_of(chore, struct flights, chore);

    if (!flights->is_watched)
        return NEVER;
    uint64_t now = os_now();
    if (now < flights->next_look)
        return flights->next_look;
    flights->next_look = now + PATIENCE;
    if (atomic_exchange(&flights->was_collected, false) || !os_mutex_try(&flights->mutex))
        return flights->next_look;
    if (is_busy(flights))
        collect(flights, NULL);
    flights->is_watched = is_busy(flights);
    os_mutex_unlock(&flights->mutex);
    return flights->is_watched ? flights->next_look : NEVER;
}

static struct os_ring *open_ring(struct vm *vm, struct os_bell *bell)
{
    struct os_ring *ring = NULL;
    int refusal = 0;

    if (!io_uses_rings(&vm->io, &refusal) || os_ring_open(&ring))
        return NULL;
    if (os_ring_announce(ring, bell) == 0)
        return ring;
    os_ring_close(ring);
    return NULL;
}

static int allocate_flights(struct flights *flights)
{
    struct vm *vm = flights->daemon->vm;
    int error = reclaim_charge(vm, RING_BYTES);

    if (error)
        return error;
    flights->all = reclaim_allocate(vm, flights->count * sizeof *flights->all, &error);
    if (error)
        ledger_refund(&vm->frames, RING_BYTES);
    return error;
}

int flights_open(struct flights *flights, unsigned depth, struct os_bell *bell)
{
    list_init(&flights->idle);
    list_init(&flights->staged);
    flights->ring = open_ring(flights->daemon->vm, bell);
    if (!flights->ring)
        return 0;
    flights->count = (uint32_t)min_u64(depth, OS_RING_DEPTH);

    int error = allocate_flights(flights);
    if (error) {
        os_ring_close(flights->ring);
        return error;
    }
    for (uint32_t i = 0; i < flights->count; i++)
        list_append(&flights->idle, &flights->all[i].link);
    flights->chore.run = look_in;
    daemon_add_chore(flights->daemon, &flights->chore);
    return 0;
}

void flights_close(struct flights *flights)
{
    struct vm *vm = flights->daemon->vm;

    if (!flights->ring)
        return;
    daemon_remove_chore(flights->daemon, &flights->chore);
    os_ring_close(flights->ring);
    vm_free(vm, flights->all, flights->count * sizeof *flights->all);
    ledger_refund(&vm->frames, RING_BYTES);
}

bool flights_can_serve(const struct flights *flights, const struct demand *demand)
{
    const struct object *object = demand->reader.object;

    return demand->operation.work == demand_fetch && flights->ring && !load_relaxed(&flights->is_broken) &&
           object->pager->ops->descriptor && !object->hooks.after_read &&
           demand->end - demand->run.first <= FLIGHT_PAGES;
}

/* Pages have to survive until their operations take another step, and leave frames for everyone else. */
bool flights_have_room(const struct flights *flights)
{
    return !list_empty(&flights->idle) && flights->pages <= flights->daemon->vm->frames.count / 8;
}

int flights_begin(struct flights *flights, struct demand *demand, struct flight **out)
{
    struct flight *flight = flight_of(flights->idle.previous);
    struct fill *fill = &flight->fill;
    enum fill_start start = demand_begin(demand, fill, FLIGHT_PAGES);

    if (start != FILL_BEGUN)
        return fill_setback(&demand->operation, fill, start);
    if (demand->noted_end != demand->end)
        fills_follow(fill, 1, &demand->reader, demand->end);
    demand->noted_end = demand->end;
    if (!fill_prepare_read(fill, flight->iov))
        return fill->error;
    list_remove(&flight->link);
    flight->is_stranded = false;
    flight->pages = fill->count;
    flights->pages += flight->pages;
    *out = flight;
    return STEP_DONE;
}

void flights_stage(struct flights *flights, struct flight *flight)
{
    if (!fill_ends_plainly(&flight->fill)) {
        strand(flights, flight);
        return;
    }
    os_mutex_lock(&flights->mutex);
    bool was_watched = load_relaxed(&flights->is_watched);
    uint32_t staged = load_relaxed(&flights->staged_count) + 1;

    if (!was_watched)
        flights->is_watched = flights->was_collected = true;
    list_append(&flights->staged, &flight->link);
    store_relaxed(&flights->staged_count, staged);
    if (staged >= STAGED_LEAST && staged >= min_u64(load_relaxed(&flights->aloft), STAGED_MOST))
        submit_staged(flights);
    os_mutex_unlock(&flights->mutex);
    if (!was_watched)
        alarm_set(&flights->daemon->vm->daemon, 0);
}

void flights_start(struct flights *flights)
{
    if (!load_relaxed(&flights->staged_count))
        return;
    os_mutex_lock(&flights->mutex);
    submit_staged(flights);
    os_mutex_unlock(&flights->mutex);
}

void flights_collect(struct flights *flights, struct link *landed)
{
    if (!is_busy(flights))
        return;
    store_relaxed(&flights->was_collected, true);
    os_mutex_lock(&flights->mutex);
    collect(flights, landed);
    os_mutex_unlock(&flights->mutex);
}

bool flights_need_collecting(struct flights *flights)
{
    if (!is_busy(flights))
        return false;
    os_mutex_lock(&flights->mutex);
    bool is_so = load_relaxed(&flights->staged_count) || os_ring_has_results(flights->ring);
    os_mutex_unlock(&flights->mutex);
    return is_so;
}

int flight_finish(struct flight *flight)
{
    struct transfer *transfer = &flight->fill.transfer;

    flight->is_stranded = false;
    fill_end_read(transfer, transfer->pager->ops->transfer(transfer->pager, transfer));
    return flight->fill.error;
}

int flights_release(struct flights *flights, struct flight *flight)
{
    flights->pages -= flight->pages;
    list_append(&flights->idle, &flight->link);
    return flight->fill.error;
}
