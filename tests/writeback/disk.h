/*
 * A disk with a volatile write cache. It keeps unflushed changes apart, and at a chosen call loses power:
 * each of them is then dropped, kept or torn by sectors, in any order.
 */
#ifndef QUIRE_TEST_DISK_H
#define QUIRE_TEST_DISK_H

#include "support/store.h"

struct disk_change;

struct disk_image {
    unsigned char *bytes; /* zeros from `size` on */
    uint64_t size;
};

struct disk {
    uint64_t capacity;
    bool ignores_flushes;                                /* a broken disk, to show that a test notices */
    void (*inspect)(const void *bytes, uint64_t length); /* sees all that is written */
    atomic_bool cut;                                     /* `platter` is now what survived */

    pthread_mutex_t lock; /* guards the rest */
    struct disk_image platter;
    struct disk_image cached; /* what reads see, after the cut too, so that the workload can end in peace */
    struct disk_change *pending;
    size_t pending_count;
    uint64_t committed; /* changes that came before pending[0] */
    uint64_t calls_left;
    struct rng rng;
};

/* Its context is a struct disk. */
extern const struct quire_pager disk_pager;

void disk_init(struct disk *disk, uint64_t capacity);
void disk_destroy(struct disk *disk);

/* Empties the disk, and plans a cut after `calls` changes and flushes. */
void disk_power_on(struct disk *disk, uint64_t calls, struct rng rng);

/* Cuts the power now, unless that has happened. */
void disk_power_off(struct disk *disk);

#endif
