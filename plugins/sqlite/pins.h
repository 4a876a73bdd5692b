/* The pages that one connection has fetched. SQLite gives back only an address, and Quire wants the span. */
#ifndef QVFS_PINS_H
#define QVFS_PINS_H

#include <quire.h>

/* A cursor holds one page for each level of its tree, so this serves some twenty. Others get copies. */
#define QVFS_MAX_PINS 96

struct qvfs_pins {
    size_t count;
    struct quire_span spans[QVFS_MAX_PINS];
};

/* Pins a page, or stores NULL where SQLite should read a copy instead. Returns 0 or a negative errno. */
int qvfs_pins_take(struct qvfs_pins *pins, quire_object *object, uint64_t offset, size_t length, void **page);

/* Ends one pin of `page`. */
void qvfs_pins_drop(struct qvfs_pins *pins, const void *page);

#endif
