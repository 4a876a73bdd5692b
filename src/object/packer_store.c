#include "object/packer_store.h"

#include "object/packer_log.h"
#include "object/packer_share.h"
#include "object/packer_spill.h"

#include <errno.h>
#include <string.h>

/* After so many pages in a row that do not compress, an object's pages go straight to swap. */
#define POOR_RUN 32

/* So many are then still tried, between runs that grow with each failure up to the longest. */
#define PROBE_PAGES 2
#define PASS_MOST 512

/* Gaps may be this part of the log. Closing them then moves about four bytes for each that it frees. */
#define WASTE_PART 9

/* Two spills make room for more than PACK_MOST pages, unless the budget is so small that they are quick. */
#define SPILLS_AT_ONCE 2

static struct probe *probe_of(const struct object *object)
{
    return &object->vm->packer.probes[object->id % PROBES];
}

bool packer_wants_page(const struct object *object)
{
    struct probe *probe = probe_of(object);
    uint32_t poor = load_relaxed(&probe->poor);

    if (poor < POOR_RUN)
        return true;
    uint32_t passed = load_relaxed(&probe->passed);
    uint64_t run = min_u64(UINT64_C(16) * (poor - POOR_RUN + 1), PASS_MOST);

    store_relaxed(&probe->passed, passed + 1 < run + PROBE_PAGES ? passed + 1 : 0);
    return passed >= run;
}

static void note_outcome(const struct object *object, bool is_poor)
{
    struct probe *probe = probe_of(object);
    uint32_t poor = load_relaxed(&probe->poor);

    store_relaxed(&probe->poor, is_poor ? (uint32_t)min_u64(poor + 1, POOR_RUN + PASS_MOST) : 0);
}

/* A full log has only its gaps left to give, so it closes smaller ones. */
static bool needs_compacting(const struct vm *vm, bool is_full)
{
    uint64_t allowed = vm->packer.frame_count / (is_full ? 2 * WASTE_PART : WASTE_PART);

    return log_waste(vm) > max_u64(allowed, RECORD_FRAMES) * GRAINS;
}

void packer_compact(struct vm *vm)
{
    struct packer *packer = &vm->packer;
    bool is_full = log_is_full(vm);

    for (uint32_t rounds = packer->frame_count / (COMPACT_FRAMES - 1) + 2;
         rounds && needs_compacting(vm, is_full); rounds--) {
        lock_acquire(&packer->lock);
        log_compact(vm,
                    is_full || packer->frame_count < 2 * COMPACT_FRAMES ? 1 : COMPACT_FRAMES / WASTE_PART);
        lock_release(&packer->lock);
    }
}

int packer_make_room(struct vm *vm)
{
    packer_compact(vm);
    for (int i = 0; i < SPILLS_AT_ONCE && spill_some(vm, false); i++)
        continue;
    return entries_make_room(vm, PACK_MOST) ? 0 : -ENOMEM;
}

/* A page that would not shrink by an eighth is kept as it is, which is quicker to read. */
static void make_record(const struct object *object, char *desk, const char *page)
{
    struct vm *vm = object->vm;
    struct record *record = (void *)desk;
    size_t size = vm->frames.page_size;
    size_t length = vm->packer.codec->compress(desk + round_up(record_room(vm), CACHE_LINE), page, size,
                                               record + 1, size - size / 8);

    note_outcome(object, !length);
    if (!length)
        memcpy(record + 1, page, size);
    record->length = (uint32_t)(length ? length : size);
}

static int append(struct vm *vm, struct record *record)
{
    lock_acquire(&vm->packer.lock);
    record->entry = entry_take(vm);
    bool is_stored = record->entry != NO_ENTRY && log_append(vm, record);
    if (!is_stored && record->entry != NO_ENTRY)
        entry_give(vm, record->entry);
    lock_release(&vm->packer.lock);
    return is_stored ? 0 : -EAGAIN;
}

/* While swap takes spills, a full log only has to wait for the next. */
static int why_full(const struct vm *vm)
{
    int error = vm->packer.spill.error;

    if (!spill_has_room(vm))
        return vm->limits.swap ? -ENOSPC : -ENOMEM;
    return error ? error : -EAGAIN;
}

int packer_store(const struct object *object, char *desk, const char *page, uint32_t *name)
{
    struct vm *vm = object->vm;
    struct record *record = (void *)desk;

    if (log_is_full(vm))
        return why_full(vm);
    make_record(object, desk, page);

    int error = append(vm, record);
    *name = FIRST_ENTRY + record->entry;
    return error;
}

void packer_drop(struct vm *vm, uint32_t name)
{
    uint32_t number = name - FIRST_ENTRY;

    lock_acquire(&vm->packer.lock);
    const struct entry *entry = entry_of_record(vm, number);
    if (entry->state == ENTRY_LOGGED)
        log_remove(vm, entry);
    else
        spill_forget(vm, entry);
    if (entry_at(vm, number)->state == ENTRY_RESERVED)
        entry_give(vm, entry_at(vm, number)->unit);
    entry_give(vm, number);
    lock_release(&vm->packer.lock);
}

uint32_t packer_reserved_block(struct vm *vm, uint32_t name)
{
    lock_acquire(&vm->packer.lock);
    const struct entry *entry = entry_at(vm, name - FIRST_ENTRY);
    uint32_t block = entry->state == ENTRY_RESERVED ? entry->block : UINT32_MAX;
    lock_release(&vm->packer.lock);
    return block;
}

bool packer_reserve_block(struct vm *vm, uint32_t name, uint32_t block)
{
    lock_acquire(&vm->packer.lock);
    uint32_t inner = entry_take(vm);
    if (inner != NO_ENTRY) {
        struct entry *entry = entry_at(vm, name - FIRST_ENTRY);

        *entry_at(vm, inner) = *entry;
        *entry = (struct entry){.unit = inner % FIRST_ENTRY, .state = ENTRY_RESERVED, .block = block};
    }
    lock_release(&vm->packer.lock);
    return inner != NO_ENTRY;
}
