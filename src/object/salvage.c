#include "object/salvage.h"

#include "object/pins.h"
#include "object/removal.h"
#include "object/stash.h"
#include "object/twins.h"
#include "object/window.h"
#include "os/memory.h"

#include <string.h>

static struct object *object_of(struct link *link)
{
    return container_of(link, struct object, link);
}

/* In the order of their ranks. The lock of the cache's objects is held. */
static void each_lower_lock(struct vm *vm, void (*act)(struct os_mutex *mutex))
{
    list_each (link, &vm->objects.all) {
        act(&object_of(link)->lock.mutex);
    }
    list_each (link, &vm->objects.all) {
        if (object_of(link)->window)
            act(&object_of(link)->window->lock.mutex);
    }
    for (int i = 0; i < STASHES; i++)
        act(&vm->stashes[i].lock.mutex);
    act(&vm->places.lock.mutex);
    for (int i = 0; i < STASHES; i++)
        act(&vm->nodes.stashes[i].lock.mutex);
    act(&vm->nodes.lock.mutex);
    act(&vm->packer.lock.mutex);
    act(&vm->frames.lock.mutex);
    act(&vm->io.lock.mutex);
}

void vm_lock_all(struct vm *vm)
{
    os_mutex_lock(&vm->packer.spill.mutex);
    for (int i = 0; i < STRIPES; i++)
        os_mutex_lock(&vm->stripes[i].lock.mutex);
    os_mutex_lock(&vm->objects.lock.mutex);
    each_lower_lock(vm, os_mutex_lock);
}

void vm_unlock_all(struct vm *vm)
{
    each_lower_lock(vm, os_mutex_unlock);
    os_mutex_unlock(&vm->objects.lock.mutex);
    for (int i = 0; i < STRIPES; i++)
        os_mutex_unlock(&vm->stripes[i].lock.mutex);
    os_mutex_unlock(&vm->packer.spill.mutex);
}

static void forget_waiters(struct vm *vm)
{
    for (int i = 0; i < STRIPES; i++) {
        vm->stripes[i].changed = (struct event){0};
        list_init(&vm->stripes[i].visits);
    }
    memset(vm->object_events, 0, sizeof vm->object_events);
    vm->written = vm->frames.freed = (struct event){0};
    vm->daemon = (struct alarm){0};
    vm->jobs = (struct jobs){0};
    jobs_init(&vm->jobs, &vm->io.workers, &vm->daemon);
    vm->pins.lock = vm->swap.blocks.lock = (struct lock){0};
    vm->settings_mutex = vm->budget_mutex = vm->swap.tables.mutex = (struct os_mutex){0};
    packer_forget_parent(vm);
    io_forget_parent(&vm->io);
}

static void forget_work(struct object *object)
{
    object->barrier += object->barrier & 1;
    object->is_closing = false;
    object->is_snapshot = !object->is_anonymous;
    object->edge = NO_PAGE;
    object->busy = object->users = object->write_pinned = 0;
    object->reads = (struct object_reads){0};
    object->writes = (struct object_writes){0};
    object->pager->group = (struct work_group){0};
    if (!object->window)
        return;
    window_recount(object);
    if (object->is_snapshot)
        object->window->writable_mappings = 0;
    if (object_is_inherited(object))
        window_enlist(object);
}

static void forget_pins(struct vm *vm)
{
    for (struct lane *lane = vm->lanes; lane < vm->lanes + OS_LANES; lane++) {
        lane->pinned = lane->pin_allowance = 0;
        lane->may_post = false;
        memset((void *)lane->posts, 0, sizeof lane->posts);
        memset((void *)lane->handle_pins, 0, sizeof lane->handle_pins);
    }
    vm->pins.allowed = vm->pins.blanks = 0;
    vm->files.promised = vm->anonymous.promised = vm->files.pinned = vm->anonymous.pinned = 0;
    vm->writing = vm->prefetching = 0;
    for (uint32_t i = 1; i < vm->groups.end; i++)
        vm->groups.all[i].write_pinned_in_files = 0;
}

/* Most pages need nothing, and a store would copy their descriptors. */
static void clear_bits(_Atomic uint64_t *word, uint64_t bits)
{
    if (load_relaxed(word) & bits)
        atomic_fetch_and(word, ~bits);
}

/* The parent writes a file's dirty page. Until then the child could not read it again, so it keeps it. */
static bool clean_snapshot(const struct section *section, uint32_t id)
{
    uint64_t index = page_index(section->vm, id);
    bool is_changed = !twin_matches(section, id);

    clear_bits(&page_of(section->vm, id)->state, STATE_WRITABLE);
    if (page_place(section->vm, id) == PLACE_LAUNDRY)
        page_set_place(section, id, PLACE_CHOSEN);
    page_enter(section, id, PHASE_SEALED);
    page_enter(section, id, PHASE_CLEAN);
    if (object_is_mapped(section->object, index))
        window_protect(section->object, index, index + 1, true);
    return is_changed;
}

/* A pointer from a pin stays good: a mapping faults its page in again, and any other page stays where it is.
 */
static void revive(const struct section *section, uint32_t id, bool was_pinned)
{
    struct vm *vm = section->vm;
    bool is_mapped = object_is_mapped(section->object, page_index(vm, id));
    bool stays = was_pinned && !is_mapped;

    if (section->object->is_snapshot && page_is(section, id, IS_DIRTY))
        stays |= clean_snapshot(section, id);

    enum page_place place = page_place(vm, id);
    if (place == PLACE_PARKED || (stays && place == PLACE_LAUNDRY))
        page_set_place(section, id, place = PLACE_CHOSEN);
    if (stays)
        page_keep(section, id);
    else if (place == PLACE_CHOSEN)
        page_set_place(section, id, PLACE_QUEUED);
    else if (place == PLACE_NONE)
        places_admit(vm, &(struct page_name){id, page_life(vm, id)}, 1,
                     &(uint8_t){is_mapped ? POLICY_BLIND : 0}, 0);
}

static void salvage_page(struct removal *removal, uint32_t id)
{
    struct page *page = page_of(removal->vm, id);
    struct page_info *info = info_of(removal->vm, id);
    bool was_pinned = page_is_pinned(removal->vm, id);
    struct section section;

    clear_bits(&page->refs, REFS_PINS | REFS_READERS);
    clear_bits(&page->state, STATE_LOCKED);
    if (info->write_pins)
        info->write_pins = 0;
    section_lock(&section, info->object, page_index(removal->vm, id));
    twin_salvage(&section, id);
    if (object_is_inherited(info->object) && page_is(&section, id, IS_VALID)) {
        revive(&section, id, was_pinned);
    } else {
        clear_bits(&page->refs, REFS_OPEN);
        clear_bits(&page->state, STATE_WRITABLE);
        if (page_is(&section, id, IS_WRITING))
            page_enter(&section, id, PHASE_DIRTY);
        page_remove(removal, &section, id, false);
    }
    section_unlock(&section);
}

static void salvage_pages(struct vm *vm)
{
    struct removal removal;

    removal_start(&removal, vm);
    frames_each (id, &vm->frames) {
        if (page_life(vm, id) % 2) {
            salvage_page(&removal, id);
        } else if (info_of(vm, id)->phase == PHASE_LEAVING) {
            removal.ids[removal.count++] = id;
            removal.has_window_pages = true;
        }
        if (removal_is_full(&removal))
            removal_end(&removal);
    }
    removal_end(&removal);
}

static void free_strays(struct vm *vm)
{
    stock_clear(&vm->frames.to_zero);
    stock_clear(&vm->frames.zeroed);
    frames_each (id, &vm->frames) {
        struct page_info *info = info_of(vm, id);
        uint32_t stray = id;

        if (info->use == FRAME_STOCKED)
            info->use = FRAME_POOL;
        if ((info->use != FRAME_POOL && info->use != FRAME_LENT) || page_life(vm, id) % 2)
            continue;
        if (page_place(vm, id) != PLACE_NONE)
            places_forget(vm, &stray, 1);
        frames_give(&vm->frames, &stray, 1);
    }
}

static void drop_others(struct vm *vm)
{
    for (struct link *link = vm->objects.all.next, *next = NULL; link != &vm->objects.all; link = next) {
        next = link->next;
        if (!object_is_inherited(object_of(link)) && object_of(link)->window)
            window_disown(object_of(link));
        if (!object_is_inherited(object_of(link)))
            object_delist(object_of(link));
    }
}

void vm_salvage(struct vm *vm)
{
    struct spares *spares = &vm->frames.spares;
    uint32_t slots = spares->slots;
    void *base = NULL;

    *spares = (struct spares){0};
    forget_waiters(vm);
    vm->frames.leaving = FRAME_LIST_EMPTY; /* they are strays */
    vm->idle_tables = vm->sweeps = 0;
    list_init(&vm->objects.windows);
    list_each (link, &vm->objects.all) {
        forget_work(object_of(link));
    }
    pinned_pages(vm); /* turns posts into counts */
    forget_pins(vm);
    stashes_drain(vm, true);
    salvage_pages(vm);
    free_strays(vm);
    drop_others(vm);
    /* The parent's slots did not come along, and their addresses may be another's by now. */
    if (slots && os_reserve(slots * os_table_span(), os_table_span(), true, &base) == 0) {
        spares->base = base;
        spares->slots = slots;
    }
}
