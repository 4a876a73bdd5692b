/*
 * What nbdkit's own options mean for the disk. nbdkit shows a plugin -r only with each connection, and acts
 * on -u and -g just before it goes into the background. Both are too late, so its command line is read.
 */
#ifndef QUIRE_NBDKIT_HOST_H
#define QUIRE_NBDKIT_HOST_H

#include <stdbool.h>
#include <sys/types.h>

#define SAME_USER ((uid_t)-1)
#define SAME_GROUP ((gid_t)-1)

struct host {
    bool read_only;
    uid_t user;  /* that nbdkit will become, or SAME_USER */
    gid_t group; /* or SAME_GROUP */
};

int host_read(struct host *host);

bool host_changes_identity(const struct host *host);

/* Runs `trial` with the rights that nbdkit will serve with, in a child if they differ. Both give 0 or -1. */
int host_try(const struct host *host, int (*trial)(void));

#endif
