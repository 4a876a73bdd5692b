/* Choosing the pages of a batch, and sealing them. */
#ifndef QUIRE_WRITEBACK_GATHER_H
#define QUIRE_WRITEBACK_GATHER_H

#include "writeback/batch.h"

/* Fills an empty batch from the sweep, and moves the sweep on. The object is busy. */
void batch_gather(struct batch *batch, struct sweep *sweep);

#endif
