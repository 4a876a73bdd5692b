/* What the process's connections share: one cache, and one struct qvfs_database for each file. */
#ifndef QVFS_REGISTRY_H
#define QVFS_REGISTRY_H

#include "database.h"
#include "parameters.h"

/* Gives a new connection the cache, which the first one makes. Returns an SQLite result code. */
int qvfs_registry_join(const struct qvfs_parameters *parameters, quire_cache **cache);

/* Gives a connection that has joined the database at `path`. */
int qvfs_registry_find(const char *path, struct qvfs_database **out);

/* Undoes both. `database` is NULL if none was found. The cache goes with its last connection. */
void qvfs_registry_leave(struct qvfs_database *database);

#endif
