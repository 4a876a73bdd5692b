#include "frame/restock.h"

#include "os/memory.h"

/* The stock never holds more than a burst of a quarter of the budget needs: a little over that in frames. */
#define STOCK_SHARE(count) ((count) / 4 + (count) / 32)

/* Waking the idle thread for fewer frames would cost more than zeroing them on demand. */
#define STOCK_STEP 16

uint32_t frames_take_zeroed(struct frames *frames, uint32_t *ids, uint32_t count, uint32_t leave)
{
    uint32_t credit = load_relaxed(&frames->zero_credit);
    uint32_t taken = 0;

    if (stock_count(&frames->zeroed)) {
        lock_acquire(&frames->lock);
        uint32_t most = frames_takeable(frames, count, leave);
        while (taken < most && (ids[taken] = stock_take(&frames->zeroed)) != NO_FRAME)
            frames->infos[ids[taken++]].use = FRAME_POOL;
        lock_release(&frames->lock);
    }
    /* A fill from the stock also replaces its frame, or a burst that the thread kept up with would leave
     * none. */
    uint32_t room = less_or_zero(STOCK_SHARE(frames->count), credit);
    if (room)
        frames->zero_credit += (uint32_t)min_u64(count + taken, room);
    return taken;
}

static uint32_t unpledged(const struct frames *frames)
{
    uint32_t bare = load_relaxed(&frames->bare_count);

    return bare - (uint32_t)min_u64(bare, frames_pledged(frames));
}

void frames_give_for_spares(struct frames *frames, const uint32_t *ids, uint32_t count, const uint32_t *slots,
                            uint32_t slot_count, enum spare_state state)
{
    uint32_t paid = 0;

    /* Under one hold of the lock, or a fill would take these frames although there are others. */
    lock_acquire(&frames->lock);
    for (uint32_t i = 0; i < count; i++)
        frame_give(frames, ids[i]);
    while (paid < slot_count &&
           less_or_zero(frames->bare.count, frames_pledged(frames)) >> frames->huge_shift)
        spares_add(&frames->spares, slots[paid++], state);
    frames_unlock(frames);
    if (count)
        event_signal(&frames->freed);
    for (uint32_t i = paid; i < slot_count; i++)
        spares_release(&frames->spares, slots[i]);
}

/* Rounded up to whole spares. */
static uint32_t spares_share(const struct frames *frames)
{
    return (STOCK_SHARE(frames->count) >> frames->huge_shift) + 1;
}

uint32_t frames_take_spare(struct frames *frames, bool *is_zeroed)
{
    bool wants_zeros = *is_zeroed;

    lock_acquire(&frames->lock);
    uint32_t slot = spares_take(&frames->spares, is_zeroed);
    lock_release(&frames->lock);
    if (wants_zeros && frames->spares.slots && frames->spares.credit < spares_share(frames))
        frames->spares.credit += *is_zeroed ? 2 : 1;
    return slot;
}

/* Whether a spare can be queued: a used one, or a new one in place of free frames. */
static bool wants_spare(const struct frames *frames)
{
    const struct spares *spares = &frames->spares;
    uint32_t used = spares->credit ? spares_count(spares, SPARE_USED) : 0;

    if (!spares->credit || spares->kept >= used + spares_share(frames))
        return false;
    return used || ((unpledged(frames) + load_relaxed(&frames->supply)) >> frames->huge_shift &&
                    spares_find(spares, SPARE_VACANT) != NO_SPARE);
}

static void queue_new_spare(struct frames *frames)
{
    uint32_t ids[SPARE_FRAMES_MOST];
    uint32_t slot = spares_take_vacant(&frames->spares);

    if (slot == NO_SPARE)
        return;
    os_allow_huge(spare_data(&frames->spares, slot), os_table_span(), true); /* a window's last had it */
    uint32_t count = frames_lend(frames, ids, UINT32_C(1) << frames->huge_shift, frames->reserve);
    frames_give_for_spares(frames, ids, count, &slot, 1, SPARE_QUEUED_VACANT);
}

/* A shrink may have cancelled the credit since it was looked at. */
static void spend_credit(struct spares *spares)
{
    uint32_t credit = spares->credit;

    while (credit && !atomic_compare_exchange_weak(&spares->credit, &credit, credit - 1))
        continue;
}

bool frames_stock_spares(struct frames *frames)
{
    if (!wants_spare(frames))
        return false;
    if (!spares_queue_used(&frames->spares))
        queue_new_spare(frames);
    spend_credit(&frames->spares);
    return true;
}

/* Each zero fill earns one frame of stock, so the stock follows demand and needs no clock to decay by. */
static uint32_t stock_wanted(const struct frames *frames)
{
    uint32_t stocked = stock_count_both(&frames->to_zero, &frames->zeroed);
    uint32_t share = STOCK_SHARE(frames->count);

    return (uint32_t)min_u64(min_u64(frames->zero_credit, load_relaxed(&frames->supply)),
                             stocked < share ? share - stocked : 0);
}

bool frames_stock_is_low(const struct frames *frames)
{
    return (frames->zero_credit >= STOCK_STEP && stock_wanted(frames) >= STOCK_STEP) || wants_spare(frames);
}

uint32_t frames_stock_up(struct frames *frames, uint32_t most)
{
    if (!stock_wanted(frames))
        return 0;
    lock_acquire(&frames->lock);
    uint32_t count = (uint32_t)min_u64(stock_wanted(frames), most);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t id = frame_take(frames);

        frames->infos[id].use = FRAME_STOCKED;
        stock_put(&frames->to_zero, id);
    }
    frames->zero_credit -= count;
    frames_unlock(frames);
    return count;
}
