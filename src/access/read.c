#include "access/read.h"

#include "access/hit.h"
#include "object/holes.h"

/* Pages that are checked, copied and checked again together. */
#define RUN_PAGES 16

/* Copies that writers may spoil before the reader shuts them out. */
#define SETBACKS_MOST 3

#define BOUNCE_SIZE 4096

struct run {
    uint32_t count;
    uint32_t ids[RUN_PAGES];
    uint64_t states[RUN_PAGES];
};

/* Finds readable pages from `offset` on, all in the pool or all in the window. */
static ALWAYS_INLINE void find_run(const struct handle *handle, uint64_t offset, uint64_t pages,
                                   struct run *run)
{
    const struct object *object = handle->object;
    const struct frames *frames = &object->vm->frames;
    uint64_t index = offset >> frames->shift;
    uint64_t wanted = STATE_VALID | (object_in_window(object, index) ? STATE_WINDOW : 0);
    uint32_t count = 0;

    for (; count < min_u64(pages, RUN_PAGES); count++) {
        uint32_t id = guess_frame(handle, index + count);

        /* Each page's first miss, in the caches and in the TLB, then overlaps the others'. */
        expect_copy(frame_data(frames, id) + (count ? 0 : offset & (frames->page_size - 1)),
                    count ? CACHE_LINE : COPY_LEAD);
        if (unlikely(!(load_relaxed(&frames->pages[id].state) & STATE_VALID) ||
                     !frame_has(&frames->pages[id], object->id, index + count)))
            id = object_frame(frames, object, index + count);
        if (id == NO_FRAME)
            break;
        run->ids[count] = id;
        run->states[count] = load_acquire(&frames->pages[id].state);
        if ((run->states[count] & READ_MASK) != wanted ||
            !frame_has(&frames->pages[id], object->id, index + count))
            break;
    }
    run->count = count;
}

/* Pages with adjacent frames go in one copy, which is a third faster at 32 KiB. */
static void copy_from_pool(const struct frames *frames, const struct run *run, char *buffer, size_t length,
                           size_t skip)
{
    racy_begin();
    for (uint32_t i = 0, next = 0; length && i < run->count; i = next, skip = 0) {
        for (next = i + 1; next < run->count && run->ids[next] == run->ids[next - 1] + 1;)
            next++;
        size_t part = min_u64(length, ((size_t)(next - i) << frames->shift) - skip);

        memmove(buffer, frame_data(frames, run->ids[i]) + skip, part);
        buffer += part;
        length -= part;
    }
    racy_end();
}

static bool add_reader(struct page *page, uint64_t state)
{
    uint64_t refs = load_acquire(&page->refs);

    do {
        if (!(refs & REFS_OPEN) || (refs & REFS_READERS) == REFS_READERS || !page_unchanged(page, state))
            return false;
    } while (!atomic_compare_exchange_weak(&page->refs, &refs, refs + REFS_READER));
    return true;
}

/* A load from a window page that has left would map something in its place, so readers hold the pages. */
static bool copy_as_reader(const struct object *object, const struct run *run, char *buffer, size_t length,
                           uint64_t offset)
{
    struct page *pages = object->vm->frames.pages;
    uint32_t held = 0;

    while (held < run->count && add_reader(&pages[run->ids[held]], run->states[held]))
        held++;
    bool has_all = held == run->count;
    if (has_all) {
        racy_begin();
        memmove(buffer, object->window->base + offset, length);
        racy_end();
    }
    while (held)
        atomic_fetch_sub_explicit(&pages[run->ids[--held]].refs, REFS_READER, memory_order_release);
    return has_all;
}

static bool copy_from_window(const struct object *object, const struct run *run, char *buffer, size_t length,
                             uint64_t offset)
{
    char bounce[BOUNCE_SIZE];

    if (!may_fault(buffer, length))
        return copy_as_reader(object, run, buffer, length, offset);

    /* A fault on the buffer may need the very pages that are held. */
    for (size_t done = 0; done < length; done += sizeof bounce) {
        size_t part = opaque_length(min_u64(length - done, sizeof bounce));

        if (!copy_as_reader(object, run, bounce, part, offset + done))
            return false;
        memcpy(buffer + done, bounce, part);
    }
    return true;
}

static bool copy_run(const struct object *object, const struct run *run, char *buffer, size_t length,
                     uint64_t offset)
{
    const struct frames *frames = &object->vm->frames;
    bool is_whole = true;

    if (run->states[0] & STATE_WINDOW)
        is_whole = copy_from_window(object, run, buffer, length, offset);
    else
        copy_from_pool(frames, run, buffer, length, offset & (frames->page_size - 1));
    for (uint32_t i = 0; i < run->count; i++)
        is_whole &= page_unchanged(&frames->pages[run->ids[i]], run->states[i]);
    if (!is_whole)
        memset(buffer, 0, length); /* it may hold another object's bytes */
    return is_whole;
}

static size_t read_some(const struct handle *handle, uint32_t lane, char *buffer, size_t length,
                        uint64_t offset, uint64_t served)
{
    const struct object *object = handle->object;
    const struct frames *frames = &handle->vm->frames;
    uint64_t index = offset >> frames->shift;
    struct run run;

    /* One page at a time where the buffer can fault: filling it may evict the rest of a run, again and again.
     */
    find_run(handle, offset, may_fault(buffer, length) ? 1 : pages_in(handle->vm, offset + length) - index,
             &run);
    if (!run.count) {
        length = holes_peek(frames, object, offset, length);
        if (buffer)
            memset(buffer, 0, length);
        return length;
    }

    /* The size is read after the states, so that it and the bytes belong to the same moment. */
    uint64_t end =
        min_u64(min_u64(offset + length, (index + run.count) << frames->shift), object_size(object));
    if (end <= offset || (buffer && !copy_run(object, &run, buffer, end - offset, offset)))
        return 0;
    for (uint32_t i = 0; i < run.count; i++) {
        demand_note_use(handle, lane, served, index + i, run.ids[i], 0);
        remember_frame(handle, index + i, run.ids[i]);
    }
    return end - offset;
}

size_t read_cached(const struct handle *handle, uint32_t lane, char *buffer, size_t length, uint64_t offset,
                   uint64_t served)
{
    size_t page_size = handle->vm->frames.page_size;
    size_t done = 0;

    /* Stopping inside a page means the object's end. What is appended later is not part of this read. */
    for (size_t part = 1; part && done < length && (!done || (offset + done) % page_size == 0); done += part)
        part = read_some(handle, lane, buffer ? buffer + done : NULL, length - done, offset + done, served);
    return done;
}

/* For a reader that writers keep overtaking: copies from one page under that page's lock, if it gets it. */
static size_t read_locked(const struct object *object, uint32_t id, char *buffer, size_t length,
                          uint64_t offset)
{
    const struct frames *frames = &object->vm->frames;
    struct page *page = &frames->pages[id];
    uint64_t index = offset >> frames->shift;
    uint64_t state = load_acquire(&page->state);

    if (!frame_has(page, object->id, index) || !page_try_lock(page, state))
        return 0;
    uint64_t end =
        max_u64(min_u64(min_u64(offset + length, (index + 1) << frames->shift), object_size(object)), offset);
    racy_begin(); /* with stores through pins and mappings */
    memmove(buffer, page_data(object, index, id) + offset % frames->page_size, end - offset);
    racy_end();
    atomic_fetch_and_explicit(&page->state, ~STATE_LOCKED, memory_order_release);
    return end - offset;
}

/* Copies what is there. True if that was the rest of the read, or the rest of the object. */
static bool copy_on(struct reading *reading)
{
    const struct handle *handle = reading->handle;
    const struct object *object = handle->object;
    char *buffer = reading->buffer ? reading->buffer + reading->done : NULL;
    uint64_t offset = reading->offset + reading->done;
    size_t left = reading->length - reading->done;
    size_t part = 0;

    if (reading->setbacks++ >= SETBACKS_MOST && buffer && !may_fault(buffer, left)) {
        uint32_t id = object_frame(&handle->vm->frames, object, offset >> handle->shift);

        part = id == NO_FRAME ? 0 : read_locked(object, id, buffer, left, offset);
    }
    if (!part)
        part = read_cached(handle, os_lane(), buffer, left, offset, reading->demand.served);
    reading->done += part;
    reading->setbacks = part ? 0 : reading->setbacks;
    return part == left || (part && ((offset + part) & handle->page_mask));
}

/* Gives the zeros that demand_page() found. True as for copy_on(). */
static bool copy_zeros(struct reading *reading)
{
    uint64_t end = min_u64(reading->demand.zeros_end, reading->offset + reading->length);

    if (end <= reading->offset + reading->done)
        return false;
    if (reading->buffer)
        memset(reading->buffer + reading->done, 0, end - reading->offset - reading->done);
    reading->done = end - reading->offset;
    return reading->done == reading->length || (end & reading->handle->page_mask);
}

/* The usual end of a miss: the rest of the read lies in the page that it has just brought in. */
static bool copy_brought_in(struct reading *reading)
{
    const struct handle *handle = reading->handle;
    uint32_t id = reading->demand.last_frame;
    uint64_t offset = reading->offset + reading->done;
    size_t left = reading->length - reading->done;

    if (id == NO_FRAME || !reading->buffer || !within_page(handle, left, offset) ||
        !copy_out(handle, &handle->pages[id], spot_in(handle, id, left, offset),
                  reading->buffer + reading->done))
        return false;
    handle_moves_to(handle, os_local.lane, id);
    reading->done = reading->length;
    return true;
}

static int read_step(struct operation *operation)
{
    struct reading *reading = container_of(operation, struct reading, demand.operation);
    const struct handle *handle = reading->handle;
    bool has_missed = reading->has_missed;

    if (!has_missed && (copy_brought_in(reading) || copy_on(reading)))
        return STEP_DONE;
    reading->has_missed = false;
    if (reading->offset + reading->done >= object_size(handle->object))
        return STEP_DONE;

    size_t done = reading->done;
    int result = (has_missed ? demand_absent : demand_page)(&reading->demand,
                                                            (reading->offset + done) >> handle->shift);
    if (reading->demand.zeros_end && copy_zeros(reading))
        return STEP_DONE;

    /* The page is there, and a writer has it. */
    return result == STEP_AGAIN && reading->done == done && reading->setbacks > SETBACKS_MOST ? STEP_PAUSE
                                                                                              : result;
}

void read_start(struct reading *reading, const struct handle *handle, char *buffer, size_t length,
                uint64_t offset)
{
    demand_init(&reading->demand, read_step, reader_of(handle), pages_in(handle->vm, offset + length), false);
    reading->handle = handle;
    reading->buffer = buffer;
    reading->length = length;
    reading->offset = offset;
    reading->done = reading->setbacks = 0;
    reading->has_missed = false;
}

ssize_t read_run(struct reading *reading, bool no_wait)
{
    int error = no_wait ? demand_poll(&reading->demand, reading->offset >> reading->handle->shift)
                        : operation_run(&reading->demand.operation);

    return error ? error : (ssize_t)reading->done;
}
