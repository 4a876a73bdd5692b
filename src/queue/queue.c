#include "queue/queue.h"

#include "base/error.h"
#include "reclaim/reclaim.h"

#include <errno.h>

/* Flights go one after another, and their pages can leave before the next step. A job has neither fault. */
#define LAUNCHES_MOST 4

static struct slot *first_slot(const struct link *list)
{
    return list_empty(list) ? NULL : container_of(list->next, struct slot, link);
}

static struct slot *take_first(struct link *list)
{
    struct slot *slot = first_slot(list);

    if (slot)
        list_remove(&slot->link);
    return slot;
}

/* ---- The way back, from any thread ---- */

/* The queue may be gone as soon as the mutex is free. */
static void mail(struct slot *slot)
{
    struct queue *queue = slot->queue;

    os_mutex_lock(&queue->mail_mutex);
    list_append(&queue->mail, &slot->link);
    if (!atomic_exchange(&queue->has_mail, true))
        os_bell_ring(&queue->bell);
    os_mutex_unlock(&queue->mail_mutex);
}

/* A job that has finished a stranded flight gives it back at once, since its next step might wait for long.
 */
static void end_job(struct job *job, int result)
{
    struct slot *slot = container_of(job, struct slot, job);

    if (result || !slot->flight)
        slot_end(slot, result);
    mail(slot);
}

static void hand_over(struct slot *slot)
{
    slot->job.task = (struct task){.group = &slot->order.handle->object->pager->group};
    job_start(&slot->job);
}

static void divert(struct flight *flight)
{
    if (flight->is_stranded)
        hand_over(flight->slot);
    else
        mail(flight->slot);
}

/* ---- Driving a slot, on the queue's thread ---- */

static void set_aside(struct slot *slot, struct link *list)
{
    slot->is_held_back = true;
    list_append(list, &slot->link);
}

/* STEP_DONE if the slot now waits for a flight, its own or a free one. Otherwise as a step. */
static int launch(struct queue *queue, struct slot *slot, struct demand *demand)
{
    admit_end(&demand->admission, demand->reader.object);
    if (!flights_have_room(&queue->flights)) {
        set_aside(slot, &queue->lack_flight);
        return STEP_DONE;
    }
    slot->launches++;

    int result = flights_begin(&queue->flights, demand, &slot->flight);
    if (result == STEP_DONE) {
        slot->flight->slot = slot;
        flights_stage(&queue->flights, slot->flight);
    }
    return result;
}

/* True if the piece has ended. If not, the slot is no longer this thread's. */
static bool take_steps(struct queue *queue, struct slot *slot)
{
    int result = STEP_AGAIN;

    slot->operation.may_block = false;
    while (result == STEP_AGAIN) {
        result = operation_try(&slot->operation);

        struct demand *demand = result == STEP_WORK ? slot_demand(slot) : NULL;
        if (demand && slot->launches < LAUNCHES_MOST && flights_can_serve(&queue->flights, demand)) {
            result = launch(queue, slot, demand);
            if (result == STEP_DONE)
                return false;
        }
    }
    if (result > STEP_DONE)
        hand_over(slot);
    else
        slot_end(slot, result);
    return result <= STEP_DONE;
}

/* A piece ends where a page does, so that each page is still read or written in one go. */
static size_t next_piece(const struct queue *queue, const struct slot *slot)
{
    const struct order *order = &slot->order;
    size_t room = queue->bounces.size - ((order->offset + slot->done) & order->handle->page_mask);

    return slot->bounce ? min_u64(order->length - slot->done, room) : order->length;
}

/* False if it has to wait for a bounce buffer. */
static bool begin_piece(struct queue *queue, struct slot *slot)
{
    const struct order *order = &slot->order;

    if (slot->is_cancelled) {
        slot->piece = 0;
        error_forget();
        slot_fail(slot, -ECANCELED);
        return true;
    }
    if (!slot->bounce && order->buffer && may_fault(order->buffer, order->length)) {
        slot->bounce = bounce_take(&queue->bounces);
        if (!slot->bounce)
            return false;
    }
    slot->piece = next_piece(queue, slot);
    if (slot->bounce && order->op == QUIRE_OP_WRITE)
        memcpy(slot->bounce, order->buffer + slot->done, slot->piece);
    slot_start(slot, slot->bounce ? slot->bounce : order->buffer);
    return true;
}

/* True if it was the last. */
static bool end_piece(struct queue *queue, struct slot *slot)
{
    bool is_whole = !slot->error && slot->piece == next_piece(queue, slot);

    if (slot->bounce && slot->order.op == QUIRE_OP_READ && !slot->error)
        memcpy(slot->order.buffer + slot->done, slot->bounce, slot->piece);
    slot->done += slot->piece;
    slot->state = SLOT_BEFORE_PIECE;
    return !is_whole || slot->done == slot->order.length;
}

/* True if the slot has finished. */
static bool drive(struct queue *queue, struct slot *slot)
{
    slot->is_held_back = false;
    do {
        if (slot->state == SLOT_BEFORE_PIECE && !begin_piece(queue, slot)) {
            set_aside(slot, &queue->lack_bounce);
            return false;
        }
        if (slot->state == SLOT_IN_PIECE && !take_steps(queue, slot))
            return false;
    } while (!end_piece(queue, slot));
    if (slot->bounce)
        bounce_give(&queue->bounces, slot->bounce);
    slot->bounce = NULL;
    list_append(&queue->finished, &slot->link);
    return true;
}

static void resume(struct queue *queue, struct slot *slot)
{
    int error = slot->flight ? flights_release(&queue->flights, slot->flight) : 0;

    slot->flight = NULL;
    if (error && slot->state == SLOT_IN_PIECE) {
        error_forget();
        slot_end(slot, error);
    }
    drive(queue, slot);
}

static void resume_mail(struct queue *queue)
{
    struct link mail;

    list_init(&mail);
    os_mutex_lock(&queue->mail_mutex);
    for (struct slot *slot = NULL; (slot = take_first(&queue->mail));)
        list_append(&mail, &slot->link);
    queue->has_mail = false;
    os_mutex_unlock(&queue->mail_mutex);
    for (struct slot *slot = NULL; (slot = take_first(&mail));)
        resume(queue, slot);
}

static void resume_held_back(struct queue *queue)
{
    struct slot *slot = NULL;

    while (flights_have_room(&queue->flights) && (slot = take_first(&queue->lack_flight)))
        drive(queue, slot);
    while ((slot = first_slot(&queue->lack_bounce)) && (slot->bounce = bounce_take(&queue->bounces)))
        drive(queue, take_first(&queue->lack_bounce));
}

void queue_advance(struct queue *queue)
{
    struct link landed;

    list_init(&landed);
    flights_collect(&queue->flights, &landed);
    while (!list_empty(&landed))
        resume(queue, container_of(list_take_first(&landed), struct flight, link)->slot);
    if (queue->has_mail)
        resume_mail(queue);
    resume_held_back(queue);
    flights_start(&queue->flights);
}

/* ---- The queue's calls ---- */

static void ring_for_reap(struct queue *queue)
{
    if (queue->is_polled && !queue->has_rung)
        os_bell_ring(&queue->bell);
    queue->has_rung = queue->is_polled;
}

bool queue_submit(struct queue *queue, const struct order *order, struct quire_operation *submitted,
                  struct slot **out)
{
    struct slot *slot = container_of(queue->free.previous, struct slot, link);

    list_remove(&slot->link);
    queue->pending++;
    order->handle->queued++;
    slot->submitted = submitted;
    slot->order = *order;
    slot->done = 0;
    slot->error = 0;
    slot->state = SLOT_BEFORE_PIECE;
    store_relaxed(&slot->is_cancelled, false);
    *out = slot;
    if (drive(queue, slot))
        return true;
    if (load_relaxed(&queue->flights.staged_count))
        ring_for_reap(queue);
    return false;
}

struct slot *queue_first_finished(const struct queue *queue)
{
    return first_slot(&queue->finished);
}

void queue_release(struct queue *queue, struct slot *slot)
{
    list_remove(&slot->link);
    list_append(&queue->free, &slot->link);
    slot->submitted = NULL;
    slot->order.handle->queued--;
    queue->pending--;
}

/* In this order: what the daemon takes off the ring after the silence, it mails with a ring of its own. */
static bool settle_bell(struct queue *queue)
{
    os_mutex_lock(&queue->mail_mutex);
    os_bell_silence(&queue->bell);
    bool has_work = queue->has_mail;
    os_mutex_unlock(&queue->mail_mutex);

    has_work = has_work || !list_empty(&queue->finished) || flights_need_collecting(&queue->flights);
    queue->has_rung = false;
    if (has_work)
        ring_for_reap(queue);
    return has_work;
}

int queue_await(struct queue *queue, uint64_t deadline)
{
    return settle_bell(queue) ? 0 : os_bell_await(&queue->bell, deadline);
}

int queue_descriptor(struct queue *queue)
{
    if (!queue->is_polled) {
        queue->is_polled = true;
        settle_bell(queue);
    }
    return os_bell_descriptor(&queue->bell);
}

void queue_end_reap(struct queue *queue)
{
    if (queue->is_polled)
        settle_bell(queue);
}

static bool is_task(const struct task *task, const void *key)
{
    return task == key;
}

void queue_cancel(struct queue *queue, struct slot *slot)
{
    struct workers *workers = &queue->vm->io.workers;

    slot->is_cancelled = true;
    if (slot->is_held_back) {
        slot->is_held_back = false;
        list_remove(&slot->link);
        mail(slot);
        return;
    }
    job_hurry(&slot->job);

    /* All the workers that its store may have could be stalled. */
    struct task *task = workers_take_over(workers, is_task, &slot->job.task);
    if (task && slot_stops_at_once(slot))
        task->run(task);
    else if (task)
        workers_submit(workers, task, slot->job.kind);
}

/* ---- Making and ending one ---- */

static int open_slots(struct queue *queue)
{
    int error = 0;

    queue->slots = reclaim_allocate(queue->vm, queue->depth * sizeof *queue->slots, &error);
    for (struct slot *slot = queue->slots; !error && slot < queue->slots + queue->depth; slot++) {
        slot->queue = queue;
        slot->job.jobs = &queue->vm->jobs;
        slot->job.operation = &slot->operation;
        slot->job.end = end_job;
        slot->job.kind = TASK_READ;
        list_append(&queue->free, &slot->link);
    }
    return error;
}

static void close_memory(struct queue *queue)
{
    if (queue->bounces.first)
        bounces_close(&queue->bounces);
    if (queue->slots)
        vm_free(queue->vm, queue->slots, queue->depth * sizeof *queue->slots);
}

int queue_open(struct queue *queue, struct daemon *daemon, unsigned depth)
{
    struct link *lists[] = {&queue->free, &queue->finished, &queue->lack_flight, &queue->lack_bounce,
                            &queue->mail};
    int error = os_bell_open(&queue->bell);

    if (error)
        return error;
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    queue->vm = daemon->vm;
    queue->depth = depth;
    queue->flights.daemon = daemon;
    queue->flights.divert = divert;
    error = open_slots(queue);
    if (!error)
        error = bounces_open(&queue->bounces, queue->vm);
    if (!error)
        error = flights_open(&queue->flights, depth, &queue->bell);
    if (error) {
        close_memory(queue);
        os_bell_close(&queue->bell);
    }
    return error;
}

void queue_close(struct queue *queue)
{
    flights_close(&queue->flights);
    close_memory(queue);
    os_bell_close(&queue->bell);
}
