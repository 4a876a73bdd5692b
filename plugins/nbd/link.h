/* A lasting link to an export: one thread that keeps a connection up, and carries any thread's transfers. */
#ifndef QUIRE_NBD_LINK_H
#define QUIRE_NBD_LINK_H

#include "pipeline.h"

struct link;

/* Connects, and stores the export's facts. Its size and block hold for the life of the link. */
int link_open(const char *uri, bool writable, uint32_t timeout_ms, struct export_facts *facts,
              struct link **out);

/* Moves whole blocks, and waits. A change that returns 0 is durable. */
int link_transfer(struct link *link, enum transfer_kind kind, void *data, uint64_t offset, uint64_t length);

/* No transfer may be in progress. */
void link_close(struct link *link);

#endif
