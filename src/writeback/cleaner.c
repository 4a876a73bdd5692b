#include "writeback/cleaner.h"

#include "base/error.h"
#include "object/window.h"
#include "writeback/batch.h"

/* A store that takes this long over a mebibyte, or shows no progress for this long, is slow. */
#define SLOW (50 * MILLISECOND)

/* One batch may hold only the pages that cannot be written, so a fresh attempt tries a few. */
#define ATTEMPT_BATCHES 3

/* Write-behind waits for this much, so that a short file that is soon deleted or rewritten stays in memory.
 */
#define BEHIND_BYTES (UINT64_C(8) << 20)

/* One store may need two pages writable at once, and would never end if each were cleaned for the other. */
#define LEAST_DIRTY_MAPPED 4

uint32_t cleaner_least_dirty(const struct object *object)
{
    return object_is_mapped(object, 0) ? LEAST_DIRTY_MAPPED : 1;
}

/* Cleaning starts at half the limit, which leaves writers the other half to run ahead in. */
static bool is_pressed(const struct object *object)
{
    const struct vm *vm = object->vm;

    return !object->is_anonymous && object->dirty - object->write_pinned >= cleaner_least_dirty(object) &&
           vm->dirty_files - vm->write_pinned_files > vm->limits.dirty / 2;
}

/* A store that is failing is left alone until somebody asks. */
static bool has_work(const struct object *object)
{
    const struct object_writes *writes = &object->writes;

    return !object->is_closing && (writes->must_retry || !ranges_empty(&writes->wanted) ||
                                   (!writes->error && (object->laundry || is_pressed(object))));
}

/* Writes one batch from where the last ended, going round. */
static struct sweep clean_onward(struct object *object, enum mark mark)
{
    struct sweep sweep = sweep_over(object->writes.cursor, NO_PAGE, mark, UINT64_MAX);

    sweep.skip_pinned = true;
    for (int lap = 0; lap < 2 && !sweep.written && !sweep.failed; lap++) {
        if (lap)
            sweep.next = 0;
        while (sweep.next < sweep.end && !sweep.written && !sweep.failed && !object->is_closing)
            write_batch(object, &sweep);
    }
    object->writes.cursor = sweep.next < sweep.end ? sweep.next : 0;
    return sweep;
}

static void attempt(struct object *object)
{
    struct object_writes *writes = &object->writes;
    uint64_t ticket = ++object->vm->ticket;

    writes->must_retry = false;
    for (int i = 0; i < ATTEMPT_BATCHES && writes->error; i++) {
        struct sweep sweep = clean_onward(object, object->is_anonymous ? MARK_LAUNDRY : MARK_DIRTY);

        if (!sweep.written && !sweep.failed && !writes->in_flight)
            writes->error = 0; /* nothing is left that could fail */
    }
    if (writes->error)
        writes->failed_ticket = ticket;
    vm_announce(object->vm);
}

static bool clean_wanted(struct object *object)
{
    struct range range;

    if (!ranges_take(&object->writes.wanted, &range))
        return false;
    struct sweep sweep = sweep_over(range.first, range.end, MARK_DIRTY, UINT64_MAX);
    write_batch(object, &sweep);
    ranges_cover(&object->writes.wanted, (struct range){sweep.next, sweep.end});
    return true;
}

/* One batch of each kind of work. False if there was nothing that could be written. */
static bool clean_some(struct object *object)
{
    bool worked = object->writes.must_retry;
    struct sweep sweep = {0};

    if (worked)
        attempt(object);
    if (object->laundry && !object->writes.error)
        sweep = clean_onward(object, MARK_LAUNDRY);
    if (!object->is_closing && clean_wanted(object))
        return true;
    if (!sweep.written && is_pressed(object) && !object->writes.error)
        sweep = clean_onward(object, MARK_DIRTY);
    return worked || sweep.written || object->writes.must_retry || !ranges_empty(&object->writes.wanted);
}

static void run_cleaner(struct task *task)
{
    struct object *object = container_of(task, struct object, writes.cleaner);
    struct vm *vm = object->vm;

    vm_lock(vm);
    while (has_work(object) && clean_some(object))
        continue;
    object->writes.is_cleaning = false;
    /* Waking those who wait for this object's pages would only make them start the cleaner again. */
    if (object->is_closing)
        vm_announce(vm);
    vm_unlock(vm);
}

void cleaner_wake(struct object *object)
{
    struct object_writes *writes = &object->writes;

    if (writes->is_cleaning || !has_work(object))
        return;
    writes->is_cleaning = true;
    writes->cleaner = (struct task){.run = run_cleaner, .group = &object->pager->group};
    workers_submit(&object->vm->io.workers, &writes->cleaner, TASK_CLEAN);
}

void cleaner_request(struct object *object, uint64_t first, uint64_t end)
{
    first = object_next(object, first, end, MARK_DIRTY);
    if (first < end) {
        ranges_cover(&object->writes.wanted, (struct range){first, end});
        cleaner_wake(object);
    }
}

void cleaner_follow(struct object *object, uint64_t first, uint64_t end)
{
    struct vm *vm = object->vm;
    struct range *behind = &object->writes.behind;
    uint64_t enough = clamp_u64(vm->limits.dirty / 4, 1, BEHIND_BYTES >> vm->frames.shift);

    if (first != behind->end)
        behind->first = first;
    behind->end = end;

    /* The writer may still be filling the newest pages. */
    if (first - behind->first >= enough && !object->writes.error) {
        vm->counters[COUNTER(write_behinds)]++;
        cleaner_request(object, behind->first, first);
        behind->first = first;
    }
}

uint64_t cleaner_age(struct vm *vm)
{
    uint64_t now = os_now();

    /* A page that stays dirty, by a pin or a failure, is not written more often than this. */
    uint64_t pause = 10 * MILLISECOND;
    uint64_t age = vm->settings.dirty_age;

    while (age != SETTING_UNSET && !list_empty(&vm->aging)) {
        struct object *object = container_of(vm->aging.next, struct object, aging_link);

        if (object->dirty_at + age > now)
            return object->dirty_at + age;
        cleaner_request(object, 0, object_pages(object));
        object->dirty_at = now + (age < pause ? pause - age : 0);
        list_remove(&object->aging_link);
        list_append(&vm->aging, &object->aging_link);
    }
    return NEVER;
}

int cleaner_insist(struct object *object, uint64_t ticket)
{
    struct object_writes *writes = &object->writes;

    if (writes->error && writes->failed_ticket > ticket) {
        if (object->is_anonymous)
            return error_cause(writes->error,
                               "no frame can be freed, since writing to swap in %.300s fails: %s",
                               object->vm->settings.swap_dir, error_text(writes->error));
        return error_cause(writes->error, "dirty pages cannot be cleaned, since writing to %.300s fails: %s",
                           object->name, error_text(writes->error));
    }
    writes->must_retry |= writes->error != 0;
    cleaner_wake(object);
    return 0;
}

bool cleaner_is_prompt(const struct object *object, uint64_t now)
{
    const struct object_writes *writes = &object->writes;
    uint64_t per_mebibyte = ((uint64_t)writes->page_time << 20) >> object->vm->frames.shift;

    return !writes->error && per_mebibyte < SLOW &&
           (!writes->in_flight || now < writes->last_progress + SLOW);
}
