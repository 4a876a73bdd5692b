/* What a database's URI asks of the cache. */
#ifndef QVFS_PARAMETERS_H
#define QVFS_PARAMETERS_H

#include <quire.h>
#include <stdbool.h>
#include <stdint.h>

struct qvfs_parameters {
    bool has_budget;
    uint64_t budget;
    char settings[QUIRE_MAX_SETTINGS]; /* "name=value,name=value", as quire_create() takes them */
};

/* Reads the parameters of `name`, as xOpen got it. A bad one is logged, and gives SQLITE_CANTOPEN. */
int qvfs_parameters_read(const char *name, struct qvfs_parameters *out);

/* Makes a cache as they ask. Returns 0 or a negative errno. */
int qvfs_parameters_create_cache(const struct qvfs_parameters *parameters, quire_cache **out);

/* Checks that `wanted` asks for nothing but what `current` gave `cache`. A conflict is reported as above. */
int qvfs_parameters_agree(const struct qvfs_parameters *current, quire_cache *cache,
                          const struct qvfs_parameters *wanted);

#endif
