/* Where a fill's pages live, and how they get there. It is chosen once, as the fill begins. */
#ifndef QUIRE_ACCESS_PLACEMENT_H
#define QUIRE_ACCESS_PLACEMENT_H

#include "access/fill.h"

/* The frames of a fill that has not claimed its pages yet. */
struct grant {
    uint32_t count;
    uint32_t zeroed; /* the first so many are */
    uint32_t ids[CLAIM_MOST];
    uint32_t staging[CLAIM_MOST]; /* if the placement is staged */
};

struct placement {
    /* Gets frames for as many pages as it can, from the first. */
    void (*take)(struct fill *fill, struct grant *grant);
    /* Where page `i` is put together. */
    char *(*target)(const struct fill *fill, uint32_t i);
    /* Gives the targets their memory; or NULL. */
    int (*prepare)(struct fill *fill);
    /* Puts the first `count` pages in their window, and returns for how many it could; or NULL. */
    uint32_t (*install)(struct fill *fill, uint32_t count);
    bool is_lent, is_staged, is_huge, is_mapped;
    bool is_contiguous;
};

void placement_choose(struct fill *fill);

/* Gives back the frames of a grant from `used` on. */
void placement_give_back(struct fill *fill, const struct grant *grant, uint32_t used);

#endif
