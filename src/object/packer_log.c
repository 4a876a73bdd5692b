#include "object/packer_log.h"

#include <string.h>

/* A place in the log. */
struct spot {
    uint32_t frame, offset;
};

static char *data_at(const struct vm *vm, struct spot spot)
{
    return frame_data(&vm->frames, spot.frame) + ((size_t)spot.offset << grain_shift(vm));
}

static struct spot spot_of(const struct entry *entry)
{
    return (struct spot){entry->unit, entry->offset};
}

/* Of `grains` from a spot on, those that lie in its frame. */
static uint32_t part_at(struct spot spot, uint32_t grains)
{
    return (uint32_t)min_u64(grains, GRAINS - spot.offset);
}

/* For no more grains than part_at() gives. */
static struct spot spot_after(const struct vm *vm, struct spot spot, uint32_t grains)
{
    spot.offset += grains;
    return spot.offset < GRAINS ? spot : (struct spot){info_of(vm, spot.frame)->next, 0};
}

static void set_spot(struct entry *entry, struct spot spot)
{
    entry->unit = spot.frame % FIRST_ENTRY;
    entry->offset = spot.offset % GRAINS;
}

/* Adds a record to the live grains of its frames, or with a `sign` of -1 takes it off them. */
static void count_live(const struct vm *vm, const struct entry *entry, int sign)
{
    struct page_info *info = info_of(vm, entry->unit);
    int part = (int)part_at(spot_of(entry), entry->grains);

    info->packed.live = (uint16_t)(info->packed.live + sign * part);
    if (part < entry->grains) {
        info = info_of(vm, info->next);
        info->packed.live = (uint16_t)(info->packed.live + sign * (entry->grains - part));
    }
}

static void count_record(struct vm *vm, const struct entry *entry, int sign)
{
    struct log *log = &vm->packer.log;
    uint64_t grains = (uint64_t)(int64_t)(sign * entry->grains);

    count_live(vm, entry, sign);
    store_relaxed(&log->live, load_relaxed(&log->live) + grains);
    vm_count(vm, COUNTER(compressed_pages), (uint64_t)(int64_t)sign);
    vm_count(vm, COUNTER(compressed_data_bytes), grains << grain_shift(vm));
}

static void end_records(const struct vm *vm, struct spot spot)
{
    if (spot.offset < GRAINS)
        memset(data_at(vm, spot), 0, sizeof(struct record));
}

static void add_frame(struct vm *vm, uint32_t id)
{
    struct log *log = &vm->packer.log;
    struct page_info *info = info_of(vm, id);

    frame_set_use(&vm->frames, id, FRAME_PACKED);
    info->packed.first = info->packed.live = 0;
    info->packed.serial = log->serial++;
    frame_list_append(&vm->frames, &log->frames, id);
    vm->packer.frame_count++;
    vm_count(vm, COUNTER(compressed_bytes), vm->frames.page_size);
}

static void pass_cursors(struct log *log, uint32_t from, uint32_t to)
{
    for (int i = 0; i < LOG_CURSORS; i++)
        log->cursors[i] = log->cursors[i] == from ? to : log->cursors[i];
}

static void free_if_empty(struct vm *vm, uint32_t id)
{
    struct log *log = &vm->packer.log;

    if (info_of(vm, id)->packed.live)
        return;
    if (id == log->frames.last)
        log->end = GRAINS;
    pass_cursors(log, id, info_of(vm, id)->next);
    frame_list_remove(&vm->frames, &log->frames, id);
    vm->packer.frame_count--;
    vm_count(vm, COUNTER(compressed_bytes), -(uint64_t)vm->frames.page_size);
    frames_give(&vm->frames, &id, 1);
}

bool log_append(struct vm *vm, const struct record *record)
{
    struct log *log = &vm->packer.log;
    uint32_t grains = record_grains(vm, record->length);
    uint32_t needed = (log->end + grains - 1) / GRAINS;
    uint32_t ids[RECORD_FRAMES] = {NO_FRAME, NO_FRAME};
    uint32_t taken = needed ? frames_take(&vm->frames, ids, needed, log_frames_left(vm)) : 0;

    if (taken < needed) {
        frames_give(&vm->frames, ids, taken);
        return false;
    }
    struct spot start = {log->frames.last, log->end};
    for (uint32_t i = 0; i < taken; i++)
        add_frame(vm, ids[i]);
    if (start.offset == GRAINS)
        start = (struct spot){ids[0], 0};

    uint32_t part = part_at(start, grains);
    size_t bytes = (size_t)part << grain_shift(vm);
    memcpy(data_at(vm, start), record, opaque_length(bytes));
    log->end = start.offset + part;
    if (part < grains) {
        log->end = grains - part;
        info_of(vm, log->frames.last)->packed.first = (uint16_t)log->end;
        memcpy(frame_data(&vm->frames, log->frames.last), (const char *)record + bytes,
               opaque_length((size_t)log->end << grain_shift(vm)));
    }
    end_records(vm, (struct spot){log->frames.last, log->end});

    struct entry *entry = entry_at(vm, record->entry);
    *entry = (struct entry){.state = ENTRY_LOGGED, .grains = grains % (2 * GRAINS)};
    set_spot(entry, start);
    count_record(vm, entry, 1);
    return true;
}

void log_copy(const struct vm *vm, const struct entry *entry, void *to)
{
    struct spot start = spot_of(entry);
    uint32_t part = part_at(start, entry->grains);
    size_t bytes = (size_t)part << grain_shift(vm);

    memcpy(to, data_at(vm, start), opaque_length(bytes));
    if (part < entry->grains)
        memcpy((char *)to + bytes, data_at(vm, spot_after(vm, start, part)),
               opaque_length((size_t)(entry->grains - part) << grain_shift(vm)));
}

void log_remove(struct vm *vm, const struct entry *entry)
{
    count_record(vm, entry, -1);
    if (part_at(spot_of(entry), entry->grains) < entry->grains)
        free_if_empty(vm, info_of(vm, entry->unit)->next);
    free_if_empty(vm, entry->unit);
}

bool log_is_old(const struct vm *vm, const struct entry *entry)
{
    const struct log *log = &vm->packer.log;
    uint32_t oldest = info_of(vm, log->frames.first)->packed.serial;

    return info_of(vm, entry->unit)->packed.serial - oldest < (log->serial - oldest) / 2;
}

/* A dead record keeps its start, which still gives its length. Its entry has since gone elsewhere. */
struct entry *log_walk_on(const struct vm *vm, struct log_walk *walk)
{
    while (walk->next < GRAINS) {
        struct spot spot = {walk->frame, walk->next};
        struct record record;

        memcpy(&record, data_at(vm, spot), sizeof record);
        if (!record.length)
            break;
        walk->next += record_grains(vm, record.length);

        struct entry *entry = entry_of_record(vm, record.entry);
        if (entry->state == ENTRY_LOGGED && entry->unit == spot.frame && entry->offset == spot.offset)
            return entry;
    }
    return NULL;
}

static void move_record(const struct vm *vm, struct entry *entry, struct spot to)
{
    struct spot from = spot_of(entry);

    if (from.frame == to.frame && from.offset == to.offset)
        return;
    count_live(vm, entry, -1);
    set_spot(entry, to);
    count_live(vm, entry, 1);
    for (uint32_t left = entry->grains, part = 0; left; left -= part) {
        part = part_at(from, part_at(to, left));
        memmove(data_at(vm, to), data_at(vm, from), opaque_length((size_t)part << grain_shift(vm)));
        from = spot_after(vm, from, part);
        to = spot_after(vm, to, part);
    }
}

/* Takes `to` on into the next frame, whose records then start where it stands, unless that frame is `after`.
 */
static void enter_next(const struct vm *vm, struct spot *to, uint32_t after)
{
    *to = (struct spot){info_of(vm, to->frame)->next, to->offset - GRAINS};
    if (to->frame != after)
        info_of(vm, to->frame)->packed.first = (uint16_t)to->offset;
}

/* Records slide towards the old end, so they keep their order and need no other frame. */
static void slide(struct vm *vm, struct log_walk *walks, uint32_t count, uint32_t after)
{
    struct spot to = {walks[0].frame, walks[0].next};

    for (uint32_t i = 0; i < count; i++) {
        for (struct entry *entry = NULL; (entry = log_walk_on(vm, &walks[i]));) {
            if (to.offset == GRAINS)
                enter_next(vm, &to, after);
            move_record(vm, entry, to);
            to.offset += entry->grains;
            if (to.offset > GRAINS)
                enter_next(vm, &to, after);
        }
    }
    if (to.frame != after)
        end_records(vm, to);
    for (uint32_t i = 0; i < count; i++)
        free_if_empty(vm, walks[i].frame);
    free_if_empty(vm, after);
}

/* The last frame is left out, since records are being added to it. */
void log_compact(struct vm *vm, uint32_t least)
{
    struct log *log = &vm->packer.log;
    struct log_walk walks[COMPACT_FRAMES];
    uint32_t id = log->cursors[CURSOR_COMPACT] == NO_FRAME ? log->frames.first : log->cursors[CURSOR_COMPACT];
    uint32_t count = 0;
    uint32_t waste = 0;

    ASSERT_LOCKED(&vm->packer.lock);
    for (; id != log->frames.last && count < COMPACT_FRAMES; id = info_of(vm, id)->next) {
        walks[count++] = log_walk_over(vm, id);
        waste += GRAINS - info_of(vm, id)->packed.live;
    }
    log->cursors[CURSOR_COMPACT] = id == log->frames.last ? NO_FRAME : id;
    if (!count || waste < least * GRAINS)
        return;
    slide(vm, walks, count, id);

    /* The next round begins with the frame that this one has left part full. */
    if (log->cursors[CURSOR_COMPACT] != NO_FRAME)
        log->cursors[CURSOR_COMPACT] = info_of(vm, log->cursors[CURSOR_COMPACT])->previous;
}

bool log_move_frame(struct vm *vm, uint32_t id)
{
    struct log *log = &vm->packer.log;
    const struct page_info *old = info_of(vm, id);
    struct log_walk walk = log_walk_over(vm, id);
    uint32_t to = NO_FRAME;

    if (!frames_take(&vm->frames, &to, 1, log_frames_left(vm)))
        return false;
    struct page_info *info = info_of(vm, to);
    frame_set_use(&vm->frames, to, FRAME_PACKED);
    info->packed = old->packed;
    info->previous = old->previous;
    info->next = old->next;
    *(old->previous == NO_FRAME ? &log->frames.first : &info_of(vm, old->previous)->next) = to;
    *(old->next == NO_FRAME ? &log->frames.last : &info_of(vm, old->next)->previous) = to;
    memcpy(frame_data(&vm->frames, to), frame_data(&vm->frames, id), vm->frames.page_size);
    for (struct entry *entry = NULL; (entry = log_walk_on(vm, &walk));)
        set_spot(entry, (struct spot){to, entry->offset});
    pass_cursors(log, id, to);
    frames_give(&vm->frames, &id, 1);
    return true;
}
