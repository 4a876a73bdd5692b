/* A cache's counters: one table of their names and meanings. */
#ifndef QUIRE_BASE_COUNTERS_H
#define QUIRE_BASE_COUNTERS_H

#include <stdbool.h>

/* GAUGE is a level; TOTAL only grows. */
#define COUNTERS(GAUGE, TOTAL)                                                         \
    GAUGE(budget, "Bytes that the cache may hold, bookkeeping included")               \
    GAUGE(page_size, "Bytes in a page")                                                \
    GAUGE(frames, "Pages that the budget has room for")                                \
    GAUGE(free_pages, "Frames that hold nothing")                                      \
    GAUGE(zeroed_pages, "Free frames that are zeroed and faulted in")                  \
    GAUGE(resident_pages, "Pages in memory")                                           \
    GAUGE(window_pages, "Resident pages that live in windows")                         \
    GAUGE(bookkeeping_pages, "Frames spent on indexes, page tables and handles")       \
    GAUGE(dirty_pages, "Pages of files and pagers with unwritten changes")             \
    GAUGE(dirty_anonymous_pages, "Anonymous pages with changes that are not in swap")  \
    GAUGE(pinned_pages, "Pages with a pin")                                            \
    GAUGE(pin_limit, "Pages that may be pinned at once")                               \
    GAUGE(swapped_pages, "Pages with a copy in swap")                                  \
    GAUGE(swap_held_pages, "Pages of swap in use or reserved")                         \
    GAUGE(objects, "Open objects")                                                     \
    GAUGE(buffered_files, "Open files that do not use O_DIRECT")                       \
    GAUGE(budget_now, "The budget, less what follow_limit has given up")               \
    GAUGE(compressed_pages, "Anonymous pages that are compressed in memory")           \
    GAUGE(compressed_bytes, "Memory that holds them")                                  \
    GAUGE(compressed_data_bytes, "The part of that which is not gaps")                 \
    TOTAL(hits, "Pages that were found in memory")                                     \
    TOTAL(misses, "Pages that a caller needed and that were not in memory")            \
    TOTAL(evictions, "Pages that left to make room")                                   \
    TOTAL(direct_reclaims, "Times that a caller had to free frames itself")            \
    TOTAL(reclaim_waits, "Times that a caller waited for a frame")                     \
    TOTAL(read_ahead_pages, "Pages that were read before anyone asked")                \
    TOTAL(zero_fills, "Pages that began as zeros")                                     \
    TOTAL(zero_fills_prezeroed, "Zero fills that found a frame already zeroed")        \
    TOTAL(idle_zeroed_pages, "Frames that the idle thread zeroed")                     \
    TOTAL(backing_reads, "Reads from files, pagers and swap")                          \
    TOTAL(backing_read_bytes, "Bytes in those reads")                                  \
    TOTAL(backing_writes, "Writes to files, pagers and swap")                          \
    TOTAL(backing_write_bytes, "Bytes in those writes")                                \
    TOTAL(backing_flushes, "Flushes for durable syncs")                                \
    TOTAL(compressions, "Pages that were compressed")                                  \
    TOTAL(decompressions, "Compressed pages that were read, from memory or swap")      \
    TOTAL(spilled_pages, "Compressed pages that went on to swap")                      \
    TOTAL(write_behinds, "Times that a sequential writer's pages were sent out early") \
    TOTAL(throttle_pauses, "Times that a writer was slowed near dirty_limit")          \
    TOTAL(throttle_waits, "Times that a writer waited at dirty_limit")                 \
    TOTAL(io_errors, "Reads, writes and flushes that failed")                          \
    TOTAL(map_faults, "Page faults in mappings")

/* Indexes a cache's array as COUNTER(hits). */
#define COUNTER(name) COUNTER_##name
#define COUNTER_ENUMERATOR(name, help) COUNTER(name),

enum counter { COUNTERS(COUNTER_ENUMERATOR, COUNTER_ENUMERATOR) COUNTER_COUNT };

struct counter_description {
    const char *name;
    const char *help;
    bool is_total;
};

const struct counter_description *counter_describe(enum counter counter);

/* The counter of that name, or -EINVAL with its cause noted. */
int counter_find(const char *name);

#endif
