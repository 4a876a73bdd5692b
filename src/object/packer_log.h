/*
 * The records that are in memory, in the order of their making. They lie end to end in a list of frames, and
 * one may run on into the next frame. A frame is freed with its last live record. Every function needs the
 * packer's lock.
 */
#ifndef QUIRE_OBJECT_PACKER_LOG_H
#define QUIRE_OBJECT_PACKER_LOG_H

#include "object/packer_entries.h"

/* The most frames that one record adds. */
#define RECORD_FRAMES 2

/* The log may take half of write-back's reserve, since the pages that it is given are about to leave. */
static inline uint32_t log_frames_left(const struct vm *vm)
{
    return vm->frames.reserve / 2;
}

/* Grains in the log's frames that no live record has. It needs no lock. */
static inline uint64_t log_waste(const struct vm *vm)
{
    uint64_t all = (uint64_t)vm->packer.frame_count * GRAINS;

    return all - min_u64(all, load_relaxed(&vm->packer.log.live));
}

/* Copies a record in, and fills in its entry. False if there is no free frame. */
bool log_append(struct vm *vm, const struct record *record);

void log_copy(const struct vm *vm, const struct entry *entry, void *to);

/* The entry is then the caller's to change. */
void log_remove(struct vm *vm, const struct entry *entry);

/* Whether a record lies in the older half of the log. */
bool log_is_old(const struct vm *vm, const struct entry *entry);

/* A walk over the live records that start in one frame. */
struct log_walk {
    uint32_t frame, next;
};

static inline struct log_walk log_walk_over(const struct vm *vm, uint32_t frame)
{
    return (struct log_walk){frame, info_of(vm, frame)->packed.first};
}

/* NULL at the end. */
struct entry *log_walk_on(const struct vm *vm, struct log_walk *walk);

/* The frames that log_compact() looks at. */
#define COMPACT_FRAMES 32

/* Closes the gaps in the frames at the cursor if they add up to `least` frames, and moves the cursor on. */
void log_compact(struct vm *vm, uint32_t least);

/* Moves a frame's contents to another. False if there is no free one. */
bool log_move_frame(struct vm *vm, uint32_t id);

#endif
