#include "object/group.h"

#include "object/vm.h"

/* One instruction may need several pages at once, and each of a few threads its own. */
#define CEILING_LEAST 16

void groups_init(struct vm *vm)
{
    vm->groups.end = 1;
    vm->groups.numbers = layout_array(&vm->frames.layout, ARRAY_GROUPS);
    vm->groups.all[0].cleaned = vm->groups.all[0].sheltered = FRAME_LIST_EMPTY;
    vm->groups.all[0].ceiling = NO_CEILING;
}

uint64_t groups_floor_bytes(const struct vm *vm, uint64_t budget)
{
    uint64_t bytes = 0;

    for (const struct group *group = vm->groups.all + 1; group < vm->groups.all + vm->groups.end; group++)
        bytes += group->vm ? min_u64(amount_pages(group->settings.floor, budget, 0), QUIRE_MAX_BUDGET) : 0;
    return bytes;
}

static uint64_t floor_asked(const struct vm *vm, const struct group *group, uint32_t count)
{
    return group->vm ? min_u64(amount_pages(group->settings.floor, count, vm->frames.shift), vm->frames.most)
                     : 0;
}

void groups_apply(struct vm *vm)
{
    struct group *end = vm->groups.all + vm->groups.end;
    uint32_t count = vm->frames.count;
    uint64_t most = min_u64(floors_most(vm->budget) >> vm->frames.shift, count - count / 16);
    uint64_t asked = 0;

    for (const struct group *group = vm->groups.all + 1; group < end; group++)
        asked += floor_asked(vm, group, count);
    for (struct group *group = vm->groups.all + 1; group < end; group++) {
        uint64_t floor = floor_asked(vm, group, count);
        uint64_t ceiling = amount_pages(group->settings.ceiling, count, vm->frames.shift);

        group->ceiling = ceiling < count ? (uint32_t)max_u64(ceiling, CEILING_LEAST) : NO_CEILING;
        group->floor = (uint32_t)min_u64(asked > most ? floor * most / asked : floor, ceiling);
    }
}

static uint32_t own_cleanable(const struct group *group)
{
    return less_or_zero(group->dirty_in_files, group->write_pinned_in_files);
}

uint32_t group_cleanable(const struct vm *vm, uint32_t number)
{
    uint64_t others = vm->files.pinned;

    if (number)
        return own_cleanable(&vm->groups.all[number]);
    for (const struct group *group = vm->groups.all + 1; group < vm->groups.all + vm->groups.end; group++)
        others += own_cleanable(group);
    return less_or_zero(vm->files.pages, others);
}
