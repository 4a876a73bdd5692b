/*
 * Which page leaves next. The policy knows pages only by number (an id below `frames`) and by key. It has no
 * I/O, threads, clock or allocation, so a trace can drive it.
 *
 * The caller serialises every call but the two for hits. A page's life:
 *
 *     policy_admit -> queued -> policy_victim -> chosen -> policy_evict
 *                        ^-------- policy_restore ---'
 *
 * policy_remove() ends it from either state.
 */
#ifndef QUIRE_POLICY_POLICY_H
#define QUIRE_POLICY_POLICY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define POLICY_NONE UINT32_MAX

/* A usage is the epoch of the page's last use, above these bits. */
#define POLICY_HITS 3U /* counts the epochs in which it was hit */
#define POLICY_UNREAD \
    4U /* it was read ahead for a POLICY_NOREUSE or POLICY_FAR reader, which has not arrived */

/* The policy's word in a page's descriptor: the only thing that a hit may store to. */
struct policy_usage {
    _Atomic uint32_t word;
};

/* What a hit needs to read. It changes seldom, and the caller keeps it away from busy cache lines. */
struct policy_clock {
    _Atomic uint32_t now;
};

/* What the cache knows about a page that it admits. */
enum {
    POLICY_AHEAD = 1,      /* read ahead or prefetched: its first touch is its first reference */
    POLICY_STREAM = 2,     /* part of a sequential stream that the cache detected */
    POLICY_SEQUENTIAL = 4, /* its handle has QUIRE_SEQUENTIAL */
    POLICY_NOREUSE = 8,    /* its handle has QUIRE_NOREUSE, and never touches a page */
    POLICY_BLIND = 16,     /* mapped: loads and stores will not touch it, so only a refault shows its use */
    POLICY_FAR = 32,       /* its reader may come only after a quarter of the cache has come in */
};

struct policy;

/* The bytes that a policy for `frames` pages needs, usages excluded. */
size_t policy_size(uint32_t frames);

/*
 * Builds a policy in `memory`, which is zeroed and aligned to 64 bytes; it touches only what it comes to use.
 * Page i's usage is `stride * i` bytes after `usages`. Fewer than `frames` pages may ever be resident.
 */
struct policy *policy_init(void *memory, uint32_t frames, struct policy_clock *clock,
                           struct policy_usage *usages, size_t stride);

/* The same in three parts, for a cache whose size changes. */
#define POLICY_NODE_SIZE 16
struct policy_memory {
    void *state, *nodes, *history;
};

size_t policy_state_size(void);
size_t policy_history_size(uint32_t frames);

/* It has no frames until policy_resize(). */
struct policy *policy_init_apart(const struct policy_memory *memory, struct policy_clock *clock,
                                 struct policy_usage *usages, size_t stride);

/* Ids may lie past `frames` for as long as their nodes do. A new size of history forgets most of it. */
void policy_resize(struct policy *policy, uint32_t frames, uint32_t history_frames);

/* Whether a hit would tell the policy nothing new. */
static inline bool policy_is_fresh(const struct policy_clock *clock, const struct policy_usage *usage)
{
    return (atomic_load_explicit(&usage->word, memory_order_relaxed) ^
            atomic_load_explicit(&clock->now, memory_order_relaxed)) <= POLICY_HITS;
}

/* A hit. Lock-free, and harmless when it races with the page's eviction. */
static inline void policy_touch(const struct policy_clock *clock, struct policy_usage *usage)
{
    uint32_t now = atomic_load_explicit(&clock->now, memory_order_relaxed);
    uint32_t word = atomic_load_explicit(&usage->word, memory_order_relaxed);

    if ((word ^ now) > POLICY_HITS) {
        uint32_t hits = word & POLICY_HITS;

        atomic_store_explicit(&usage->word, now | (hits + (hits < POLICY_HITS)), memory_order_relaxed);
    }
}

/* Such a reader has come by. It is no use of the page: it only lets read-ahead go early. */
static inline void policy_pass(struct policy_usage *usage)
{
    uint32_t word = atomic_load_explicit(&usage->word, memory_order_relaxed);

    if (word & POLICY_UNREAD)
        atomic_store_explicit(&usage->word, word & ~POLICY_UNREAD, memory_order_relaxed);
}

/* This key will soon be admitted. Only a hint to the processor, so it needs no lock. */
void policy_expect(const struct policy *policy, uint64_t key);

/* A page came in. Without POLICY_AHEAD this is its first reference. `key` names it in the history. */
void policy_admit(struct policy *policy, uint32_t id, uint64_t key, unsigned hints);

/* Counts the mapped pages that came back, on no stream, within as many admissions as there are frames. */
uint32_t policy_quick_returns(const struct policy *policy);

/* Takes the page that should leave next off the queues, or gives POLICY_NONE. Constant amortised time. */
uint32_t policy_victim(struct policy *policy);

/* Whether a queued page that came in with `victim` has earned no more, and so may leave with it. */
bool policy_may_follow(struct policy *policy, uint32_t id, uint32_t victim);

/* Makes a queued page a victim out of turn. */
void policy_choose(struct policy *policy, uint32_t id);

/* Whether a chosen page has been touched since it was chosen. */
bool policy_touched(const struct policy *policy, uint32_t id);

/* A chosen page stays after all: it was pinned, or used again while it was being cleaned. */
void policy_restore(struct policy *policy, uint32_t id);

/* A chosen page left, and the history may remember it. */
void policy_evict(struct policy *policy, uint32_t id, uint64_t key);

/* A queued or chosen page left with no history: truncated, closed or given up by advice. */
void policy_remove(struct policy *policy, uint32_t id);

/* A queued or chosen page has a new id, and keeps its standing. */
void policy_renumber(struct policy *policy, uint32_t from, uint32_t to);

#endif
