#include "os/fault.h"

#include <stdatomic.h>

static _Atomic(os_fault_hook *) installed;

void os_fault_set(os_fault_hook *hook)
{
    atomic_store(&installed, hook);
}

int os_fault_transfer(enum os_call call, size_t *length)
{
    os_fault_hook *hook = atomic_load_explicit(&installed, memory_order_acquire);

    return hook ? hook(call, length) : 0;
}

int os_fault(enum os_call call)
{
    size_t none = 0;

    return os_fault_transfer(call, &none);
}
