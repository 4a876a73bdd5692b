#include "access/admit.h"

#include "object/swap_map.h"
#include "reclaim/margin.h"
#include "writeback/cleaner.h"
#include "writeback/throttle.h"

#include <errno.h>

bool admit_is_assured(const struct section *section, uint64_t index)
{
    int error = section->object->writes.error;

    return section->object->is_anonymous && (!error || error == -ENOSPC || error == -EDQUOT) &&
           (section_marked(section, index, MARK_STORED) || section_marked(section, index, MARK_RESERVED)) &&
           swap_has_block(section, index);
}

static bool is_throttled(const struct admission *admission, const struct object *object)
{
    return !object->is_anonymous && !admission->is_past_limit;
}

static uint32_t room_now(const struct admission *admission, const struct tying *tying)
{
    uint32_t room = is_throttled(admission, tying->object) ? throttle_room(tying->object, tying->own_promise)
                                                           : UINT32_MAX;

    return room ? (uint32_t)min_u64(min_u64(room, margin_room(tying)), tying->wanted) : 0;
}

static void promise(struct admission *admission, struct object *object, uint32_t pages)
{
    bool shrinks = pages < admission->promised;

    object->dirt->promised += pages - admission->promised;
    admission->promised = pages;
    if (shrinks) {
        event_signal(&object->vm->written);
        event_signal(&object->vm->frames.freed);
    }
}

/* Looks before it promises, so that one who finds no room wakes nobody; and after, for those who did the
 * same. */
static int try_promise(struct admission *admission, struct tying *tying, uint32_t least)
{
    uint32_t room = room_now(admission, tying);

    if (room < least)
        return STEP_WAIT;
    promise(admission, tying->object, room);
    tying->own_promise = tying->wanted = room;
    room = room_now(admission, tying);
    if (room < admission->promised)
        promise(admission, tying->object, room < least ? 0 : room);
    return admission->promised ? STEP_DONE : STEP_PAUSE;
}

static bool is_assured(struct object *object, uint64_t index)
{
    struct section section;

    section_lock(&section, object, index);
    bool is_so = admit_is_assured(&section, index);
    section_unlock(&section);
    return is_so;
}

int admit_some(struct operation *operation, struct admission *admission, struct object *object,
               uint64_t index, uint32_t wanted)
{
    struct tying tying = {object, TIE_DIRTY, wanted, 0};

    if (admission->promised)
        return STEP_DONE;
    int result =
        is_throttled(admission, object) ? throttle_pause(operation, object, &admission->resume) : STEP_DONE;
    if (result != STEP_DONE)
        return result;
    result = try_promise(admission, &tying, 1);
    if (result != STEP_WAIT)
        return result;
    if (is_assured(object, index)) {
        promise(admission, object, 1);
        return STEP_DONE;
    }
    if (is_throttled(admission, object) && !throttle_room(object, 0))
        return throttle_await(operation, object);
    tying.wanted = 1;
    return margin_await(operation, &tying);
}

bool admit_at_once(struct admission *admission, struct object *object)
{
    return admission->promised ||
           try_promise(admission, &(struct tying){object, TIE_DIRTY, 1, 0}, 1) == STEP_DONE;
}

int admit_pinned(struct operation *operation, struct admission *admission, struct object *object,
                 uint64_t index, uint32_t count)
{
    struct tying tying = {object, TIE_DIRTY_PINNED, count, 0};

    if (!object->is_anonymous)
        return admit_some(operation, admission, object, index, 1);
    int result = admission->promised ? STEP_DONE : try_promise(admission, &tying, count);
    return result == STEP_WAIT ? margin_await(operation, &tying) : result;
}

void admit_end(struct admission *admission, struct object *object)
{
    if (admission->promised)
        promise(admission, object, 0);
}

void admit_charge(struct object *object, uint64_t first, uint64_t end)
{
    if (!object->is_anonymous) {
        throttle_charge(object, end - first);
        cleaner_follow(object, first, end);
    }
}
