/* What the tests of anonymous memory share. */
#ifndef QUIRE_TEST_ANONYMOUS_H
#define QUIRE_TEST_ANONYMOUS_H

#include "support/faults.h"
#include "support/store.h"

/* Patterns. */
enum { FIRST = 1, SECOND, THIRD };

static inline quire_object *open_anonymous(quire_cache *cache, uint64_t size)
{
    quire_object *object = NULL;

    expect_ok(quire_open_anonymous(cache, size, NULL, &object));
    return object;
}

#endif
