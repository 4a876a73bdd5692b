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

/* Writes page after page from `*offset`, below `end`, and gives the error that stops it there. */
static inline ssize_t write_while_accepted(quire_object *object, uint64_t *offset, uint64_t end,
                                           uint64_t pattern)
{
    void *page = test_alloc(PAGE);
    ssize_t result;

    for (;; *offset += PAGE) {
        expect_at_most(*offset, end - PAGE);
        pattern_fill(page, PAGE, *offset, pattern);
        result = quire_write(object, page, PAGE, *offset);
        if (result != (ssize_t)PAGE)
            break;
    }
    free(page);
    return result;
}

#endif
