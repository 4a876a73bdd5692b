/* Cleaning anonymous pages by compressing them. */
#ifndef QUIRE_WRITEBACK_PACK_H
#define QUIRE_WRITEBACK_PACK_H

#include "writeback/batch.h"

/* Compresses and ends those of a batch's clusters that are for the packer, in this thread and on workers. */
void pack_batch(struct batch *batch);

#endif
