/* The pager of anonymous objects when they are compressed. It reads records, and passes the rest on to
 * swap's. */
#ifndef QUIRE_OBJECT_PACKER_READ_H
#define QUIRE_OBJECT_PACKER_READ_H

#include "object/vm.h"

extern HIDDEN const struct pager_ops packer_ops;

/*
 * The records of a run of pages lie anywhere. So a read of them has an offset beyond all of swap, which names
 * the frame that the first is being read into.
 */
#define PACKED_OFFSET (UINT64_C(1) << 62)

static inline bool transfer_is_packed(const struct transfer *transfer)
{
    return transfer->pager->ops == &packer_ops && transfer->io.offset >= PACKED_OFFSET;
}

#endif
