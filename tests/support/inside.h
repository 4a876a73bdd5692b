/* Looks into a cache, so that a test can wait until a thread is blocked, or stall one at a chosen place. */
#ifndef QUIRE_TEST_INSIDE_H
#define QUIRE_TEST_INSIDE_H

#include <stdbool.h>
#include <stdint.h>

#include <quire.h>

/* Whether a thread sleeps until this page's fill or write ends. Its neighbours share the key. */
bool is_page_awaited(quire_object *object, uint64_t offset);

/* The same for the object's barrier, transfers or flush. */
bool is_object_awaited(quire_object *object);

/* The same for room to dirty a page in the object's cache: under dirty_limit, or among the frames. */
bool is_room_awaited(quire_object *object);

bool is_cleaning(quire_object *object);

/* Whether the object's cleaner has ended, and the daemon sleeps with nothing due for a minute. */
bool is_left_alone(quire_object *object);

/* The tables of the object's window that came in as huge pages, and are still whole. */
uint32_t huge_tables(quire_object *object);

/* The spares of the object's cache, zeroed yet or not. */
uint32_t spares_kept(quire_object *object);

/* What the index has for an absent page: consecutive for consecutive blocks of swap. 0 if it has none. */
uint32_t slot_in_swap(quire_object *object, uint64_t offset);

/* Notes a fault on a page in a table of trails that serves no mapping, and gives its trail's lead. */
uint32_t lead_after_fault(quire_object *object, uint64_t page);

bool window_had_huge(quire_object *object);

/* Whether a span is a pin that is only posted in its thread's lane. */
bool is_posted(const struct quire_span *span);

/* Where the object's cache has its pool, and a slot for a spare, or NULL past the last. */
void *arena_address(quire_object *object);
void *spare_address(quire_object *object, uint32_t slot);

/* Acts as a reader that has stopped in the middle of its copy of a resident page, which then cannot leave. */
struct page *stall_in_page(quire_object *object, uint64_t offset);
void stall_end(struct page *page);

/* Acts as a thread that evicts a clean page of a window, and has stopped before or after it frees the memory.
 */
struct removal *stall_in_eviction(quire_object *object, uint64_t offset, bool has_cleared);
void stall_eviction_end(struct removal *removal);

/* Acts as a thread that has stopped while it frees the last page table of the object's window, or goes on. */
void stall_in_sweep(quire_object *object, bool stalls);

/* Acts as a discard that has the object's barrier, or ends. */
void stall_under_barrier(quire_object *object, bool stalls);

/* Serves a report of a store as a fault thread would that had read it at `time`, by os_now(). */
void serve_report_of_store(quire_object *object, uint64_t offset, uint64_t time);

/* Raises a signal as if it had come while a call had the stripe of the object's first page. */
void raise_under_stripe(quire_object *object, int number);

#endif
