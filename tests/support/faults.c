#include "support/faults.h"

#include <stdatomic.h>

/* Atomic, since a library thread may still be inside the hook when the plan changes. */
static struct {
    atomic_int call;
    atomic_int error;
    atomic_size_t most;
    _Atomic uint64_t after;
    _Atomic uint64_t times;
    _Atomic uint64_t hits;
    _Atomic uint64_t calls[OS_CALLS + 1];
} plan;

static int follow_plan(enum os_call call, size_t *length)
{
    uint64_t of_any_kind = plan.calls[OS_CALLS]++;
    uint64_t of_this_kind = plan.calls[call]++;
    uint64_t number = plan.call == OS_CALLS ? of_any_kind : of_this_kind;

    if (plan.call != OS_CALLS && plan.call != (int)call)
        return 0;
    if (*length > plan.most) {
        *length = plan.most;
        plan.hits++;
    }
    if (number < plan.after || number - plan.after >= plan.times)
        return 0;
    plan.hits++;
    return -plan.error;
}

static void start_plan(enum os_call call, int error, uint64_t after, uint64_t times, size_t most)
{
    os_fault_set(NULL);
    plan.call = (int)call;
    plan.error = error;
    plan.after = after;
    plan.times = times;
    plan.most = most;
    plan.hits = 0;
    for (int each = 0; each <= OS_CALLS; each++)
        plan.calls[each] = 0;
    os_fault_set(follow_plan);
}

void fault_inject(enum os_call call, int error, uint64_t after, uint64_t times)
{
    start_plan(call, error, after, times, SIZE_MAX);
}

void fault_shorten(enum os_call call, size_t most)
{
    start_plan(call, 0, 0, 0, most);
}

void fault_watch(void)
{
    start_plan(OS_CALLS, 0, 0, 0, SIZE_MAX);
}

void fault_clear(void)
{
    os_fault_set(NULL);
}

uint64_t fault_calls(enum os_call call)
{
    return plan.calls[call];
}

uint64_t fault_hits(void)
{
    return plan.hits;
}
