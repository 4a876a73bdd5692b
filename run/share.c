#include "run/share.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <string.h>
#include <sys/vfs.h>

#include "run/divide.h"
#include "run/gate.h"
#include "run/holds.h"
#include "run/inner.h"
#include "run/pager.h"
#include "run/process.h"

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* A round for a process that has company. One that is alone has only its counters to publish. */
#define ROUND (20 * MILLISECOND)
#define LONE_ROUND (200 * MILLISECOND)

/* A cache sizes its compressor's work areas once. This buys a reader and the cleaner one each. */
#define FIRST_BUDGET (UINT64_C(64) << 20)

#define AMPLE_DISK (UINT64_C(2) << 30)

/* Most forked children call exec at once. To shrink both caches for one would evict pages for nothing. */
#define FORK_GRACE (50 * MILLISECOND)

/* How long after its last eviction a process counts as hungry, and after its last fault as busy. */
#define MEMORY_SPAN (500 * MILLISECOND)

static const char *const total_names[TOTALS] = {[TOTAL_HITS] = "hits",
                                                [TOTAL_MISSES] = "misses",
                                                [TOTAL_EVICTIONS] = "evictions",
                                                [TOTAL_READ] = "backing_read_bytes",
                                                [TOTAL_WRITTEN] = "backing_write_bytes",
                                                [TOTAL_FAULTS] = "map_faults",
                                                [TOTAL_ERRORS] = "io_errors"};

atomic_bool share_seems_exhausted;

static struct share {
    pthread_mutex_t lock; /* guards the rest, and comes before the ledger's */
    struct ledger *ledger;
    struct seat *seat;
    uint64_t budget;
    _Atomic uint64_t reach; /* the most that the others leave it */
    uint64_t swap_limit;
    _Atomic uint64_t swap_end; /* the limit, or less if the disk is nearly full */
    uint64_t published[TOTALS];
    uint64_t evicted_at, faulted_at, overdrawn_at;
    bool is_forked;
    sem_t has_begun;
} share = {.lock = PTHREAD_MUTEX_INITIALIZER, .swap_limit = NO_SWAP_LIMIT, .swap_end = NO_SWAP_LIMIT};

uint64_t share_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static bool set_size(const char *name, uint64_t bytes)
{
    char text[24];

    (void)snprintf(text, sizeof text, "%" PRIu64, bytes);
    return quire_set(pager.cache, name, text) == 0;
}

static bool set_budget(uint64_t budget)
{
    budget = least(budget, pager.max_budget);
    if (budget == share.budget || !set_size("budget", budget))
        return false;
    share.budget = budget;
    return true;
}

bool share_overdraw(size_t size)
{
    pthread_mutex_lock(&share.lock);
    bool is_raised = set_budget(share.budget + size + size / 4 + 16 * pager.page_size);
    share.overdrawn_at = share_clock();
    pthread_mutex_unlock(&share.lock);
    return is_raised;
}

static void announce(void)
{
    share.ledger->changes++;
    KERNEL(SYS_futex, (uintptr_t)&share.ledger->changes, FUTEX_WAKE, INT32_MAX);
}

static uint64_t bytes_of(const char *counter)
{
    return pager_counter(counter) * pager.page_size;
}

static void publish_totals(uint64_t now)
{
    for (size_t i = 0; i < TOTALS; i++) {
        uint64_t value = pager_counter(total_names[i]);

        if (value > share.published[i]) {
            share.ledger->totals[i] += value - share.published[i];
            share.evicted_at = i == TOTAL_EVICTIONS ? now : share.evicted_at;
            share.faulted_at = i == TOTAL_FAULTS ? now : share.faulted_at;
        }
        share.published[i] = value;
    }
}

static void read_levels(uint64_t levels[LEVELS])
{
    levels[LEVEL_PACKED] = pager_counter("compressed_bytes");
    levels[LEVEL_USED] = bytes_of("resident_pages") + levels[LEVEL_PACKED];
    levels[LEVEL_COMPRESSED] = bytes_of("compressed_pages");
    levels[LEVEL_SWAPPED] = bytes_of("swapped_pages");
    levels[LEVEL_DISK] = bytes_of("swap_held_pages");
    levels[LEVEL_PINNED] = bytes_of("pinned_pages");
    levels[LEVEL_HEAP] = bytes_of("dirty_anonymous_pages") + levels[LEVEL_COMPRESSED] + levels[LEVEL_SWAPPED];
}

/* The ledger is locked for the next four. */
static void publish_levels(const uint64_t levels[LEVELS])
{
    struct ledger *ledger = share.ledger;

    memcpy(share.seat->levels, levels, sizeof share.seat->levels);
    for (enum level level = 0; level < LEVELS; level++)
        ledger->peaks[level] = most(ledger->peaks[level], ledger_sum(ledger, level));
}

static size_t count_others(bool only_hungry)
{
    size_t count = 0;

    for (uint32_t i = 0; i < share.ledger->seats_used; i++) {
        const struct seat *seat = &share.ledger->seats[i];

        count += seat != share.seat && seat->is_taken && (seat->is_hungry || !only_hungry);
    }
    return count;
}

/* Hits cannot be seen, so a quiet process gives way to a hungry one little by little, until it faults. */
static void state_need(uint64_t now)
{
    struct seat *seat = share.seat;
    uint64_t used = seat->levels[LEVEL_USED];
    uint64_t floor = divide_floor(share.ledger);
    bool is_quiet = now - share.faulted_at > MEMORY_SPAN;

    seat->is_hungry = !is_quiet && now - share.evicted_at < MEMORY_SPAN;
    if (seat->is_hungry)
        seat->wanted = share.ledger->memory;
    else if (is_quiet && count_others(true))
        seat->wanted = most(least(used, seat->granted) / 16 * 15, floor);
    else
        seat->wanted = used + used / 4 + floor;
}

/* Without a seat, a process keeps the least budget. */
static void take_seat(void)
{
    struct ledger *ledger = share.ledger;
    uint32_t index = 0;

    while (index < ledger->seats_used && ledger->seats[index].is_taken)
        index++;
    if (index == LEDGER_SEATS)
        return;
    ledger->seats_used = (uint32_t)most(ledger->seats_used, index + 1);
    share.seat = &ledger->seats[index];
    *share.seat = (struct seat){.is_taken = true, .granted = share.budget};
    ledger_init_mutex(&share.seat->alive);
    pthread_mutex_lock(&share.seat->alive);
    ledger->processes++;
}

struct verdict {
    uint64_t grant;
    uint64_t swap_limit;
    bool is_short; /* of its target, by enough to wake the others for */
    bool is_alone;
};

static struct verdict negotiate(uint64_t now)
{
    struct ledger *ledger = share.ledger;
    struct verdict verdict = {divide_floor(ledger), ledger->swap_limit, false, false};
    uint64_t levels[LEVELS];

    read_levels(levels);
    ledger_lock(ledger);
    if (!share.seat)
        take_seat();
    if (share.seat) {
        publish_levels(levels);
        state_need(now);
        verdict.grant = divide_grant(ledger, share.seat);
        verdict.is_short = verdict.grant < divide_target(ledger, share.seat) / 2;
        share.reach =
            share.seat->is_hungry ? most(divide_target(ledger, share.seat), verdict.grant) : ledger->memory;
        verdict.is_alone = !count_others(false);
        share.seat->granted = most(share.seat->granted, verdict.grant);
        if (ledger->swap_limit != NO_SWAP_LIMIT)
            verdict.swap_limit -=
                least(ledger->swap_limit, ledger_sum(ledger, LEVEL_DISK) - levels[LEVEL_DISK]);
    }
    ledger_unlock(ledger);
    return verdict;
}

/* Pins may keep the budget from falling all the way. */
static void move_budget(uint64_t budget, uint64_t now)
{
    if (budget < share.budget && now - share.overdrawn_at < MEMORY_SPAN)
        return;
    if (!set_budget(budget) && budget < share.budget)
        set_budget(most(budget, share.budget - share.budget / 8));
}

/* Others are woken only for memory that was really freed, or a budget that cannot grow would spin them all.
 */
static void give_back(uint64_t budget_before)
{
    uint64_t kept = share.budget - least(share.budget, holds_bytes());

    if (!share.seat || kept == share.seat->granted)
        return;
    ledger_lock(share.ledger);
    share.seat->granted = kept;
    ledger_unlock(share.ledger);
    if (share.budget < budget_before - budget_before / 8)
        announce();
}

/* A disk with room for many rounds of writes counts as no limit, which spares each fault a check. */
static uint64_t disk_limit(void)
{
    struct statfs disk;

    if (statfs(share.ledger->swap_dir, &disk) || !disk.f_blocks)
        return NO_SWAP_LIMIT;
    uint64_t room = disk.f_bavail * (uint64_t)disk.f_bsize;
    return room < AMPLE_DISK ? bytes_of("swap_held_pages") + room : NO_SWAP_LIMIT;
}

static struct verdict do_round(void)
{
    uint64_t now = share_clock();

    pthread_mutex_lock(&share.lock);
    publish_totals(now);
    struct verdict verdict = negotiate(now);
    uint64_t before = share.budget;
    move_budget(verdict.grant + holds_bytes(), now);
    give_back(before);
    if (verdict.swap_limit != share.swap_limit && set_size("swap_limit", verdict.swap_limit))
        share.swap_limit = verdict.swap_limit;
    share.swap_end = least(share.swap_limit, disk_limit());
    pthread_mutex_unlock(&share.lock);
    return verdict;
}

static void wait_for_change(uint32_t seen, uint64_t nanoseconds)
{
    struct timespec limit = {0, (long)nanoseconds};

    KERNEL(SYS_futex, (uintptr_t)&share.ledger->changes, FUTEX_WAIT, seen, (uintptr_t)&limit);
}

/* The program waits for this, so that it does not begin by evicting from the least budget. */
static void arrive(void)
{
    uint64_t deadline = share_clock() + ROUND;

    if (!do_round().is_alone)
        announce();
    for (uint32_t seen = share.ledger->changes; do_round().is_short && share_clock() < deadline;
         seen = share.ledger->changes)
        wait_for_change(seen, ROUND / 4);
    sem_post(&share.has_begun);
}

static void *keep_share(void *unused)
{
    pthread_setname_np(pthread_self(), "quire-share");
    if (share.is_forked)
        nanosleep(&(struct timespec){0, FORK_GRACE}, NULL);
    arrive();
    for (;;) {
        uint32_t seen = share.ledger->changes;

        wait_for_change(seen, do_round().is_alone ? LONE_ROUND : ROUND);
    }
    return unused;
}

static bool start_thread(void)
{
    enum { STACK_SIZE = 1 << 20 };
    pthread_attr_t attributes;
    pthread_t thread;

    sem_init(&share.has_begun, 0, 0);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int error = inner_pthread_create(&thread, &attributes, keep_share, NULL);
    pthread_attr_destroy(&attributes);
    if (error == EINVAL) /* the program's thread-local data outgrows that stack */
        error = inner_pthread_create(&thread, NULL, keep_share, NULL);
    return !error;
}

uint64_t share_first_budget(void)
{
    share.ledger = process_ledger();
    share.reach = share.ledger->memory;
    share.budget = most(least(share.ledger->memory, FIRST_BUDGET), divide_floor(share.ledger));
    return share.budget;
}

void share_start_small(void)
{
    set_budget(divide_floor(share.ledger));
}

bool share_join(void)
{
    share.faulted_at = share_clock();
    if (!start_thread())
        return false;
    while (sem_wait(&share.has_begun))
        continue;
    return true;
}

void share_before_fork(void)
{
    pthread_mutex_lock(&share.lock);
}

void share_in_parent(void)
{
    pthread_mutex_unlock(&share.lock);
}

/* A child that cannot start the thread keeps its parent's budget. */
void share_in_child(void)
{
    share.seat = NULL;
    share.is_forked = true;
    for (size_t i = 0; i < TOTALS && is_paging(); i++)
        share.published[i] = pager_counter(total_names[i]);
    pthread_mutex_unlock(&share.lock);
    if (is_paging())
        start_thread();
}

enum fullness { HAS_ROOM, MAY_BE_FULL, IS_FULL };

/*
 * The log is full at about 13/16 of the budget. It grows in bursts between two faults, so the dirty pages
 * count at the size that they will have there. A short log is too poor a sample of that to refuse anything
 * on.
 */
static enum fullness judge_memory(uint64_t memory)
{
    uint64_t dirty = pager_counter("dirty_anonymous_pages");

    if (strcmp(share.ledger->compress, "off") == 0)
        return dirty * pager.page_size >= memory / 8 * 7 ? IS_FULL : HAS_ROOM;

    uint64_t packed = pager_counter("compressed_bytes");
    uint64_t pages = pager_counter("compressed_pages");
    uint64_t each = pages ? pager_counter("compressed_data_bytes") / pages : pager.page_size;
    if (packed < memory / 4 * 3 && packed + dirty * each < memory / 16 * 13)
        return HAS_ROOM;
    return packed >= memory / 4 ? IS_FULL : MAY_BE_FULL;
}

bool share_check_exhaustion(void)
{
    shelter_enter();
    uint64_t memory = share.reach;
    enum fullness fullness =
        bytes_of("swap_held_pages") + memory / 16 >= share.swap_end ? judge_memory(memory) : HAS_ROOM;
    share_seems_exhausted = fullness != HAS_ROOM;
    if (fullness == IS_FULL)
        share.ledger->ran_short = true;
    shelter_leave();
    return fullness == IS_FULL;
}

void share_note_fault(uint64_t start)
{
    if (share.ledger->is_watched)
        share.ledger->fault_nanoseconds += share_clock() - start;
    if (share.swap_end != NO_SWAP_LIMIT)
        share_check_exhaustion();
}

/* What has happened since the last round would be missing from the summary. */
__attribute__((destructor)) static void publish_last(void)
{
    uint64_t levels[LEVELS];

    if (!is_paging() || !share.ledger->is_watched || shelter_depth)
        return;
    shelter_enter();
    pthread_mutex_lock(&share.lock);
    publish_totals(share_clock());
    read_levels(levels);
    if (share.seat) {
        ledger_lock(share.ledger);
        publish_levels(levels);
        ledger_unlock(share.ledger);
    }
    pthread_mutex_unlock(&share.lock);
    shelter_leave();
}

void share_note_fatal_shortage(void)
{
    share.ledger->ran_short = true;
    publish_last();
}
