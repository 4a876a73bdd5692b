#include "support/inside.h"

#include "access/pin.h"
#include "map/serve.h"
#include "map/trails.h"
#include "object/huge.h"
#include "object/removal.h"
#include "object/window.h"
#include "os/memory.h"
#include "writeback/cleaner.h"

#include <signal.h>

static bool has_sleepers(const struct event *event)
{
    return (event->word & EVENT_SLEEPERS) != 0;
}

bool is_page_awaited(quire_object *object, uint64_t offset)
{
    const struct handle *handle = handle_of(object);
    struct section section;

    section_describe(&section, handle->object, offset >> handle->shift);
    return has_sleepers(&section.stripe->changed);
}

bool is_object_awaited(quire_object *object)
{
    return has_sleepers(object_event(handle_of(object)->object));
}

bool is_room_awaited(quire_object *object)
{
    const struct vm *vm = handle_of(object)->vm;

    return has_sleepers(&vm->written) || has_sleepers(&vm->frames.freed);
}

bool is_cleaning(quire_object *object)
{
    return cleaner_is_active(handle_of(object)->object);
}

bool is_left_alone(quire_object *object)
{
    const struct alarm *daemon = &handle_of(object)->vm->daemon;

    return has_sleepers(&daemon->call) && daemon->due > os_now() + 60 * SECOND && !is_cleaning(object);
}

uint32_t spares_kept(quire_object *object)
{
    return handle_of(object)->object->vm->frames.spares.kept;
}

uint32_t huge_tables(quire_object *object)
{
    const struct object *inner = handle_of(object)->object;
    uint32_t count = 0;

    for (uint64_t index = 0; index < inner->window->pages; index += table_pages(inner->window))
        count += window_is_huge(inner, index);
    return count;
}

bool window_had_huge(quire_object *object)
{
    return handle_of(object)->object->window->had_huge;
}

bool is_posted(const struct quire_span *span)
{
    return span->data && !span->reserved[SPAN_PAGES];
}

void *arena_address(quire_object *object)
{
    return handle_of(object)->arena;
}

void *spare_address(quire_object *object, uint32_t slot)
{
    const struct spares *spares = &handle_of(object)->vm->frames.spares;

    return slot < spares->slots ? spare_data(spares, slot) : NULL;
}

struct page *stall_in_page(quire_object *object, uint64_t offset)
{
    const struct handle *handle = handle_of(object);
    struct page *page =
        page_of(handle->vm, object_frame(&handle->vm->frames, handle->object, offset >> handle->shift));

    page->refs += REFS_READER;
    return page;
}

void stall_end(struct page *page)
{
    page->refs -= REFS_READER;
}

struct removal *stall_in_eviction(quire_object *object, uint64_t offset, bool has_cleared)
{
    struct removal *removal = os_allocate(sizeof *removal);
    const struct handle *handle = handle_of(object);
    uint64_t index = offset >> handle->shift;
    struct section section;

    if (!removal)
        os_abort(__FILE__, __LINE__, "there is memory for a removal");
    removal_start(removal, handle->vm);
    removal->keeps_memory = has_cleared;
    section_lock(&section, handle->object, index);
    uint32_t id = section_frame(&section, index);
    if (id == NO_FRAME || !page_close(&section, id, REFS_PINS | REFS_READERS))
        os_abort(__FILE__, __LINE__, "the page is resident and not in use");
    page_remove(removal, &section, id, false);
    section_unlock(&section);
    if (has_cleared)
        window_clear(handle->object, index, index + 1);
    return removal;
}

void stall_eviction_end(struct removal *removal)
{
    removal_end(removal);
    os_free(removal);
}

void stall_in_sweep(quire_object *object, bool stalls)
{
    struct window *window = handle_of(object)->object->window;
    uint64_t end = window->pages >> window->table_shift;

    lock_acquire(&window->lock);
    window->renewing = stalls ? (struct range){end - 1, end} : (struct range){0, 0};
    window->object->vm->sweeps += stalls ? 1 : UINT32_MAX;
    lock_release(&window->lock);
}

void stall_under_barrier(quire_object *object, bool stalls)
{
    if (stalls)
        object_bar(handle_of(object)->object);
    else
        object_lower_barrier(handle_of(object)->object);
}

void serve_report_of_store(quire_object *object, uint64_t offset, uint64_t time)
{
    const struct handle *handle = handle_of(object);
    struct os_page_fault fault = {
        .address = (uintptr_t)handle->object->window->base + offset, .time = time, .write = true};
    struct serving serving = {.faults = faults_of(handle->vm), .fault = &fault, .object = handle->object};

    serve_fault(&serving);
}

void raise_under_stripe(quire_object *object, int number)
{
    struct section section;

    section_lock(&section, handle_of(object)->object, 0);
    (void)raise(number);
    section_unlock(&section);
}

uint32_t lead_after_fault(quire_object *object, uint64_t page)
{
    static struct trails trails;
    const struct handle *handle = handle_of(object);

    return trails_note_load(&trails, handle->object, page << handle->shift, false).lead;
}

uint32_t slot_in_swap(quire_object *object, uint64_t offset)
{
    const struct handle *handle = handle_of(object);
    struct section section;

    section_lock(&section, handle->object, offset >> handle->shift);
    uint32_t slot =
        index_peek(&handle->vm->frames, section.tree, section_key(&section, offset >> handle->shift));
    section_unlock(&section);
    return slot >= SLOT_BLOCK ? slot : 0;
}
