/*
 * A cache's state across fork=copy. The forking thread has every lock, so each structure is whole in the
 * child. What the other threads had in their hands is found by a walk over the frames, and put back.
 */
#ifndef QUIRE_OBJECT_SALVAGE_H
#define QUIRE_OBJECT_SALVAGE_H

#include "object/object.h"

/* The caller must take no lock in between. */
void vm_lock_all(struct vm *vm);
void vm_unlock_all(struct vm *vm);

/* Whether the child keeps an object. The parent had its barrier, and it was quiet. */
static inline bool object_is_inherited(const struct object *object)
{
    return list_linked(&object->fork_link);
}

/* In the child, after vm_unlock_all(). Other objects lose their pages and leave the cache. No thread is
 * started. */
void vm_salvage(struct vm *vm);

#endif
