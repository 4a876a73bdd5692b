/* The table that says where each record is. A function needs the packer's lock unless it says otherwise. */
#ifndef QUIRE_OBJECT_PACKER_ENTRIES_H
#define QUIRE_OBJECT_PACKER_ENTRIES_H

#include "object/vm.h"

#define NO_ENTRY UINT32_MAX

/* Records are measured in grains, of which a frame or a block has this many. */
#define GRAIN_BITS 9
#define GRAINS (UINT32_C(1) << GRAIN_BITS)

/* The start of a record, which fits in a grain. The bytes follow it. */
struct record {
    uint32_t entry;
    uint32_t length; /* a page's if the bytes are not compressed; 0 ends a frame's records */
};

enum entry_state {
    ENTRY_FREE,     /* `unit` is the next free one */
    ENTRY_LOGGED,   /* `unit` is the frame in which the record starts */
    ENTRY_SPILLED,  /* `unit` is the block in which it starts */
    ENTRY_RESERVED, /* the page has `block` for its next write, and `unit` is the entry with its record */
};

struct entry {
    unsigned unit : 30;
    unsigned state : 2;
    union {
        struct {
            unsigned offset : 16, grains : 15;
            unsigned is_spilling : 1; /* a copy of the record is on its way to swap */
        };
        uint32_t block;
    };
};

static inline unsigned grain_shift(const struct vm *vm)
{
    return vm->frames.shift - GRAIN_BITS;
}

static inline uint32_t record_grains(const struct vm *vm, uint32_t length)
{
    return (uint32_t)((sizeof(struct record) + length - 1) >> grain_shift(vm)) + 1;
}

/* The most bytes that a record takes. */
static inline size_t record_room(const struct vm *vm)
{
    return (size_t)(GRAINS + 1) << grain_shift(vm);
}

static inline struct entry *entry_at(const struct vm *vm, uint32_t number)
{
    ASSERT_LOCKED(&vm->packer.lock);
    ASSERT(number < vm->packer.entries.end);
    return column_cell(&vm->packer.entries.column, number, sizeof(struct entry));
}

/* The entry that has the record of that number. */
static inline struct entry *entry_of_record(const struct vm *vm, uint32_t number)
{
    struct entry *entry = entry_at(vm, number);

    return entry->state == ENTRY_RESERVED ? entry_at(vm, entry->unit) : entry;
}

/* Makes room for `count` more, which another thread may then take. No lock may be held. */
bool entries_make_room(struct vm *vm, uint32_t count);

/* NO_ENTRY if there is no room. */
uint32_t entry_take(struct vm *vm);
void entry_give(struct vm *vm, uint32_t number);

/* Frees the tables if no entry is in use, or if `is_last`. No lock may be held, and no spill be under way. */
void entries_rest(struct vm *vm, bool is_last);

#endif
