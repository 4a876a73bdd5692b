#include "os/gate.h"

void os_gate_init(struct os_gate *gate)
{
    *gate = (struct os_gate){0};
    os_mutex_init(&gate->lock);
    os_cond_init(&gate->changed);
}

void os_gate_destroy(struct os_gate *gate)
{
    pthread_cond_destroy(&gate->changed);
    pthread_mutex_destroy(&gate->lock);
}

bool os_gate_try_enter(struct os_gate *gate, bool write)
{
    pthread_mutex_lock(&gate->lock);
    bool enters = !gate->is_barred[write];
    gate->inside[write] += enters;
    pthread_mutex_unlock(&gate->lock);
    return enters;
}

void os_gate_leave(struct os_gate *gate, bool write)
{
    pthread_mutex_lock(&gate->lock);
    if (--gate->inside[write] == 0 && gate->is_barred[write])
        pthread_cond_broadcast(&gate->changed);
    pthread_mutex_unlock(&gate->lock);
}

static void await_unbarred(struct os_gate *gate, bool write)
{
    while (gate->is_barred[write])
        os_cond_wait(&gate->changed, &gate->lock, NEVER);
}

void os_gate_enter(struct os_gate *gate, bool write)
{
    pthread_mutex_lock(&gate->lock);
    await_unbarred(gate, write);
    gate->inside[write]++;
    pthread_mutex_unlock(&gate->lock);
}

static void bar(struct os_gate *gate, bool write)
{
    gate->is_barred[write] = true;
    while (gate->inside[write])
        os_cond_wait(&gate->changed, &gate->lock, NEVER);
}

void os_gate_close(struct os_gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    await_unbarred(gate, true);
    bar(gate, true); /* first, so that no read waits for a slow write */
    bar(gate, false);
    pthread_mutex_unlock(&gate->lock);
}

void os_gate_open(struct os_gate *gate)
{
    pthread_mutex_lock(&gate->lock);
    gate->is_barred[false] = gate->is_barred[true] = false;
    pthread_cond_broadcast(&gate->changed);
    pthread_mutex_unlock(&gate->lock);
}
