#include "object/packer_desks.h"

#include "object/vm.h"

bool desks_open(struct desks *desks, struct vm *vm, uint32_t count, size_t size, size_t alignment)
{
    desks->size = round_up(size, alignment);
    desks->count = count;
    desks->memory_size = count * desks->size + alignment;
    desks->memory = vm_allocate(vm, desks->memory_size);
    if (desks->memory)
        desks->first = (char *)desks->memory + -(uintptr_t)desks->memory % alignment;
    return desks->memory != NULL;
}

void desks_close(struct desks *desks, struct vm *vm)
{
    if (desks->memory)
        vm_free(vm, desks->memory, desks->memory_size);
    desks->memory = NULL;
}

/* The lowest is the likeliest to be in the processor's cache. */
static char *try_take(struct desks *desks)
{
    uint32_t taken = desks->taken;

    for (uint32_t free = 0; (free = (uint32_t)__builtin_ctz(~taken)) < desks->count;)
        if (atomic_compare_exchange_weak(&desks->taken, &taken, taken | UINT32_C(1) << free))
            return desks->first + free * desks->size;
    return NULL;
}

char *desk_take(struct desks *desks)
{
    char *desk = NULL;

    ASSERT_NO_LOCK();
    while (!(desk = try_take(desks)))
        EVENT_AWAIT(&desks->returned, desks->taken + 1 != UINT32_C(1) << desks->count, "a work area")
    return desk;
}

void desk_give(struct desks *desks, const char *desk)
{
    atomic_fetch_and(&desks->taken, ~(UINT32_C(1) << (size_t)(desk - desks->first) / desks->size));
    event_signal(&desks->returned);
}
