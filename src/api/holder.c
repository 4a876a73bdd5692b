#include "api/holder.h"

#include "access/pin.h"
#include "base/error.h"
#include "frame/ledger.h"
#include "map/mapping.h"
#include "object/swap_map.h"
#include "reclaim/reclaim.h"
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

struct holder *holder_allocate(quire_cache *cache, enum holder_kind kind, const char *name, int *error)
{
    vm_lock(&cache->vm);
    struct holder *holder = reclaim_allocate(&cache->vm, holder_size(name), error);
    vm_unlock(&cache->vm);
    if (holder) {
        holder->kind = kind;
        memcpy(holder->name, name, strlen(name) + 1);
    }
    return holder;
}

void holder_free(quire_cache *cache, struct holder *holder)
{
    vm_lock(&cache->vm);
    vm_free(&cache->vm, holder, holder_size(holder->name));
    vm_unlock(&cache->vm);
}

/* Each handle also pays for a node of the tree, which the first on a file needs. */
static quire_object *allocate_handle(struct vm *vm, int *error)
{
    return reclaim_allocate(vm, sizeof(quire_object) + TREE_NODE_SIZE, error);
}

static void free_handle(struct vm *vm, quire_object *handle)
{
    vm_free(vm, handle, sizeof *handle + TREE_NODE_SIZE);
}

static void attach_handle(quire_object *handle, struct holder *holder, int access_mode)
{
    struct vm *vm = holder->object.vm;
    unsigned column = (unsigned)__builtin_ctzll(~vm->pin_columns_taken);

    handle->object = &holder->object;
    handle->vm = vm;
    handle->generation = os_generation;
    handle->read_generation = access_mode == O_WRONLY ? 0 : os_generation;
    handle->write_generation = access_mode == O_RDONLY ? 0 : os_generation;
    handle->way = cache_of(vm)->handles_made++ % RECENT_WAYS;
    handle->column = column < PIN_COLUMNS ? (uint8_t)column : NO_COLUMN;
    if (column < PIN_COLUMNS)
        vm->pin_columns_taken |= UINT64_C(1) << column;
    holder->handles++;
    holder->object.is_closing = false; /* a close that is waiting is no longer the last */
    vm_announce(vm);
    cache_of(vm)->handles++;
}

static void remove_object(struct object *object)
{
    list_remove(&object->link);
    object->vm->counters[COUNTER(objects)]--;
    if (object->window)
        window_destroy(object);
}

static int start_object(struct vm *vm, struct holder *holder, uint64_t size,
                        const struct quire_object_options *options)
{
    struct object *object = &holder->object;
    struct pager *pagers[] = {
        [HOLDER_FILE] = &holder->file.pager, [HOLDER_PAGER] = &holder->user.pager, NULL};
    uint64_t map_size = options->map_size == QUIRE_TO_END ? size : options->map_size;
    int error = options->map_size ? reclaim_for_bookkeeping(vm, window_cost(map_size)) : 0;

    if (error)
        return error;
    object_init(object, vm, pagers[holder->kind], size, holder->name);
    if (holder->kind != HOLDER_ANONYMOUS)
        object->hooks = (struct object_hooks){options->context, options->after_read, options->before_write};
    holder->map_size = options->map_size;
    if (options->map_size)
        error = window_create(object, map_size);
    if (!error && holder->kind == HOLDER_FILE &&
        !tsearch(&holder->identity, &cache_of(vm)->files, compare_identities))
        error = -ENOMEM;
    if (error)
        remove_object(object);
    return error;
}

int holder_start(quire_cache *cache, struct holder *holder, uint64_t size,
                 const struct quire_object_options *options, int access_mode, quire_object **out)
{
    struct vm *vm = &cache->vm;
    int error = 0;

    vm_lock(vm);
    quire_object *handle = allocate_handle(vm, &error);
    if (handle) {
        error = start_object(vm, holder, size, options);
        if (error) {
            free_handle(vm, handle);
        } else {
            attach_handle(handle, holder, access_mode);
            *out = handle;
        }
    }
    vm_unlock(vm);
    return error;
}

int holder_add_handle(struct holder *holder, int access_mode, quire_object **out)
{
    struct vm *vm = holder->object.vm;
    int error = 0;

    vm_lock(vm);
    *out = allocate_handle(vm, &error);
    if (*out)
        attach_handle(*out, holder, access_mode);
    vm_unlock(vm);
    return error;
}

/* Waits for the library's own threads to leave an object. Drops the lock. */
static void await_quiet(struct object *object)
{
    while (object->is_closing && (object->busy || object->users || object->writes.is_cleaning))
        vm_wait(object->vm, NEVER);
}

/* The object has no handle and is quiet. Drops the lock. */
static void destroy_object(struct holder *holder)
{
    struct object *object = &holder->object;
    struct vm *vm = object->vm;

    mapping_forget(object);
    object_raise_barrier(object);
    pages_freeze(object, 0, NO_PAGE, false);
    pages_remove_frozen(object, 0, NO_PAGE);
    swap_forget(object, 0, NO_PAGE);
    swap_release(object, 0, NO_PAGE, true);
    remove_object(object);
    if (holder->kind != HOLDER_ANONYMOUS) {
        vm_unlock(vm);
        workers_drain(&vm->io.workers, &object->pager->group);
        object->pager->ops->close(object->pager);
        vm_lock(vm);
    }
    vm_free(vm, holder, holder_size(holder->name));
}

static bool has_unwritten(const struct object *object)
{
    return !object->is_anonymous && (object->dirty || object->store_size < object_size(object));
}

/*
 * Takes the handle off its object, unless it is the last and the object is not ready to go. The slow work is
 * done before, without the open lock, so that it holds up no other open or close. Drops the lock.
 */
static bool try_detach(struct holder *holder, bool writes_out, bool *was_last)
{
    struct object *object = &holder->object;
    quire_cache *cache = cache_of(object->vm);

    if (holder->handles == 1) {
        object->is_closing = true;
        await_quiet(object);
    }
    if (pthread_mutex_trylock(&cache->open_lock) != 0) {
        /* Its holder may be waiting for frames that only this object's cleaner can free. */
        object->is_closing = false;
        vm_unlock(&cache->vm);
        pthread_mutex_lock(&cache->open_lock);
        vm_lock(&cache->vm);
    }
    *was_last = holder->handles == 1;
    bool may_go = !*was_last || (!object->busy && !object->users && !object->writes.is_cleaning &&
                                 !(writes_out && has_unwritten(object)));

    object->is_closing = may_go && *was_last;
    if (may_go && --holder->handles == 0 && holder->kind == HOLDER_FILE)
        tdelete(&holder->identity, &cache->files, compare_identities);
    pthread_mutex_unlock(&cache->open_lock);
    return may_go;
}

static int check_unused(const quire_object *handle)
{
    uint32_t spans = handle_spans(handle);

    if (handle->mapping != MAPPING_NONE)
        return error_cause(-EBUSY, "the handle has a mapping; unmap it first");
    return spans ? error_cause(-EBUSY, "the handle has %u pins; unpin them first", spans) : 0;
}

int holder_close(quire_object *handle, bool writes_out)
{
    struct object *object = handle->object;
    struct holder *holder = holder_of(object);
    struct vm *vm = handle->vm;
    bool was_last = false;

    vm_lock(vm);
    int error = check_unused(handle);
    while (!error) {
        /* A reader that leaves others behind has nothing of its own to answer for. */
        if (writes_out && has_unwritten(object) && (handle->write_generation || holder->handles == 1))
            error = sync_pages(object, 0, NO_PAGE);
        if (!error && try_detach(holder, writes_out, &was_last))
            break;
    }
    if (!error) {
        streams_forget(vm->streams, handle);
        if (handle->column != NO_COLUMN)
            vm->pin_columns_taken &= ~(UINT64_C(1) << handle->column);
        free_handle(vm, handle);
        if (was_last)
            destroy_object(holder);
        cache_of(vm)->handles--;
        vm_frames_freed(vm);
    }
    vm_unlock(vm);
    return error;
}
