/* Taking victims from the policy, in batches, and giving each what its state calls for. */
#ifndef QUIRE_RECLAIM_VICTIMS_H
#define QUIRE_RECLAIM_VICTIMS_H

#include "object/removal.h"

#define VICTIMS_MOST 64

/* One thread's round of victims. */
struct scan {
    struct vm *vm;
    uint32_t evicted, laundered;
    bool breaks_floors;
    uint32_t setbacks;      /* victims in a row that had been used again, or were being read */
    struct page_name after; /* the next of a huge page whose start has just left; else its id is NO_FRAME */
    struct removal removal;
};

void scan_start(struct scan *scan, struct vm *vm);
void scan_end(struct scan *scan);

/* Evicts up to `most` victims that are clean already. Returns how many it took. */
uint32_t scan_cleaned(struct scan *scan, uint32_t most);

/* Takes up to `most` new victims. The clean ones leave, or only wait their turn. Returns how many it took. */
uint32_t scan_policy(struct scan *scan, uint32_t most, bool evicts);

/* As those two, for one group's pages in one place. */
uint32_t scan_group(struct scan *scan, struct group *group, enum page_place from, uint32_t most, bool evicts);

/* Evicts up to `most` pages that floors no longer shelter. Returns how many it took. */
uint32_t scan_sheltered(struct scan *scan, uint32_t most);

/* Victims that leave in order may as well finish a huge page, which is far cheaper than splitting it. */
void scan_finish_huge(struct scan *scan);

/* Lets the unpinned pages of a range go: clean ones now, and dirty ones once they are written. A step. */
int reclaim_range(struct operation *operation, struct object *object, struct range *range);

#endif
