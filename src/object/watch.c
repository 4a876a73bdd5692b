#include "object/watch.h"

#include "object/vm.h"

int watch_configure(struct vm *vm, const struct settings *settings)
{
    (void)vm;
    (void)settings;
    return 0;
}

void watch_resize(struct vm *vm)
{
    (void)vm;
}

uint64_t watch_tidy(struct vm *vm)
{
    (void)vm;
    return NEVER;
}

void watch_stop(struct vm *vm)
{
    (void)vm;
}

void watch_forget_parent(struct vm *vm)
{
    (void)vm;
}
