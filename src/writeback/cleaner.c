#include "writeback/cleaner.h"

#include "base/error.h"
#include "object/packer_spill.h"
#include "object/swap_map.h"
#include "object/window.h"
#include "writeback/batch.h"

#include <errno.h>

/* One batch may hold only the pages that cannot be written, so a fresh attempt tries a few. */
#define ATTEMPT_BATCHES 3

/* Write-behind waits for this much, so that a short file that is soon deleted or rewritten stays in memory.
 */
#define BEHIND_BYTES (UINT64_C(8) << 20)

/* One store may need two pages writable at once, and would never end if each were cleaned for the other. */
#define LEAST_DIRTY_MAPPED 4

/* object_writes.cleaner_state */
enum { RUNNING = 1, CALLED = 2 };

uint32_t cleaner_least_dirty(const struct object *object)
{
    return object_is_mapped(object, 0) ? LEAST_DIRTY_MAPPED : 1;
}

/* Cleaning starts at half of what hot pages leave of the limit. Writers can run ahead in the other half. */
static bool is_pressed(const struct object *object)
{
    const struct vm *vm = object->vm;

    return !object->is_anonymous &&
           cleanable(object->dirty, object->write_pinned) >= cleaner_least_dirty(object) &&
           cleanable(vm->files.pages, vm->files.pinned) > (vm->limits.dirty + hot_allowed(vm)) / 2;
}

/* A store that is failing is left alone until somebody asks. */
static bool has_work(const struct object *object)
{
    const struct object_writes *writes = &object->writes;

    return !object->is_closing && (writes->must_retry || writes->has_wanted ||
                                   (!writes->error && (object->laundry || is_pressed(object))));
}

/* Sends one batch from where the last ended, going round. */
static int clean_onward(struct operation *operation, struct writer *writer, enum mark mark)
{
    struct object_writes *writes = &writer->object->writes;
    struct sweep sweep = sweep_over(writes->cursor, NO_PAGE, mark, UINT64_MAX);
    uint64_t sent = writer->sent;
    int result = STEP_DONE;

    sweep.skips_pinned = true;
    sweep.hot = mark == MARK_LAUNDRY ? HOT_PASSED : HOT_WRITTEN;
    for (int lap = writes->cursor ? 0 : 1; lap < 2 && result == STEP_DONE && writer->sent == sent; lap++) {
        if (lap)
            sweep.next = 0;
        while (result == STEP_DONE && sweep.next < sweep.end && writer->sent == sent &&
               !writer->object->is_closing)
            result = writer_send(operation, writer, &sweep);
    }
    writes->cursor = sweep.next < sweep.end ? sweep.next : 0;
    return result;
}

/* Takes the lap on, until it has sent a batch or has ended. */
static int run_lap(struct operation *operation, struct writer *writer, struct lap *lap)
{
    struct sweep sweep = sweep_over(lap->next, NO_PAGE, MARK_DIRTY, lap->before);
    uint64_t sent = writer->sent;
    int result = STEP_DONE;

    sweep.skips_pinned = true;
    sweep.hot = lap->hot;
    while (result == STEP_DONE && sweep.next < sweep.end && writer->sent == sent &&
           !writer->object->is_closing)
        result = writer_send(operation, writer, &sweep);
    lap->next = sweep.next < sweep.end ? sweep.next : 0;
    return result;
}

/*
 * Sends one batch of cold pages. A lap takes only those that were dirty when it began, so each has time to
 * prove hot, and one flush of a log serves them all. If a whole lap finds none, hot ones have to go.
 */
static int clean_cold(struct operation *operation, struct writer *writer)
{
    struct object *object = writer->object;
    struct vm *vm = object->vm;
    struct lap *lap = &object->writes.lap;
    uint64_t sent = writer->sent;
    int result = lap->next ? run_lap(operation, writer, lap) : STEP_DONE;

    if (result != STEP_DONE || writer->sent > sent)
        return result;
    *lap = (struct lap){0, ++vm->sequence, vm->files.hot > hot_allowed(vm) ? HOT_COOLED : HOT_PASSED};
    result = run_lap(operation, writer, lap);
    return result == STEP_DONE && writer->sent == sent && !writer->in_flight
               ? clean_onward(operation, writer, MARK_DIRTY)
               : result;
}

static int attempt(struct operation *operation, struct writer *writer)
{
    struct object *object = writer->object;
    struct object_writes *writes = &object->writes;

    writes->must_retry = false;
    uint64_t sequence = ++object->vm->sequence;
    writer_settle(writer);
    for (int i = 0; i < ATTEMPT_BATCHES && writes->error; i++) {
        int result = clean_onward(operation, writer, object->is_anonymous ? MARK_LAUNDRY : MARK_DIRTY);

        if (result != STEP_DONE) {
            writes->must_retry = true;
            return result;
        }
        if (!writer_settle(writer) && !writes->in_flight)
            writes->error = 0; /* nothing is left that could fail */
    }
    if (writes->error)
        writes->failed_at = sequence;
    event_signal(&object->vm->written);
    event_signal(&object->vm->frames.freed);
    return STEP_DONE;
}

static void add_wanted(struct object *object, struct range range)
{
    lock_acquire(&object->lock);
    ranges_cover(&object->writes.wanted, range);
    object->writes.has_wanted = !ranges_empty(&object->writes.wanted);
    lock_release(&object->lock);
}

static int clean_wanted(struct operation *operation, struct writer *writer)
{
    struct object *object = writer->object;
    struct range range;

    lock_acquire(&object->lock);
    ranges_take(&object->writes.wanted, &range);
    lock_release(&object->lock);

    struct sweep sweep = sweep_over(range.first, range.end, MARK_DIRTY, UINT64_MAX);
    int result = writer_send(operation, writer, &sweep);
    add_wanted(object, (struct range){sweep.next, sweep.end});
    return result;
}

/* One batch of each kind of work. STEP_AGAIN if there may be more. */
static int clean_some(struct operation *operation, struct writer *writer)
{
    struct object *object = writer->object;
    struct object_writes *writes = &object->writes;
    bool was_asked = writes->must_retry || writes->has_wanted;
    int result = writes->must_retry ? attempt(operation, writer) : STEP_DONE;
    uint64_t sent = writer->sent;

    if (result == STEP_DONE && object->laundry && !writes->error)
        result = clean_onward(operation, writer, MARK_LAUNDRY);
    if (result == STEP_DONE && writes->has_wanted && !object->is_closing)
        result = clean_wanted(operation, writer);
    else if (result == STEP_DONE && writer->sent == sent && is_pressed(object) && !writes->error)
        result = clean_cold(operation, writer);
    return result == STEP_DONE && (was_asked || writer->sent > sent) ? STEP_AGAIN : result;
}

static struct object *object_of(struct operation *operation)
{
    return container_of(operation, struct object, writes.cleaning);
}

static int clean(struct operation *operation)
{
    struct object *object = object_of(operation);
    struct writer writer;
    int result = STEP_AGAIN;

    writer_open(&writer, object);
    while (result == STEP_AGAIN) {
        object->writes.cleaner_state = RUNNING;
        result = has_work(object) ? clean_some(operation, &writer) : STEP_DONE;
        if (result == STEP_DONE && writer_settle(&writer))
            result = STEP_AGAIN;
    }
    writer_close(&writer);
    return result;
}

static int cleaning_step(struct operation *operation)
{
    return step_work(operation, clean);
}

static void cleaning_ended(struct job *job, int result)
{
    struct object *object = object_of(job->operation);
    struct event *event = object_event(object);
    uint8_t state = RUNNING;

    (void)result;
    if (atomic_compare_exchange_strong(&object->writes.cleaner_state, &state, 0))
        event_signal(event);
    else
        job_start(job);
}

void cleaner_wake(struct object *object)
{
    struct object_writes *writes = &object->writes;

    if ((writes->cleaner_state & CALLED) || !has_work(object) ||
        (atomic_fetch_or(&writes->cleaner_state, RUNNING | CALLED) & RUNNING))
        return;
    operation_init(&writes->cleaning, cleaning_step);
    writes->cleaner.jobs = &object->vm->jobs;
    writes->cleaner.operation = &writes->cleaning;
    writes->cleaner.end = cleaning_ended;
    writes->cleaner.kind = TASK_CLEAN;
    writes->cleaner.task.group = &object->pager->group;
    job_start(&writes->cleaner);
}

void cleaner_request(struct object *object, uint64_t first, uint64_t end)
{
    first = object_next(object, first, end, MARK_DIRTY);
    if (first < end) {
        add_wanted(object, (struct range){first, end});
        cleaner_wake(object);
    }
}

/* Writers in different places overwrite each other's notes, which only means that none is followed. */
void cleaner_follow(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct object_writes *writes = &object->writes;
    uint64_t enough = clamp_u64(vm->limits.dirty / 4, 1, BEHIND_BYTES >> vm->frames.shift);
    uint64_t from = first == load_relaxed(&writes->behind_end) ? load_relaxed(&writes->behind_first) : first;

    /* The writer may still be filling the newest pages. */
    bool sends = from + enough <= first && !writes->error;

    store_relaxed(&writes->behind_first, sends ? first : from);
    store_relaxed(&writes->behind_end, end);
    if (sends) {
        vm_count(vm, COUNTER(write_behinds), 1);
        cleaner_request(object, from, first);
    }
}

uint64_t cleaner_age(struct vm *vm)
{
    struct objects *objects = &vm->objects;
    uint64_t age = vm->limits.dirty_age;
    uint64_t now = os_now();
    uint64_t due = 0;

    /* A page that stays dirty, by a pin or a failure, is not written more often than this. */
    uint64_t pause = 10 * MILLISECOND;

    while (due <= now) {
        lock_acquire(&objects->lock);
        struct object *object = container_of(objects->aging.next, struct object, aging_link);
        due = age == SETTING_UNSET || list_empty(&objects->aging) ? NEVER : object->dirty_at + age;
        if (due <= now) {
            add_wanted(object, (struct range){0, NO_PAGE});
            cleaner_wake(object);
            object->dirty_at = now + (age < pause ? pause - age : 0);
            list_remove(&object->aging_link);
            list_append(&objects->aging, &object->aging_link);
        }
        lock_release(&objects->lock);
    }
    return due;
}

int cleaner_insist(struct object *object, uint64_t since)
{
    struct object_writes *writes = &object->writes;
    int error = writes->error;

    if (error && writes->failed_at > since)
        return error;
    if (error)
        writes->must_retry = true;
    cleaner_wake(object);
    return 0;
}

int cleaner_explain(struct object *object, int error)
{
    struct vm *vm = object->vm;

    if (vm->packer.codec && object->is_anonymous && error == (vm->limits.swap ? -ENOSPC : -ENOMEM) &&
        !spill_has_room(vm))
        return swap_exhausted(vm);
    if (object->is_anonymous)
        return swap_failed(vm, error, "no frame can be freed, since writing to swap in ", " fails");
    return error_cause(error, "dirty pages cannot be cleaned, since writing to %.300s fails: %s",
                       object->name, error_text(error));
}

bool cleaner_is_prompt(const struct object *object, uint64_t now)
{
    const struct object_writes *writes = &object->writes;
    uint64_t per_mebibyte = ((uint64_t)writes->page_time << 20) >> object->vm->frames.shift;

    return !writes->error && per_mebibyte < SLOW_STORE && !object_is_barred(object) &&
           (!writes->in_flight || now < load_relaxed(&writes->last_progress) + SLOW_STORE);
}
