#include "frame/spares.h"

#include "base/lock.h"
#include "os/memory.h"

char *spare_data(const struct spares *spares, uint32_t slot)
{
    return spares->base + slot * os_table_span();
}

uint32_t spares_find(const struct spares *spares, enum spare_state state)
{
    for (uint32_t slot = 0, slots = spares->slots; slot < slots; slot++)
        if (spares->states[slot] == state)
            return slot;
    return NO_SPARE;
}

uint32_t spares_count(const struct spares *spares, enum spare_state state)
{
    uint32_t count = 0;

    for (uint32_t slot = 0, slots = spares->slots; slot < slots; slot++)
        count += spares->states[slot] == state;
    return count;
}

/* Moves some slot from one state to another, and gives it. */
static uint32_t change_any(struct spares *spares, enum spare_state from, enum spare_state to)
{
    for (;;) {
        uint32_t slot = spares_find(spares, from);
        uint8_t expected = (uint8_t)from;

        if (slot == NO_SPARE || atomic_compare_exchange_strong(&spares->states[slot], &expected, (uint8_t)to))
            return slot;
    }
}

uint32_t spares_take_vacant(struct spares *spares)
{
    return change_any(spares, SPARE_VACANT, SPARE_TAKEN);
}

void spares_add(struct spares *spares, uint32_t slot, enum spare_state state)
{
    spares->states[slot] = (uint8_t)state;
    spares->kept++;
}

bool spares_queue_used(struct spares *spares)
{
    return change_any(spares, SPARE_USED, SPARE_QUEUED) != NO_SPARE;
}

uint32_t spares_take(struct spares *spares, bool *is_zeroed)
{
    static const enum spare_state order[] = {SPARE_ZEROED, SPARE_USED, SPARE_QUEUED, SPARE_ZEROED};

    for (size_t i = *is_zeroed ? 0 : 1; spares->kept && i < COUNT_OF(order); i++) {
        uint32_t slot = change_any(spares, order[i], SPARE_TAKEN);

        if (slot != NO_SPARE) {
            spares->kept--;
            *is_zeroed = order[i] == SPARE_ZEROED;
            return slot;
        }
    }
    *is_zeroed = false;
    return NO_SPARE;
}

void spares_release(struct spares *spares, uint32_t slot)
{
    os_drop_pages(spare_data(spares, slot), os_table_span());
    spares->states[slot] = SPARE_VACANT;
}

static void release_dropped(void *spares)
{
    for (uint32_t slot = 0; (slot = change_any(spares, SPARE_DROPPED, SPARE_TAKEN)) != NO_SPARE;)
        spares_release(spares, slot);
}

void spares_drop(struct spares *spares)
{
    static const enum spare_state order[] = {SPARE_QUEUED_VACANT, SPARE_USED, SPARE_QUEUED, SPARE_ZEROED,
                                             SPARE_ZEROING};

    spares->kept--;
    /* The idle thread may move the last one on between two looks, so this goes round. */
    for (size_t i = 0; change_any(spares, order[i],
                                  order[i] == SPARE_ZEROING ? SPARE_ABANDONED : SPARE_DROPPED) == NO_SPARE;)
        i = (i + 1) % COUNT_OF(order);
    lock_defer(release_dropped, spares);
}

bool spare_work_find(struct spares *spares, struct spare_work *work)
{
    if (work->slot != NO_SPARE && spares->states[work->slot] == SPARE_ZEROING)
        return true;
    if (work->slot != NO_SPARE)
        spares_release(spares, work->slot);
    *work = (struct spare_work){change_any(spares, SPARE_QUEUED, SPARE_ZEROING), 0, false};
    if (work->slot == NO_SPARE)
        *work = (struct spare_work){change_any(spares, SPARE_QUEUED_VACANT, SPARE_ZEROING), 0, true};
    return work->slot != NO_SPARE;
}

void spare_work_advance(struct spares *spares, struct spare_work *work, size_t size)
{
    uint8_t state = spares->states[work->slot];

    work->done += size;
    if (state == SPARE_ZEROING && work->done < os_table_span())
        return;
    if (state != SPARE_ZEROING ||
        !atomic_compare_exchange_strong(&spares->states[work->slot], &state, SPARE_ZEROED))
        spares_release(spares, work->slot);
    work->slot = NO_SPARE;
}
