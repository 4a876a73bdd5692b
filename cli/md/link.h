/*
 * Whether a disk's block device still reaches its server, which neither driver says. The process that tends
 * the connection holds a lock, and ends with the connection.
 */
#ifndef QUIRE_CLI_MD_LINK_H
#define QUIRE_CLI_MD_LINK_H

#include "md/home.h"

/* Gives a descriptor that holds the lock, across fork and exec too, or -1 with errno. */
int link_claim(const struct disk_home *home);

/* Unknown where the device's attach left no lock. */
enum link_state { LINK_UNKNOWN, LINK_HELD, LINK_BROKEN };
enum link_state link_look(const struct disk_home *home);

#endif
