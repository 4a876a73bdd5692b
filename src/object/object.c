#include "object/object.h"

#include "object/kind.h"
#include "object/section.h"

/* Long enough for a sleeper to wake. Without it a loop of discards keeps every miss and write waiting. */
#define TURN (100 * MICROSECOND)

static bool id_is_taken(struct objects *objects, uint32_t id)
{
    list_each (link, &objects->all) {
        if (container_of(link, struct object, link)->id == id)
            return true;
    }
    return false;
}

void object_init(struct object *object, struct vm *vm, struct pager *pager, uint64_t size, const char *name)
{
    object->vm = vm;
    object->size = size;
    object->name = name;
    object->lock.rank = RANK_OBJECT;
    object->is_anonymous = pager == NULL;
    object->kind = pager ? &file_kind : &anonymous_kind;
    object->dirt = pager ? &vm->files : &vm->anonymous;
    object->pager = pager ? pager : vm->packer.codec ? &vm->packer.pager : &vm->swap.pager.pager;
    object->store_size = pager ? size : 0;
    object->holes.end = pager ? 0 : NO_PAGE;
    object->edge = NO_PAGE;
    object->writes.changes = 1; /* what others wrote before it was opened may not be durable either */
}

void object_enlist(struct object *object)
{
    struct vm *vm = object->vm;
    struct objects *objects = &vm->objects;

    lock_acquire(&objects->lock);
    do
        objects->ids_wrapped |= ++objects->last_id == 0;
    while (objects->ids_wrapped && id_is_taken(objects, objects->last_id));
    object->id = objects->last_id;
    /* Objects that fit in the table together then share no entry. An empty one is likely to grow. */
    object->salt = objects->next_salt;
    objects->next_salt += object->size ? object_pages(object) + 1 : vm->frames.count / 3 | 1;
    list_append(&objects->all, &object->link);
    group_of(object)->objects++;
    lock_release(&objects->lock);
    vm_count(vm, COUNTER(objects), 1);
}

void object_delist(struct object *object)
{
    lock_acquire(&object->vm->objects.lock);
    list_remove(&object->link);
    group_of(object)->objects--;
    lock_release(&object->vm->objects.lock);
    vm_count(object->vm, COUNTER(objects), UINT64_MAX);
    watch_forget(object);
}

/* True if it has joined. */
static bool keep_listed(struct link *list, struct link *link, bool belongs)
{
    if (belongs == list_linked(link))
        return false;
    if (belongs)
        list_append(list, link);
    else
        list_remove(link);
    return belongs;
}

void object_relist(struct object *object)
{
    struct vm *vm = object->vm;

    lock_acquire(&vm->objects.lock);
    keep_listed(&vm->objects.laundering, &object->laundering_link, object->laundry != 0);
    if (keep_listed(&vm->objects.aging, &object->aging_link, object->dirty && !object->is_anonymous)) {
        uint64_t age = vm->limits.dirty_age;

        object->dirty_at = os_now();
        if (age != SETTING_UNSET)
            alarm_set(&vm->daemon, object->dirty_at + age);
    }
    lock_release(&vm->objects.lock);
}

void object_grow(struct object *object, uint64_t size)
{
    atomic_raise_to(&object->size, size);
}

/* Takes each of the object's stripes in turn, and says whether any has a visit of it. */
static bool pass_stripes(struct object *object)
{
    bool is_visited = false;

    for (unsigned tree = 0; tree < TREES; tree++) {
        struct stripe *stripe = stripe_of_tree(object->vm, object->id, tree);

        lock_acquire(&stripe->lock);
        list_each (link, &stripe->visits) {
            is_visited |= container_of(link, struct visit, link)->object == object;
        }
        lock_release(&stripe->lock);
    }
    return is_visited;
}

bool object_raise_barrier(struct object *object)
{
    uint32_t barrier = object->barrier;

    do {
        if (barrier & 1)
            return false;
    } while (!atomic_compare_exchange_weak(&object->barrier, &barrier, barrier + 1));
    pass_stripes(object);
    return true;
}

void object_lower_barrier(struct object *object)
{
    ASSERT(object_is_barred(object));
    if (atomic_exchange(&object->has_held_up, false))
        object->turn_end = os_now() + TURN;
    object->barrier++;
    event_signal(object_event(object));
}

bool object_is_quiet(struct object *object)
{
    return !object->busy && !pass_stripes(object);
}

/* It leaves only one turn, or those who raise the barrier without leaving any could keep it out. */
static int raise_in_turn(struct operation *operation, struct object *object)
{
    uint64_t now = os_now();

    if (!operation->turn_end && operation->may_block && now < object->turn_end)
        operation->turn_end = object->turn_end;
    if (now < operation->turn_end)
        return step_wait_until(operation, NULL, operation->turn_end, "others' turn after a barrier");
    if (!object_raise_barrier(object))
        return step_wait(operation, object_event(object), "an object's barrier");
    operation->turn_end = 0;
    return STEP_DONE;
}

int object_bar_step(struct operation *operation, struct object *object, bool *has_barrier)
{
    int result = *has_barrier ? STEP_DONE : raise_in_turn(operation, object);

    if (result != STEP_DONE)
        return result;
    *has_barrier = true;
    return object_is_quiet(object) ? STEP_DONE
                                   : step_wait(operation, object_event(object), "an object's transfers");
}

struct barring {
    struct operation operation;
    struct object *object;
    bool has_barrier;
};

static int bar_step(struct operation *operation)
{
    struct barring *barring = container_of(operation, struct barring, operation);

    return object_bar_step(operation, barring->object, &barring->has_barrier);
}

void object_bar(struct object *object)
{
    struct barring barring = {.object = object};

    operation_init(&barring.operation, bar_step);
    operation_run(&barring.operation);
}

bool object_begin_busy(struct object *object)
{
    if (object_is_barred(object))
        return false;
    object->busy++;
    if (!object_is_barred(object))
        return true;
    object_end_busy(object);
    return false;
}

void object_end_busy(struct object *object)
{
    struct event *event = object_event(object);

    object->busy--;
    event_signal(event);
}

void object_release(struct object *object)
{
    struct event *event = object_event(object);

    object->users--;
    event_signal(event);
}
