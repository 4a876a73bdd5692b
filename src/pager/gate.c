#include "pager/gate.h"

#include "os/thread.h"

#define BARRED (UINT32_C(1) << 31)

bool gate_try_enter(struct gate *gate, bool write)
{
    uint32_t passes = load_relaxed(&gate->passes[write]);

    do {
        if (passes & BARRED)
            return false;
    } while (!atomic_compare_exchange_weak(&gate->passes[write], &passes, passes + 1));
    return true;
}

void gate_leave(struct gate *gate, bool write)
{
    if (atomic_fetch_sub(&gate->passes[write], 1) == BARRED + 1)
        os_wake(&gate->passes[write], false);
}

void gate_enter(struct gate *gate, bool write)
{
    if (gate_try_enter(gate, write))
        return;
    os_mutex_lock(&gate->closer);
    atomic_fetch_add(&gate->passes[write], 1);
    os_mutex_unlock(&gate->closer);
}

static void bar(_Atomic uint32_t *passes)
{
    for (uint32_t seen = atomic_fetch_or(passes, BARRED) | BARRED; seen != BARRED; seen = atomic_load(passes))
        os_wait(passes, seen, NEVER, "a file's transfers to end");
}

void gate_close(struct gate *gate)
{
    os_mutex_lock(&gate->closer);
    bar(&gate->passes[true]); /* first, so that no read waits for a slow write */
    bar(&gate->passes[false]);
}

void gate_open(struct gate *gate)
{
    gate->passes[false] = 0;
    gate->passes[true] = 0;
    os_mutex_unlock(&gate->closer);
}
