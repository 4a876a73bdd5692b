/* What a disk is, as `create` leaves it for the other commands. */
#ifndef QUIRE_CLI_MD_RECORD_H
#define QUIRE_CLI_MD_RECORD_H

#include <stdint.h>

#include "md/home.h"

enum {
    RECORD_MAX_FILE = 8192,
    SECTOR = 512, /* of a disk's block device */
};

struct record {
    char type[8];
    /* Random, and given to the kernel with the disk's block device, which can then be told from any other. */
    char token[64];
    char file[RECORD_MAX_FILE + 1]; /* empty but for a vnode disk */
    uint64_t size;
    uint64_t memory;
    bool read_only;
};

int record_write(const struct disk_home *home, const struct record *record);

/* False, and a zeroed record, for a disk whose creation did not get that far. */
bool record_read(const struct disk_home *home, struct record *record);

#endif
