#include "access/admit.h"

#include "reclaim/reclaim.h"
#include "writeback/cleaner.h"
#include "writeback/throttle.h"

#include <errno.h>

bool admit_is_assured(const struct object *object, uint64_t index)
{
    int error = object->writes.error;

    return (!error || error == -ENOSPC || error == -EDQUOT) &&
           (object_marked(object, index, MARK_STORED) || object_marked(object, index, MARK_RESERVED));
}

uint32_t admit_room(struct object *object, uint64_t index)
{
    if (!object->is_anonymous)
        return throttle_is_due(object) ? 0 : throttle_room(object);

    uint32_t room = reclaim_anonymous_room(object->vm, object->vm->limits.run);
    return room ? room : admit_is_assured(object, index);
}

int admit_wait(struct object *object)
{
    return object->is_anonymous ? reclaim_wait_anonymous(object->vm, 1) : throttle_wait(object);
}

void admit_charge(struct object *object, uint64_t first, uint64_t end)
{
    if (!object->is_anonymous) {
        throttle_charge(object, end - first);
        cleaner_follow(object, first, end);
    }
}
