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
    if (!object->is_anonymous && throttle_is_due(object))
        return 0;

    uint32_t room = reclaim_room(object, TIE_DIRTY, object->vm->limits.run);
    if (!object->is_anonymous)
        return (uint32_t)min_u64(room, throttle_room(object));
    return room ? room : admit_is_assured(object, index);
}

int admit_wait(struct object *object)
{
    int error = object->is_anonymous ? 0 : throttle_wait(object);

    return error ? error : reclaim_wait_room(object, TIE_DIRTY, 1);
}

void admit_charge(struct object *object, uint64_t first, uint64_t end)
{
    if (!object->is_anonymous) {
        throttle_charge(object, end - first);
        cleaner_follow(object, first, end);
    }
}
