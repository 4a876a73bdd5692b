/*
 * A small store of numbered pages with atomic transactions, checksums, and recovery after a crash.
 *
 * A transaction changes pages in place in the cache, under QUIRE_HOLD pins, so nothing half done reaches the
 * file. Its commit appends the pages' new images to a log, without waiting for the device. Quire writes the
 * pages whenever it likes, and before_write first flushes the log that far. So a page in the file is never
 * newer than the log, and replaying the log repairs whatever a crash tore or left behind.
 *
 * One thread uses a store. A call returns 0, or -1 after printing why; then only page_store_close() may
 * follow. Pages have the cache's page size, which must be the same each time that a store is opened.
 */
#ifndef PAGE_STORE_H
#define PAGE_STORE_H

#include <quire.h>

enum { PAGE_STORE_MOST_EDITS = 8 };

struct page_store;

/* Opens or creates `path` and `path`.log, with room for `pages` pages, and recovers. Gives NULL on failure.
 */
struct page_store *page_store_open(quire_cache *cache, const char *path, uint64_t pages);

/* Copies the first `length` bytes of a page's content, which start as zeros. */
int page_store_read(struct page_store *store, uint64_t number, void *buf, size_t length);

/* Adds a page to the current transaction, and gives its content to change until the commit, or NULL. */
void *page_store_edit(struct page_store *store, uint64_t number);

/* Ends the transaction. After a crash it is there whole or not at all. */
int page_store_commit(struct page_store *store);

/* Makes every commit so far survive a power cut. */
int page_store_flush(struct page_store *store);

/* Frees the store. A transaction that was not committed is dropped. */
int page_store_close(struct page_store *store);

#endif
