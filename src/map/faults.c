#include "map/faults.h"

#include "base/error.h"
#include "map/serve.h"
#include "os/fork.h"

#include <errno.h>

/* A thread that has been woken tends to fault again at once, and waking a sleeper for that costs more. */
#define SPIN (40 * MICROSECOND)

static void *run(void *argument);

/* One thread at a time does this. It releases the lock for the start. */
static int add_thread(struct faults *faults)
{
    ASSERT_LOCKED(&faults->lock);
    if (faults->is_growing || faults->thread_count == FAULT_THREADS_MOST)
        return -EAGAIN;
    faults->is_growing = true;
    faults->listening++;
    lock_release(&faults->lock);
    int error = os_thread_start(&faults->threads[faults->thread_count], "quire-fault", run, faults);
    lock_acquire(&faults->lock);
    faults->is_growing = false;
    faults->thread_count += !error;
    faults->listening -= error != 0;
    return error;
}

/* Moves the kernel's waiting faults to the queue. True if there were any. */
static bool collect(struct faults *faults)
{
    struct os_page_fault found[OS_FAULT_BATCH];
    bool any = false;

    for (bool more = true; more;) {
        size_t count = os_userfault_read(&faults->userfault, found, &more);

        if (!count)
            continue;
        any = true;
        lock_acquire(&faults->lock);
        for (size_t i = 0; i < count; i++) {
            if (faults->count < FAULT_QUEUE)
                faults->queue[(faults->first + faults->count++) % FAULT_QUEUE] = found[i];
            else
                faults->overflowed = true;
        }
        lock_release(&faults->lock);
    }
    return any;
}

static bool spin(struct faults *faults)
{
    bool found = false;

    if (atomic_exchange(&faults->has_spinner, true))
        return false;
    for (uint64_t until = os_now() + SPIN; !found && os_now() < until;)
        found = collect(faults);
    faults->has_spinner = false;
    return found;
}

static void ring(void *faults)
{
    os_userfault_ring(&((struct faults *)faults)->userfault);
}

static void wake_all(void *faults)
{
    uintptr_t low = mapped_low;
    uintptr_t high = mapped_high;

    if (low < high)
        os_userfault_wake(&((struct faults *)faults)->userfault, low, high - low);
}

/*
 * One thread always stays listening. That serves the next fault while this one waits for a slow page, and it
 * reads the remap events that a thread which frees page tables waits on.
 */
static bool take(struct faults *faults, struct os_page_fault *fault)
{
    if (!faults->count || (faults->listening < 2U + faults->is_growing && add_thread(faults)) ||
        !faults->count)
        return false;
    if (faults->listening < 2 || faults->is_stopping)
        return false;
    *fault = faults->queue[faults->first++ % FAULT_QUEUE];
    faults->listening--;
    if (--faults->count) {
        lock_defer(ring, faults);
    } else if (faults->overflowed) {
        /* The threads whose faults found no room in the queue will fault again. */
        faults->overflowed = false;
        lock_defer(wake_all, faults);
    }
    return true;
}

static void answer(struct faults *faults, const struct os_page_fault *fault)
{
    struct window *window = directory_find(fault->address, faults->vm);
    bool is_answered = false;

    if (window) {
        struct serving serving = {.faults = faults, .fault = fault, .object = window->object};

        serve_fault(&serving);
        is_answered =
            serving.outcome == SERVED_AND_WOKEN || (serving.outcome != SERVED && refuse_access(&serving));
        object_release(window->object);
    }
    if (!is_answered)
        os_userfault_retry(&faults->userfault, fault);
}

static void *run(void *argument)
{
    struct faults *faults = argument;
    bool has_served = false;

    lock_acquire(&faults->lock);
    while (!faults->is_stopping) {
        struct os_page_fault fault;
        bool serves = take(faults, &fault);
        bool is_stopping = faults->is_stopping;

        lock_release(&faults->lock);
        if (serves) {
            answer(faults, &fault);
        } else if (!is_stopping && (!has_served || !spin(faults))) {
            os_userfault_wait(&faults->userfault);
            collect(faults);
        }
        has_served = serves;
        lock_acquire(&faults->lock);
        faults->listening += serves;
    }
    lock_release(&faults->lock);
    ring(faults); /* for the next to stop */
    return NULL;
}

static bool is_denial(int error)
{
    return error == -EPERM || error == -ENOSYS || error == -EACCES || error == -EINVAL || error == -ENOTSUP;
}

/* Where faults raise signals, one thread is left with only the remap events to read. */
static int start_userfault(struct faults *faults, bool raises)
{
    int error = os_userfault_open(&faults->userfault, raises);

    if (error)
        return error;
    faults->mechanism = raises ? BY_BUS_ERROR : BY_THREADS;
    faults->ops = userfault_ops;
    lock_acquire(&faults->lock);
    while (!error && faults->thread_count < (raises ? 1U : 2U))
        error = add_thread(faults);
    lock_release(&faults->lock);
    if (error)
        faults_stop(faults);
    return error;
}

/* A forked child would lose userfaultfd's registration, and read zeros until it had its own. */
int faults_start(struct faults *faults)
{
    bool raises = faults->vm->settings.faults == FAULTS_SIGNAL;
    bool forks = faults->vm->settings.fork == FORK_COPY;

    if (forks && !raises)
        return error_cause(-ENOTSUP, "with fork=copy a mapping needs faults=signal; set both at creation");
    int error = forks ? 0 : os_hold_signals_in_fork(); /* fork=copy's own handlers do that */
    if (!error && raises)
        error = signals_catch();
    if (error)
        return error;
    error = forks ? -ENOTSUP : start_userfault(faults, raises);
    if (!is_denial(error))
        return error;
    if (!raises)
        return error_cause(
            -ENOTSUP,
            "userfaultfd is not available (%s); create the cache with faults=signal, which "
            "needs none, or allow the call in the container's seccomp profile, or use quire_pin()",
            error_text(error));
    faults->mechanism = BY_PROTECTION;
    faults->ops = protection_ops;
    return 0;
}

/* Every object has gone, so whatever woke them may only have to finish. */
static void await_sleepers(struct faults *faults)
{
    for (int i = 0; i < STRIPES; i++)
        event_signal(&faults->vm->stripes[i].changed);
    for (unsigned i = 0, turns = 0; i < FAULT_QUEUE; i++)
        while (faults->sleepers[i].faults)
            os_back_off(&turns);
}

/* Waits until no thread is serving a fault. None starts to again, so none will touch the cache. */
static void await_listening(struct faults *faults)
{
    for (unsigned turns = 0; faults->listening < faults->thread_count;)
        os_back_off(&turns);
}

bool faults_stop(struct faults *faults)
{
    if (faults->mechanism == BY_PROTECTION)
        return true;
    lock_acquire(&faults->lock);
    faults->is_stopping = true;
    for (unsigned turns = 0; faults->is_growing; lock_acquire(&faults->lock)) {
        lock_release(&faults->lock);
        os_back_off(&turns);
    }
    lock_release(&faults->lock);
    await_sleepers(faults);

    bool can_wake = os_userfault_ring(&faults->userfault);
    if (!can_wake)
        await_listening(faults);
    for (uint32_t i = 0; i < faults->thread_count; i++)
        (can_wake ? os_thread_join : os_thread_abandon)(faults->threads[i]);
    os_userfault_close(&faults->userfault);
    return can_wake;
}
