#include "object/object.h"

static bool id_is_taken(struct vm *vm, uint32_t id)
{
    list_each (link, &vm->objects) {
        if (container_of(link, struct object, link)->id == id)
            return true;
    }
    return false;
}

static uint32_t new_id(struct vm *vm)
{
    do
        vm->object_ids_wrapped |= ++vm->last_object_id == 0;
    while (vm->object_ids_wrapped && id_is_taken(vm, vm->last_object_id));
    return vm->last_object_id;
}

void object_init(struct object *object, struct vm *vm, struct pager *pager, uint64_t size, const char *name)
{
    object->vm = vm;
    object->id = new_id(vm);
    object->size = size;
    object->name = name;
    object->is_anonymous = pager == NULL;
    object->pager = pager ? pager : &vm->swap.pager.pager;
    object->store_size = pager ? size : 0;
    object->hole_end = pager ? 0 : NO_PAGE;
    object->writes.changes = 1; /* what others wrote before it was opened may not be durable either */
    list_append(&vm->objects, &object->link);
    vm->counters[COUNTER(objects)]++;
}

bool object_await_barrier(struct object *object)
{
    bool waited = object->has_barrier;

    while (object->has_barrier)
        vm_wait(object->vm, NEVER);
    return waited;
}

void object_raise_barrier(struct object *object)
{
    object_await_barrier(object);
    object->has_barrier = true;
    while (object->busy)
        vm_wait(object->vm, NEVER);
}

void object_lower_barrier(struct object *object)
{
    object->has_barrier = false;
    vm_announce(object->vm);
}

void object_end_busy(struct object *object)
{
    object->busy--;
    vm_announce(object->vm);
}
