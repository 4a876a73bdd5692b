/* Making an access fail. The object's barrier keeps anything else from ending the access meanwhile. */
#include "map/serving.h"
#include "object/dirty.h"
#include "os/areas.h"

#include <signal.h>

/* Long enough for a woken thread to meet the poison. One that is slower faults again, and is poisoned again.
 */
#define POISON_TIME MILLISECOND

static int bar_step(struct operation *operation)
{
    struct object *object = serving_of(operation)->object;

    return object_raise_barrier(object) ? STEP_DONE : await_barrier(operation, object);
}

/* Transfers that are under way go on: a slow one must not hold up the failure of another page. */
static void raise_barrier(struct serving *serving)
{
    operation_init(&serving->demand.operation, bar_step);
    operation_run(&serving->demand.operation);
}

/* Whether only a store has failed, so that poison would hit other threads' harmless loads. */
static bool is_readable(const struct serving *serving)
{
    return serving->outcome == FAILED && serving->fault->write &&
           (serving->object->is_anonymous || serving->demand.admission.is_past_limit);
}

static bool is_absent(const struct serving *serving)
{
    return object_next(serving->object, serving->index, serving->index + 1, MARK_PRESENT) != serving->index;
}

/* A true fault, where the kernel can raise one. False if a signal has to be sent instead. */
static bool poison(struct serving *serving)
{
    struct object *object = serving->object;
    size_t page_size = object->vm->frames.page_size;
    uint64_t index = serving->index;

    if (!serving->faults->userfault.can_poison || !object->window->is_registered || !is_absent(serving) ||
        !window_add_pages(object, index, 1))
        return false;

    /* A write that is lengthening the object looks at this afterwards, so one of the two sees the other. */
    object->window->poisoned++;
    fence(memory_order_seq_cst);
    bool is_poisoned =
        (serving->outcome == FAILED || judge_access(serving) != SERVED) &&
        os_userfault_poison(&serving->faults->userfault, window_address(object, index), page_size) == 0;
    if (is_poisoned) {
        suspects_acquit(&serving->faults->suspects, window_address(object, index), page_size);
        object_lower_barrier(object);
        os_sleep(POISON_TIME);
        raise_barrier(serving);
    }
    if (is_absent(serving))
        window_clear(object, index, index + 1);
    object->window->poisoned--;
    window_remove_pages(object, index, index + 1);
    return is_poisoned;
}

/* Whether the faulting thread may get past its access, or has already. */
static bool may_pass(const struct serving *serving)
{
    struct section section;

    section_lock(&section, serving->object, serving->index);
    uint32_t id = section_frame(&section, serving->index);
    bool may =
        id != NO_FRAME &&
        (!page_is(&section, id, IS_VALID) || (info_of(section.vm, id)->flags & PAGE_UNPROTECTING) ||
         (serving->outcome == FAILED &&
          (!serving->fault->write || (load_relaxed(&page_of(section.vm, id)->state) & STATE_WRITABLE))));
    section_unlock(&section);
    return may || (serving->outcome != FAILED && judge_access(serving) != serving->outcome);
}

static bool is_confirmed(const struct serving *serving)
{
    struct faults *faults = serving->faults;

    os_mutex_lock(&faults->suspects_mutex);
    bool is_so = suspects_confirm(&faults->suspects, &faults->userfault, serving->fault);
    os_mutex_unlock(&faults->suspects_mutex);
    return is_so;
}

/*
 * A true SIGSEGV for a store to a read-only mapping, and EFAULT for a system call's, which no signal could
 * end. While the barrier is up, the library stores to no page that is not writable already. False if the page
 * is in other hands.
 */
static bool forbid(const struct serving *serving)
{
    struct object *object = serving->object;
    char *address = window_address(object, serving->index);
    struct section section;

    section_lock(&section, object, serving->index);
    uint32_t id = section_frame(&section, serving->index);
    bool is_free = id == NO_FRAME || (!page_is_busy(&section, id) && !page_is(&section, id, IS_WRITING) &&
                                      !(load_relaxed(&page_of(section.vm, id)->state) & STATE_WRITABLE));
    object->window->poisoned++;
    section_unlock(&section);

    bool is_forbidden = is_free && judge_access(serving) == FORBIDDEN && !object->busy &&
                        os_protect(address, object->vm->frames.page_size, OS_READ_ONLY) == 0;
    if (is_forbidden) {
        os_userfault_retry(&serving->faults->userfault, serving->fault);
        os_sleep(POISON_TIME);
        os_protect(address, object->vm->frames.page_size, OS_READ_WRITE);
    }
    object->window->poisoned--;
    return is_forbidden;
}

static bool refuse(struct serving *serving)
{
    if (serving->outcome == FORBIDDEN && forbid(serving))
        return true;

    bool may_poison = serving->outcome != FORBIDDEN && !is_readable(serving);
    bool has_failed = serving->outcome == FAILED;

    if (may_poison && has_failed && poison(serving))
        return true;
    if (may_pass(serving))
        return false;
    if (!is_confirmed(serving))
        return true;
    if (may_poison && !has_failed && poison(serving))
        return true;
    if (may_pass(serving))
        return false;

    /* The signal ends the thread's wait by itself. */
    os_userfault_signal(serving->fault, serving->outcome == FORBIDDEN ? SIGSEGV : SIGBUS);
    return true;
}

bool refuse_access(struct serving *serving)
{
    raise_barrier(serving);
    bool is_answered = refuse(serving);
    object_lower_barrier(serving->object);
    return is_answered;
}
