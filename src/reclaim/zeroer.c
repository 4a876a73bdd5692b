#include "reclaim/zeroer.h"

#include "frame/restock.h"
#include "frame/zeros.h"
#include "os/memory.h"

#include <string.h>

/* Frames that are queued under one hold of the lock. */
#define FEED_MOST 1024

/* Under a rate limit, pauses shorter than this are saved up. */
#define PAUSE_LEAST MILLISECOND

static bool is_enabled(const struct zeroer *zeroer)
{
    return zeroer->is_wanted && !zeroer->refusal;
}

/* A spare that has been begun comes first, then frames, then the next spare. */
static bool has_work(struct zeroer *zeroer, struct spare_work *work)
{
    struct frames *frames = zeroer->frames;

    return is_enabled(zeroer) &&
           ((work->slot != NO_SPARE && spare_work_find(&frames->spares, work)) ||
            atomic_load(&frames->to_zero.count) || spare_work_find(&frames->spares, work));
}

static void sleep_until_called(struct zeroer *zeroer, struct spare_work *work)
{
    uint32_t ticket = event_arm(&zeroer->call);

    if (!zeroer->is_stopping && !has_work(zeroer, work))
        event_sleep(&zeroer->call, ticket, NEVER, "frames to zero");
}

/* False if the next frame is not due yet. */
static bool keep_pace(struct zeroer *zeroer, uint64_t *last)
{
    uint64_t rate = zeroer->rate;

    if (!rate)
        return true;
    uint64_t now = os_now();
    uint64_t due = *last + SECOND / rate;
    if (due > now + PAUSE_LEAST) {
        uint32_t ticket = event_arm(&zeroer->call);

        if (!zeroer->is_stopping && zeroer->rate == rate)
            event_sleep(&zeroer->call, ticket, due, "idle_zero_rate");
        return false;
    }
    *last = max_u64(due, now - PAUSE_LEAST);
    return true;
}

static void zero_page(struct zeroer *zeroer, char *data, bool is_vacant)
{
    size_t page_size = zeroer->frames->page_size;

    if (is_vacant) {
        for (size_t at = 0; at < page_size; at += os_page_size())
            ((volatile char *)data)[at] = 0;
    } else if (zeroer->bypasses_cache) {
        zeros_store_uncached(data, page_size);
    } else {
        memset(data, 0, page_size);
    }
    store_relaxed(&zeroer->zeroed, load_relaxed(&zeroer->zeroed) + 1);
}

static void zero_next(struct zeroer *zeroer, struct spare_work *work)
{
    struct frames *frames = zeroer->frames;

    if (work->slot != NO_SPARE) {
        zero_page(zeroer, spare_data(&frames->spares, work->slot) + work->done, work->is_vacant);
        spare_work_advance(&frames->spares, work, frames->page_size);
        return;
    }
    uint32_t id = stock_take(&frames->to_zero);
    if (id != NO_FRAME) {
        zero_page(zeroer, frame_data(frames, id), false);
        stock_put(&frames->zeroed, id);
    }
}

static void *run(void *argument)
{
    struct zeroer *zeroer = argument;
    struct spare_work work = {.slot = NO_SPARE};
    uint64_t last = 0;

    while (!zeroer->is_stopping) {
        if (!has_work(zeroer, &work))
            sleep_until_called(zeroer, &work);
        else if (keep_pace(zeroer, &last))
            zero_next(zeroer, &work);
    }
    return NULL;
}

void zeroer_configure(struct zeroer *zeroer, const struct settings *settings)
{
    zeroer->is_wanted = settings->idle_zero;
    zeroer->bypasses_cache = settings->idle_zero_nocache;
    zeroer->rate = settings->idle_zero_rate;
    event_signal(&zeroer->call);
}

static bool start(struct zeroer *zeroer, struct vm *vm)
{
    zeroer->frames = &vm->frames;
    if (os_thread_start(&zeroer->thread, "quire-zero", run, zeroer))
        return false;
    zeroer->is_started = true;
    zeroer->refusal = os_thread_set_idle(zeroer->thread, true);
    return true;
}

bool zeroer_feed(struct zeroer *zeroer, struct vm *vm)
{
    if (!zeroer->is_started && zeroer->is_wanted && frames_stock_is_low(&vm->frames) && !start(zeroer, vm))
        vm->frames.zero_credit = vm->frames.spares.credit = 0;
    if (!is_enabled(zeroer)) {
        vm->frames.zero_credit = vm->frames.spares.credit = 0;
        return false;
    }
    uint32_t queued = zeroer->is_started ? frames_stock_up(&vm->frames, FEED_MOST) : 0;
    bool queued_spare = zeroer->is_started && frames_stock_spares(&vm->frames);
    if (queued || queued_spare)
        event_signal(&zeroer->call);
    return queued == FEED_MOST || queued_spare;
}

void zeroer_stop(struct zeroer *zeroer)
{
    if (!zeroer->is_started)
        return;
    zeroer->is_stopping = true;
    zeroer->may_starve = !zeroer->refusal && os_thread_set_idle(zeroer->thread, false) != 0;
    event_signal(&zeroer->call);
}

void zeroer_join_then(struct zeroer *zeroer, void (*then)(void *), void *argument)
{
    if (zeroer->may_starve) {
        os_thread_join_then(zeroer->thread, then, argument);
        return;
    }
    if (zeroer->is_started)
        os_thread_join(zeroer->thread);
    then(argument);
}
