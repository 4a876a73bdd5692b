/* faults=signal: the faulting thread serves its own fault. */
#include "map/serve.h"
#include "os/trap.h"

static bool may_be_ours(uintptr_t address)
{
    return may_fault((const void *)address, 1); /* NOLINT(performance-no-int-to-ptr) */
}

/* 0 to try the access again. */
static int signal_for(const struct serving *serving, const struct os_trap *trap)
{
    if (serving->outcome == FORBIDDEN)
        return trap->may_be_load ? 0 : SIGSEGV;
    return serving->outcome == PAST_END || serving->outcome == FAILED ? SIGBUS : 0;
}

static int serve_trap(const struct os_trap *trap)
{
    struct window *window = directory_find(trap->address, NULL);

    if (!window)
        return trap->number;
    struct object *object = window->object;
    struct window_ops *ops = object->vm->window_ops;
    struct os_page_fault fault = {.address = trap->address, .write = trap->write};
    struct serving serving = {
        .faults = container_of(ops, struct faults, ops), .fault = &fault, .object = object};
    int verdict = trap->number;

    if (serving.faults->mechanism == (trap->number == SIGBUS ? BY_BUS_ERROR : BY_PROTECTION)) {
        serve_fault(&serving);
        if (!fault.write && (serving.demand.brought_in || serving.has_waited))
            os_trap_note_page_in();
        verdict = signal_for(&serving, trap);
    }
    object_release(object);
    return verdict;
}

int signals_catch(void)
{
    return os_traps_catch(may_be_ours, serve_trap);
}
