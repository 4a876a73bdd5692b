/*
 * Whether a disk's block device still reaches its server, which neither driver says. The process that tends
 * the connection holds a lock, and ends with the connection.
 */
#ifndef QUIRE_CLI_MD_LINK_H
#define QUIRE_CLI_MD_LINK_H

#include "md/home.h"

/* Gives a descriptor that holds the lock, across fork and exec too, or -1 with errno. */
int link_claim(const struct disk_home *home);

/* For a disk that has a device. */
bool link_is_broken(const struct disk_home *home);

/* Says that the connection is about to be ended on purpose. The lock's holder asks with the second call. */
void link_announce_end(const struct disk_home *home);
bool link_end_was_announced(int link);

#endif
