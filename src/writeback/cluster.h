/* What happens to a cluster's pages just before and after their write. No lock is held, unless a section's.
 */
#ifndef QUIRE_WRITEBACK_CLUSTER_H
#define QUIRE_WRITEBACK_CLUSTER_H

#include "object/removal.h"
#include "writeback/batch.h"

struct range cluster_pages(const struct cluster *cluster, uint32_t piece);

/* Fixes the bytes that a cluster will write. */
int cluster_settle(struct transfer *transfer);

/* Runs before_write on its copies. */
int cluster_call_hook(const struct cluster *cluster);

/* Ends its write, on any thread. */
void cluster_finish(struct transfer *transfer, int error);

/* The parts of that, for a cluster whose pages do not all end alike. */
void batch_finish_page(const struct batch *batch, const struct section *section, uint32_t id, int error,
                       struct removal *removal);
void cluster_announce_end(const struct cluster *cluster);

#endif
