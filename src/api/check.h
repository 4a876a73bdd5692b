/* The invariant checker, for tests. It is not exported. */
#ifndef QUIRE_API_CHECK_H
#define QUIRE_API_CHECK_H

#include <quire.h>

/*
 * Checks every frame, index and count of a cache against the others, under all its stripes, so it is safe
 * while other threads work. Returns NULL, or the invariant that is broken.
 */
const char *cache_check(quire_cache *cache);

#endif
