#include "api/holder.h"

#include "access/pin.h"
#include "access/reshape.h"
#include "api/group.h"
#include "base/error.h"
#include "frame/ledger.h"
#include "map/mapping.h"
#include "object/removal.h"
#include "object/swap_map.h"
#include "reclaim/reclaim.h"
#include "writeback/cleaner.h"
#include "writeback/sync.h"

#include <errno.h>
#include <search.h>
#include <string.h>

/* What libc allocates for a node of the tree of files. */
#define TREE_NODE_SIZE (4 * sizeof(void *))

static size_t holder_size(const char *name)
{
    return sizeof(struct holder) + strlen(name) + 1;
}

static int compare_identities(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct file_identity));
}

struct holder *holder_find(quire_cache *cache, struct file_identity identity)
{
    void *const *found = tfind(&identity, &cache->files, compare_identities);

    return found ? container_of(*found, struct holder, identity) : NULL;
}

/* A holder counts as a handle from here on, so the cache is in use while it may have frames in its hands. */
struct holder *holder_allocate(quire_cache *cache, enum holder_kind kind, const char *name, int *error)
{
    cache->handles++;
    cache->handles_made++;

    struct holder *holder = reclaim_allocate(&cache->vm, holder_size(name), error);
    if (holder) {
        holder->kind = kind;
        list_init(&holder->handle_list);
        memcpy(holder->name, name, strlen(name) + 1);
    } else {
        cache->handles--;
    }
    return holder;
}

void holder_free(quire_cache *cache, struct holder *holder)
{
    vm_free(&cache->vm, holder, holder_size(holder->name));
    cache->handles--;
}

/* Each handle also pays for a node of the tree, which the first on a file needs. */
static struct handle *allocate_handle(struct vm *vm, int *error)
{
    return reclaim_allocate(vm, sizeof(struct handle) + TREE_NODE_SIZE, error);
}

static void free_handle(struct vm *vm, struct handle *handle)
{
    vm_free(vm, handle, sizeof *handle + TREE_NODE_SIZE);
}

static uint8_t take_column(quire_cache *cache)
{
    uint64_t taken = cache->columns_taken;
    unsigned column = 0;

    do {
        column = (unsigned)__builtin_ctzll(~taken);
        if (column >= PIN_COLUMNS)
            return NO_COLUMN;
    } while (!atomic_compare_exchange_weak(&cache->columns_taken, &taken, taken | UINT64_C(1) << column));
    return (uint8_t)column;
}

/* While it is set the cleaner stands still, so whoever waits for the object's pages has to look again. */
static void set_closing(struct object *object, bool is_closing)
{
    if (atomic_exchange(&object->is_closing, is_closing) == is_closing)
        return;
    if (cleaner_is_active(object))
        job_hurry(&object->writes.cleaner);
    event_signal(object_event(object));
    event_signal(&object->vm->written);
    event_signal(&object->vm->frames.freed);
}

static quire_object *attach_handle(struct handle *handle, struct holder *holder, int access_mode)
{
    struct object *object = &holder->object;
    struct vm *vm = object->vm;

    handle->object = object;
    handle->vm = vm;
    handle->generation = os_generation;
    handle->read_generation = access_mode == O_WRONLY ? 0 : os_generation;
    handle->write_generation = access_mode == O_RDONLY ? 0 : os_generation;
    handle->way = cache_of(vm)->handles_attached++ % RECENT_WAYS;
    handle->column = take_column(cache_of(vm));
    handle->post_column =
        handle->column == NO_COLUMN ? 0 : (handle->column + UINT64_C(1)) << POST_COLUMN_SHIFT;
    handle->owner = object->id;
    handle->group = object->group;
    handle->shift = (uint8_t)vm->frames.shift;
    handle->page_mask = vm->frames.page_size - 1;
    handle->salt = object->salt;
    handle->lookaside = vm->lookaside;
    handle->pages = vm->frames.pages;
    handle->arena = vm->frames.arena;
    lock_acquire(&vm->objects.lock);
    handle->lookaside_mask = vm->lookaside_mask;
    list_append(&holder->handle_list, &handle->link);
    holder->handles++;
    lock_release(&vm->objects.lock);
    set_closing(object, false); /* a close that is waiting is no longer the last */
    return public_handle(handle);
}

static int make_window(struct object *object, uint64_t map_size)
{
    int error = reclaim_charge(object->vm, window_cost(map_size));

    if (error)
        return error;
    error = window_create(object, map_size);
    if (error)
        ledger_refund(&object->vm->frames, window_cost(map_size));
    return error;
}

static int start_object(struct vm *vm, struct holder *holder, uint64_t size,
                        const struct quire_object_options *options)
{
    struct object *object = &holder->object;
    struct pager *pagers[] = {
        [HOLDER_FILE] = &holder->file.pager, [HOLDER_PAGER] = &holder->user.pager, NULL};

    object_init(object, vm, pagers[holder->kind], size, holder->name);
    if (holder->kind != HOLDER_ANONYMOUS)
        object->hooks = (struct object_hooks){options->context, options->after_read, options->before_write};
    object->group = group_number(vm, options->group);
    holder->map_size = options->map_size;

    int error = options->map_size
                    ? make_window(object, options->map_size == QUIRE_TO_END ? size : options->map_size)
                    : 0;
    if (error)
        return error;
    if (holder->kind == HOLDER_FILE &&
        !tsearch(&holder->identity, &cache_of(vm)->files, compare_identities)) {
        if (object->window)
            window_destroy(object);
        return -ENOMEM;
    }
    object_enlist(object);
    if (object->window)
        window_enlist(object);
    return 0;
}

int holder_start(quire_cache *cache, struct holder *holder, uint64_t size,
                 const struct quire_object_options *options, int access_mode, quire_object **out)
{
    int error = 0;
    struct handle *handle = allocate_handle(&cache->vm, &error);

    if (!handle)
        return error;
    error = start_object(&cache->vm, holder, size, options);
    if (error)
        free_handle(&cache->vm, handle);
    else
        *out = attach_handle(handle, holder, access_mode);
    return error;
}

int holder_add_handle(struct holder *holder, int access_mode, quire_object **out)
{
    int error = 0;

    if (holder->object.is_snapshot && access_mode != O_RDONLY)
        return error_cause(-EBUSY,
                           "this process has it read-only from its parent; close those handles first");
    /* The room for the handle may have to come from this very object's cleaner. */
    set_closing(&holder->object, false);
    struct handle *handle = allocate_handle(holder->object.vm, &error);
    if (handle) {
        cache_of(holder->object.vm)->handles++;
        *out = attach_handle(handle, holder, access_mode);
    }
    return error;
}

/* Whether the library's own threads have left an object. */
static bool is_deserted(struct object *object)
{
    return !object->users && !cleaner_is_active(object) && object_is_quiet(object);
}

struct destroying {
    struct operation operation;
    struct object *object;
    struct clearing clearing;
    bool has_barrier;
};

static struct destroying *destroying_of(struct operation *operation)
{
    return container_of(operation, struct destroying, operation);
}

static int empty_step(struct operation *operation)
{
    struct destroying *destroying = destroying_of(operation);

    return pages_remove_frozen(operation, destroying->object, &destroying->clearing.left);
}

static int freeze_step(struct operation *operation)
{
    struct destroying *destroying = destroying_of(operation);
    struct object *object = destroying->object;
    int result = object_bar_step(operation, object, &destroying->has_barrier);

    if (result != STEP_DONE)
        return result;
    if (object->window)
        window_delist(object);
    operation->step = empty_step;
    return step_again_unless(pages_freeze(object, 0, NO_PAGE, false));
}

/* The object has no handle. An evictor may still find its pages, and call its cleaner, until they have gone.
 */
static void destroy_object(struct holder *holder)
{
    struct object *object = &holder->object;
    struct destroying destroying = {.object = object, .clearing = clearing_of(0, NO_PAGE)};
    struct vm *vm = object->vm;

    mapping_forget(object);
    EVENT_AWAIT(object_event(object), !object->users, "an object's faults")
    operation_init(&destroying.operation, freeze_step);
    operation_run(&destroying.operation);
    swap_forget(object, 0, NO_PAGE);
    swap_release(object, 0, NO_PAGE, true);
    object_lower_barrier(object);
    object_delist(object);
    EVENT_AWAIT(object_event(object), is_deserted(object), "an object's cleaner")
    if (object->window)
        window_destroy(object);
    nodes_drain(&vm->nodes);
    if (holder->kind != HOLDER_ANONYMOUS) {
        workers_drain(&vm->io.workers, &object->pager->group);
        object->pager->ops->close(object->pager);
    }
    vm_free(vm, holder, holder_size(holder->name));
}

void holder_inherit(struct holder *holder)
{
    struct object *object = &holder->object;

    if (holder->kind == HOLDER_FILE)
        holder->file.gate = (struct gate){0};
    cache_of(object->vm)->handles += holder->handles;
    list_each (link, &holder->handle_list) {
        struct handle *handle = container_of(link, struct handle, link);

        handle->generation = os_generation;
        handle->read_generation = handle->read_generation ? os_generation : 0;
        handle->write_generation = handle->write_generation && object->is_anonymous ? os_generation : 0;
        handle->pins = handle->queued = 0;
        if (handle->mapping == MAPPING_WRITE && object->is_snapshot)
            handle->mapping = MAPPING_READ;
    }
    if (!holder->handles) {
        object->is_closing = true;
        destroy_object(holder);
    }
}

static bool has_unwritten(const struct object *object)
{
    return !object->is_anonymous && !object->is_snapshot &&
           (object->dirty || object->store_size < object_size(object));
}

/*
 * Takes the handle off its object, unless it is the last and the object is not ready to go. The slow work is
 * done before, without the open mutex, so that it holds up no other open or close.
 */
static bool try_detach(struct holder *holder, struct handle *handle, bool writes_out, bool *was_last)
{
    struct object *object = &holder->object;
    quire_cache *cache = cache_of(object->vm);

    if (holder->handles == 1) {
        set_closing(object, true);
        EVENT_AWAIT(object_event(object), !object->is_closing || holder->handles > 1 || is_deserted(object),
                    "an object's transfers")
    }
    if (!os_mutex_try(&cache->open_mutex)) {
        /* Its holder may be waiting for frames that only this object's cleaner can free. */
        set_closing(object, false);
        os_mutex_lock(&cache->open_mutex);
    }
    *was_last = holder->handles == 1;
    set_closing(object, *was_last);
    bool may_go = !*was_last || (is_deserted(object) && !(writes_out && has_unwritten(object)));

    set_closing(object, may_go && *was_last);
    if (may_go) {
        lock_acquire(&object->vm->objects.lock);
        list_remove(&handle->link);
        holder->handles--;
        lock_release(&object->vm->objects.lock);
    }
    if (may_go && *was_last && holder->kind == HOLDER_FILE)
        tdelete(&holder->identity, &cache->files, compare_identities);
    os_mutex_unlock(&cache->open_mutex);
    return may_go;
}

static int check_unused(const struct handle *handle)
{
    if (handle->mapping != MAPPING_NONE)
        return error_cause(-EBUSY, "the handle has a mapping; unmap it first");
    if (handle->queued)
        return error_cause(-EBUSY, "the handle has operations pending in a queue; reap them first");

    uint32_t spans = handle_spans(handle); /* last, since a pending pin becomes a span */
    return spans ? error_cause(-EBUSY, "the handle has %u pins; unpin them first", spans) : 0;
}

int holder_close(struct handle *handle, bool writes_out)
{
    struct object *object = handle->object;
    struct holder *holder = holder_of(object);
    struct vm *vm = handle->vm;
    bool was_last = false;
    int error = check_unused(handle);

    while (!error) {
        /* A reader that leaves others behind has nothing of its own to answer for. */
        if (writes_out && has_unwritten(object) && (handle->write_generation || holder->handles == 1))
            error = sync_run(object, 0, NO_PAGE, false);
        if (!error && try_detach(holder, handle, writes_out, &was_last))
            break;
    }
    if (error)
        return error;
    streams_forget(vm->streams, handle);
    if (handle->column != NO_COLUMN)
        cache_of(vm)->columns_taken &= ~(UINT64_C(1) << handle->column);
    free_handle(vm, handle);
    if (was_last)
        destroy_object(holder);
    vm_note_stock(vm);
    cache_of(vm)->handles--;
    return 0;
}
