#include "reclaim/zeroer.h"

#include "frame/zeros.h"

#include <string.h>

/* Frames that are queued under one hold of the lock. */
#define FEED_MOST 1024

/* Under a rate limit, pauses shorter than this are saved up. */
#define PAUSE_LEAST MILLISECOND

static void sleep_until_called(struct zeroer *zeroer)
{
    zeroer->is_asleep = true;
    /* A caller that saw the thread awake has made its change before this looks. */
    if (!zeroer->is_stopping && (!zeroer->is_enabled || atomic_load(&zeroer->frames->to_zero.count) == 0))
        os_semaphore_wait(&zeroer->call, NEVER);
    zeroer->is_asleep = false;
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
        os_semaphore_wait(&zeroer->call, due);
        return false;
    }
    *last = max_u64(due, now - PAUSE_LEAST);
    return true;
}

static void *run(void *argument)
{
    struct zeroer *zeroer = argument;
    struct frames *frames = zeroer->frames;
    uint64_t last = 0;

    while (!zeroer->is_stopping) {
        if (!zeroer->is_enabled || !stock_count(&frames->to_zero)) {
            sleep_until_called(zeroer);
            continue;
        }
        uint32_t id = keep_pace(zeroer, &last) ? stock_take(&frames->to_zero) : NO_FRAME;
        if (id == NO_FRAME)
            continue;
        if (zeroer->bypasses_cache)
            zeros_store_uncached(frame_data(frames, id), frames->page_size);
        else
            memset(frame_data(frames, id), 0, frames->page_size);
        store_relaxed(&zeroer->zeroed, load_relaxed(&zeroer->zeroed) + 1);
        stock_put(&frames->zeroed, id);
    }
    return NULL;
}

void zeroer_configure(struct zeroer *zeroer, const struct settings *settings)
{
    zeroer->is_enabled = settings->idle_zero && !zeroer->refusal;
    zeroer->bypasses_cache = settings->idle_zero_nocache;
    zeroer->rate = settings->idle_zero_rate;
    if (zeroer->is_started)
        sem_post(&zeroer->call);
}

static bool start(struct zeroer *zeroer, struct vm *vm)
{
    zeroer->frames = &vm->frames;
    sem_init(&zeroer->call, 0, 0);
    if (os_thread_start(&zeroer->thread, "quire-zero", run, zeroer))
        return false;
    zeroer->is_started = true;
    zeroer->refusal = os_thread_set_idle(zeroer->thread, true);
    zeroer_configure(zeroer, &vm->settings);
    return true;
}

bool zeroer_feed(struct zeroer *zeroer, struct vm *vm)
{
    if (!zeroer->is_started && vm->settings.idle_zero && frames_stock_is_low(&vm->frames) &&
        !start(zeroer, vm))
        vm->frames.zero_credit = 0;
    if (!zeroer->is_enabled) {
        vm->frames.zero_credit = 0;
        return false;
    }
    uint32_t queued = zeroer->is_started ? frames_stock_up(&vm->frames, FEED_MOST) : 0;
    if (queued && atomic_exchange(&zeroer->is_asleep, false))
        sem_post(&zeroer->call);
    return queued == FEED_MOST;
}

void zeroer_stop(struct zeroer *zeroer)
{
    if (!zeroer->is_started)
        return;
    zeroer->is_stopping = true;
    os_thread_set_idle(zeroer->thread, false);
    sem_post(&zeroer->call);
    os_thread_join(zeroer->thread);
    sem_destroy(&zeroer->call);
}
