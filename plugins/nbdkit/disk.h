/* A disk: a cache and the one object in it. It does not change while it serves, so it needs no lock. */
#ifndef QUIRE_NBDKIT_DISK_H
#define QUIRE_NBDKIT_DISK_H

#include "image.h"

#include <quire.h>

struct disk {
    quire_cache *cache;
    quire_object *object; /* NULL for a null disk */
    uint64_t size;
    uint64_t budget; /* the first */
    uint64_t page_size;
    bool anonymous;
    bool read_only;
    bool reserved;        /* a range that is discarded must be reserved again */
    bool budget_reserved; /* the first budget is what keeps room for every page */
    bool zeroes_fast;
};

int disk_open(struct disk *disk, const struct config *config, const struct image *image);

/* Changes the budget to the size in `text`. Returns NULL, or why not, which holds as quire_last_error() does.
 */
const char *disk_resize(const struct disk *disk, const char *text, uint64_t *budget);

/* Makes everything durable, and frees the disk. It is freed on a failure too, with what it still held. */
int disk_close(struct disk *disk);

#endif
