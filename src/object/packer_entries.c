#include "object/packer_entries.h"

_Static_assert(sizeof(struct entry) == 8, "a column's cell is a power of two");

static uint64_t capacity(const struct entries *entries)
{
    return min_u64(entries->column.count * (COLUMN_CHUNK / sizeof(struct entry)), FIRST_ENTRY - 64);
}

bool entries_make_room(struct vm *vm, uint32_t count)
{
    struct packer *packer = &vm->packer;

    tables_lock(&vm->swap.tables);
    lock_acquire(&packer->lock);
    uint64_t needed = (uint64_t)packer->entries.used + count;
    lock_release(&packer->lock);

    bool has_room = column_cover(&vm->swap.tables, &packer->entries.column, &packer->lock,
                                 needed * sizeof(struct entry)) &&
                    needed <= capacity(&packer->entries);
    tables_unlock(&vm->swap.tables);
    return has_room;
}

uint32_t entry_take(struct vm *vm)
{
    struct entries *entries = &vm->packer.entries;
    uint32_t number = entries->first_free;

    ASSERT_LOCKED(&vm->packer.lock);
    if (entries->used < entries->end && !entries->are_being_marked)
        entries->first_free = entry_at(vm, number)->unit;
    else if (entries->end < capacity(entries))
        number = entries->end++;
    else
        return NO_ENTRY;
    entries->used++;
    return number;
}

void entry_give(struct vm *vm, uint32_t number)
{
    struct entries *entries = &vm->packer.entries;

    *entry_at(vm, number) = (struct entry){.unit = entries->first_free % FIRST_ENTRY, .state = ENTRY_FREE};
    entries->first_free = number;
    entries->used--;
}

void entries_rest(struct vm *vm, bool is_last)
{
    struct packer *packer = &vm->packer;
    struct column entries = {0};
    struct column counts = {0};

    tables_lock(&vm->swap.tables);
    lock_acquire(&packer->lock);
    if (is_last || !packer->entries.used) {
        entries = packer->entries.column;
        counts = packer->spill.counts;
        packer->entries = (struct entries){0};
        packer->spill.counts = (struct column){0};
    }
    lock_release(&packer->lock);
    column_free(&vm->swap.tables, entries);
    column_free(&vm->swap.tables, counts);
    tables_unlock(&vm->swap.tables);
}
