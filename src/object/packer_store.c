#include "object/packer_store.h"

#include "object/packer_log.h"
#include "object/packer_share.h"
#include "object/packer_spill.h"

#include <errno.h>
#include <string.h>

/* After so many pages in a row that do not compress, an object's pages go straight to swap. */
#define POOR_RUN 32

/* One in this many is then still tried, and two good ones in a row end that. */
#define PROBE_EVERY 64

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
    return load_relaxed(&probe_of(object)->poor) < POOR_RUN;
}

/* Gives the length, or 0 if the page would not shrink by an eighth. It is then quicker to read as it is. */
static size_t compress(const struct object *object, char *desk, const char *page)
{
    struct vm *vm = object->vm;
    struct probe *probe = probe_of(object);
    size_t size = vm->frames.page_size;
    size_t length = vm->packer.codec->compress(desk + round_up(record_room(vm), CACHE_LINE), page, size,
                                               desk + sizeof(struct record), size - size / 8);
    uint32_t was = load_relaxed(&probe->poor);
    uint32_t poor = length ? (was > POOR_RUN ? POOR_RUN : 0) : (uint32_t)min_u64(was, POOR_RUN) + 1;

    if (poor != was)
        store_relaxed(&probe->poor, poor);
    return length;
}

void packer_probe(const struct object *object, const char *page, uint32_t count)
{
    struct desks *codecs = &object->vm->packer.codecs;
    struct probe *probe = probe_of(object);

    if (packer_wants_page(object) || atomic_fetch_add(&probe->passed, count) + count < PROBE_EVERY)
        return;
    probe->passed = 0;

    char *desk = desk_take(codecs);
    compress(object, desk, page);
    desk_give(codecs, desk);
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
    for (int i = 0; i < SPILLS_AT_ONCE && share_is_overrun(vm) && spill_some(vm, log_is_full(vm)); i++)
        continue;
    spill_if_due(vm);
    return entries_make_room(vm, PACK_MOST) ? 0 : -ENOMEM;
}

static void make_record(const struct object *object, char *desk, const char *page)
{
    struct record *record = (void *)desk;
    size_t size = object->vm->frames.page_size;
    size_t length = compress(object, desk, page);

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
        entry_at(vm, inner)->is_spilling = false; /* the spill may know this number as a dead record's */
        *entry = (struct entry){.unit = inner % FIRST_ENTRY, .state = ENTRY_RESERVED, .block = block};
    }
    lock_release(&vm->packer.lock);
    return inner != NO_ENTRY;
}
