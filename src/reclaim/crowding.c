#include "reclaim/crowding.h"

#include "object/areas.h"
#include "object/window.h"
#include "reclaim/victims.h"
#include "writeback/cleaner.h"

/* A round takes one section in so many. */
#define TURNS 8

/* The daemon polls for the end of a round's writes, and often, since faults are waiting. */
#define LOOK_EVERY (2 * MILLISECOND)

/* A slow or busy store's cleaner may never rest. All the rounds together then wait two seconds for it. */
#define PATIENCE (250 * MILLISECOND)

static void shed_from(struct object *object, uint32_t turn)
{
    uint64_t pages = object->window->pages;
    struct operation unheeded = {0};

    for (uint64_t index = 0; (index = object_next(object, index, pages, MARK_PRESENT)) < pages;
         index = section_end_of(index)) {
        struct range range = {index, section_end_of(index)};

        if (tree_of(index) % TURNS == turn) {
            reclaim_range(&unheeded, object, &range);
            cleaner_request(object, index, range.end);
        }
    }
}

/* Says whether any mapped object is being written. */
static bool visit_mapped(struct vm *vm, bool sheds, uint32_t turn)
{
    struct objects *objects = &vm->objects;
    bool is_writing = false;

    lock_acquire(&objects->lock);
    list_each (link, &objects->windows) {
        struct object *object = container_of(link, struct window, link)->object;

        /* A busy object keeps its window on the list. */
        if (object_is_mapped(object, 0) && !object->is_closing && object_begin_busy(object)) {
            lock_release(&objects->lock);
            if (sheds)
                shed_from(object, turn);
            is_writing |= cleaner_is_active(object);
            lock_acquire(&objects->lock);
            object_end_busy(object);
        }
    }
    lock_release(&objects->lock);
    return is_writing;
}

uint64_t crowding_relieve(struct crowding *crowding, struct vm *vm)
{
    if (!crowding->rounds && !vm->wants_area_count)
        return NEVER;
    uint64_t now = os_now();
    if (crowding->rounds && now < crowding->patience && visit_mapped(vm, false, 0))
        return now + LOOK_EVERY;

    bool sheds = areas_recount(vm, crowding->rounds != 0) && crowding->rounds < TURNS;
    crowding->rounds = sheds ? crowding->rounds + 1 : 0;
    if (sheds) {
        visit_mapped(vm, true, crowding->turn++ % TURNS);
        crowding->patience = os_now() + PATIENCE;
    } else {
        areas_give_up();
    }
    vm->wants_area_count = false;
    event_signal(&vm->frames.freed);
    return sheds ? os_now() + LOOK_EVERY : NEVER;
}
