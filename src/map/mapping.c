#include "map/mapping.h"

#include "base/error.h"
#include "map/faults.h"
#include "os/memory.h"

#include <errno.h>

int mapping_prepare(struct vm *vm)
{
    if (vm->window_ops)
        return 0;
    struct faults *faults = os_allocate(sizeof *faults);
    if (!faults)
        return -ENOMEM;
    faults->vm = vm;

    int error = faults_start(faults);
    if (error)
        os_free(faults);
    else
        vm->window_ops = &faults->ops;
    return error;
}

struct settling {
    struct operation operation;
    struct object *object;
    uint64_t next;
};

static int settle_step(struct operation *operation)
{
    struct settling *settling = container_of(operation, struct settling, operation);
    struct object *object = settling->object;
    uint64_t pages = object->window->pages;
    struct section section;

    for (; section_find(&section, object, &settling->next, pages, MARK_PRESENT);
         settling->next = section.end) {
        section_each (index, &section, settling->next, pages, MARK_PRESENT) {
            uint32_t id = section_frame(&section, index);

            if (page_phase(&section, id) == PHASE_LEAVING)
                return await_page(operation, &section);
            if (page_phase(&section, id) == PHASE_BLANK) { /* which nothing fills under the barrier */
                section_unlock(&section);
                window_clear(object, index, index + 1);
                settling->next = index + 1;
                return STEP_AGAIN;
            }
        }
        section_unlock(&section);
    }
    return STEP_DONE;
}

/* Waits for the evictions that are under way, and clears the blanks. The caller has the barrier. */
static void settle(struct object *object)
{
    struct settling settling = {.object = object};

    operation_init(&settling.operation, settle_step);
    operation_run(&settling.operation);
}

/* Only the stripe keeps a page from being evicted, and page protection would show zeros in its place. */
static int protect_runs(const struct section *section, uint64_t next, uint64_t end, bool protect)
{
    int error = 0;

    for (; !error && next < end && (next = section_next(section, next, end, MARK_PRESENT)) < end; next++) {
        uint64_t first = next;

        while (next < end && section_has_clean(section, next))
            next++;
        error = window_protect(section->object, first, next, protect);
    }
    return error;
}

/* Sets or lifts the protection of the clean pages. The caller has the barrier. */
static int protect_clean(struct object *object, bool protect)
{
    uint64_t pages = object->window->pages;
    struct section section;
    int error = 0;

    for (uint64_t next = 0; !error && section_find(&section, object, &next, pages, MARK_PRESENT);
         next = section.end) {
        error = protect_runs(&section, next, min_u64(section.end, pages), protect);
        section_unlock(&section);
    }
    settle(object); /* a leaving page was passed over, and a store to it would be lost */
    return error;
}

/* Changes how pages without bytes are kept. An eviction that is under way may still clear in the old way. */
static void set_registered(struct object *object, bool is_registered)
{
    object->window->is_registered = is_registered;
    settle(object);
    window_clear_absent(object, 0, object->window->pages);
}

static void stop_serving(struct object *object)
{
    struct window *window = object->window;

    suspects_acquit(&faults_of(object->vm)->suspects, window->base, window->reserved);
    directory_remove(window);
}

static void unregister(struct object *object)
{
    struct window *window = object->window;
    struct window_ops *ops = object->vm->window_ops;

    set_registered(object, false);
    protect_clean(object, false);
    ops->detach(ops, window->base, window->reserved);
    stop_serving(object);
}

static int register_window(struct object *object)
{
    struct window *window = object->window;
    struct window_ops *ops = object->vm->window_ops;

    if (ops->protects) /* its gaps and small pages are plain mappings */
        window->fence.is_forkable = true;

    int error = ops->attach(ops, window->base, window->reserved);
    if (!error)
        error = directory_add(window);
    if (error) /* the kernel may have registered a part, whose faults nobody would serve */
        ops->detach(ops, window->base, window->reserved);
    if (error == -EINVAL)
        return error_cause(-ENOTSUP,
                           "this kernel's userfaultfd cannot write-protect memory; use quire_pin()");
    if (error)
        return error;

    /* A stray load may have left the zero page where a page belongs, and that would never fault. */
    set_registered(object, true);
    if (ops->protects && window_address(object, window->pages) < window->base + window->reserved)
        ops->clear(ops, window_address(object, window->pages),
                   (size_t)(window->base + window->reserved - window_address(object, window->pages)));
    error = protect_clean(object, true);
    if (error)
        unregister(object);
    return error;
}

/* Meanwhile a huge page that was moved to a spare's slot could take its registration or protection along. */
static int register_without_shelving(struct object *object)
{
    object->window->is_registering = true;
    settle(object);
    int error = register_window(object);
    object->window->is_registering = false;
    return error;
}

int mapping_begin(struct handle *handle, bool writable)
{
    struct object *object = handle->object;
    struct window *window = object->window;
    int error = 0;

    object_bar(object);
    if (handle->mapping != MAPPING_NONE)
        error = error_cause(-EBUSY, "this handle has a mapping already; unmap it first");
    else if (!window->is_registered)
        error = register_without_shelving(object);
    if (!error) {
        handle->mapping = writable ? MAPPING_WRITE : MAPPING_READ;
        window->writable_mappings += writable;
        window->was_writable = window->was_writable || writable;
        mapping_advise(handle);
    }
    object_lower_barrier(object);
    return error;
}

/* The window stays registered. Otherwise a late load would find zeros, and a late store would be lost. */
int mapping_end(struct handle *handle)
{
    struct object *object = handle->object;
    int error = 0;

    object_bar(object);
    if (handle->mapping == MAPPING_NONE) {
        error = error_cause(-EINVAL, "this handle has no mapping");
    } else {
        object->window->writable_mappings -= handle->mapping == MAPPING_WRITE;
        handle->mapping = MAPPING_NONE;
    }
    object_lower_barrier(object);
    return error;
}

void mapping_forget(struct object *object)
{
    if (object->window && object->window->is_registered)
        stop_serving(object);
}

void mapping_advise(const struct handle *handle)
{
    if (handle->mapping != MAPPING_NONE) {
        handle->object->window->pattern = load_relaxed(&handle->pattern);
        handle->object->window->no_reuse = load_relaxed(&handle->no_reuse);
    }
}

bool mapping_is_user_mode_only(const struct vm *vm)
{
    return vm->window_ops &&
           (faults_of(vm)->mechanism != BY_THREADS || faults_of(vm)->userfault.user_mode_only);
}

bool mapping_is_by_protection(const struct vm *vm)
{
    return vm->window_ops && faults_of(vm)->mechanism == BY_PROTECTION;
}

void mapping_forget_parent(struct vm *vm)
{
    if (vm->window_ops)
        faults_of(vm)->trails = (struct trails){0};
}

void mapping_shut_down(struct vm *vm)
{
    if (vm->window_ops && faults_stop(faults_of(vm)))
        os_free(faults_of(vm));
}
