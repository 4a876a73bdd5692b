#include "object/packer.h"

#include "object/vm.h"

int packer_open(struct vm *vm)
{
    vm->packer.lock.rank = RANK_PACKER;
    return 0;
}

void packer_close(struct vm *vm)
{
    (void)vm;
}

bool packer_tidy(struct vm *vm)
{
    (void)vm;
    return false;
}

bool packer_relocate(struct vm *vm, uint32_t id)
{
    (void)vm;
    (void)id;
    return false;
}
