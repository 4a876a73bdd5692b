#include "run/pager.h"

#include <errno.h>
#include <inttypes.h>

#include "run/codec.h"
#include "run/gate.h"
#include "run/inner.h"
#include "run/process.h"
#include "run/share.h"
#include "run/space.h"

/* How far held and pinned pages may take a budget past the tree's. */
#define OVERDRAFT_LIMIT (UINT64_C(2) << 30)

struct pager pager;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int64_t small_bytes;

void pager_lock(void)
{
    shelter_enter();
    pthread_mutex_lock(&lock);
}

void pager_unlock(void)
{
    pthread_mutex_unlock(&lock);
    shelter_leave();
}

uint64_t pager_counter(const char *name)
{
    uint64_t value = 0;

    return quire_counter(pager.cache, name, &value) ? 0 : value;
}

static int make_cache(const struct ledger *ledger)
{
    char settings[256];

    pager.page_size = ledger->page_size;
    pager.max_budget = least(ledger->memory + OVERDRAFT_LIMIT, QUIRE_MAX_BUDGET);
    /*
     * A ring would be one more thing of Quire's for the program to meet, and containers deny it anyway. A
     * heap mostly grows once, so a stock of zeros to match would add half to its size and never be used.
     */
    (void)snprintf(settings, sizeof settings,
                   "faults=signal,fork=copy,io=threads,idle_zero=off,page_size=%" PRIu64
                   ",max_budget=%" PRIu64 ",compress=%s,follow_limit=%s",
                   pager.page_size, pager.max_budget, ledger->compress, ledger->follows_limit ? "on" : "off");
    int error = quire_create(share_first_budget(), settings, &pager.cache);
    if (!error)
        share_start_small();
    if (!error && ledger->swap_dir[0])
        error = quire_set(pager.cache, "swap_dir", ledger->swap_dir);
    return error;
}

static int make_heap(void)
{
    struct quire_object_options options = {.struct_size = sizeof options, .map_size = HEAP_SIZE};
    void *base = NULL;

    inner_place_window(PAGED_BASE, HEAP_SIZE);
    int error = quire_open_anonymous(pager.cache, HEAP_SIZE, &options, &pager.heap);
    inner_place_window(0, 0);
    return error ? error : quire_map(pager.heap, QUIRE_WRITE, &base);
}

/* Gives the obstacle, or NULL. */
static const char *start(void)
{
    struct ledger *ledger = process_ledger();

    if (!ledger)
        return "the descriptor that " LEDGER_VARIABLE " names was closed";
    if (!gate_open() || !space_set_up())
        return "its addresses are taken, or address space is limited";
    if (make_cache(ledger) || make_heap())
        return quire_last_error();
    if (!share_join())
        return "it cannot start a thread";
    return NULL;
}

static void start_or_explain(void)
{
    const char *obstacle = start();

    if (obstacle) {
        say_unpaged(UNPAGED_FAILURE, obstacle);
        if (pager.heap)
            quire_abandon(pager.heap);
        if (pager.cache)
            quire_destroy(pager.cache);
    }
    stage = obstacle ? STAGE_UNPAGED : STAGE_PAGING;
}

bool pager_start(void)
{
    if (stage != STAGE_SMALL || shelter_depth || !process_owns_memory())
        return is_paging();
    codec_open();
    pager_lock();
    if (stage == STAGE_SMALL)
        start_or_explain();
    pager_unlock();
    return is_paging();
}

void pager_adjust(int64_t bytes)
{
    /* Not an atomic sum: a lost update only moves the start a little, and every small malloc() pays for this.
     */
    int64_t sum = atomic_load_explicit(&small_bytes, memory_order_relaxed) + bytes;

    atomic_store_explicit(&small_bytes, sum < 0 ? 0 : sum, memory_order_relaxed);
}

bool pager_wants(size_t size)
{
    return is_paging() || (size + (uint64_t)small_bytes > SMALL_LIMIT && pager_start());
}

bool pager_renounce(void)
{
    pager_lock();
    if (stage == STAGE_SMALL)
        stage = STAGE_UNPAGED;
    pager_unlock();
    return !is_paging();
}
