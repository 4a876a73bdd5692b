/* Looks into the packer. Its headers clash with the tests' own, so this has a file to itself. */
#ifndef QUIRE_TEST_LOG_H
#define QUIRE_TEST_LOG_H

#include <stdbool.h>
#include <stdint.h>

#include <quire.h>

/* Whether victims are waiting to be compressed, or are being. */
bool is_packing(quire_cache *cache);

bool log_has_frame(quire_cache *cache, uint32_t id);

/* Takes free frames, as a log that could not repay the reserve, until too few are left to compress. */
uint32_t starve_packer(quire_cache *cache, uint32_t *ids, uint32_t most);
void give_frames(quire_cache *cache, const uint32_t *ids, uint32_t count);

/* Gives them back as the idle thread does, and tells nobody. */
void stock_frames(quire_cache *cache, const uint32_t *ids, uint32_t count);

/* Whether a cleaner waits for a frame, with no victim left to sort and the daemon at rest. */
bool cleaner_is_starved(quire_cache *cache);

/* Has `watcher` called with each page that lz4 is about to compress. The cache must have no pages yet. */
void watch_compression(quire_cache *cache, void (*watcher)(const void *page));

/* Does what a shrinking budget does to such a frame. */
bool log_vacate_frame(quire_cache *cache, uint32_t id);

#endif
