#include "forecast/inside.h"

#include "api/cache.h"

bool rests(quire_cache *cache)
{
    return cache->vm.watch.sampled == 0;
}

uint64_t charged(quire_cache *cache)
{
    return cache->vm.frames.charged;
}
