#include "registry.h"

#include <errno.h>
#include <sys/stat.h>

#include "absence.h"
#include "result.h"

static struct {
    pthread_mutex_t mutex; /* guards the rest */
    quire_cache *cache;
    struct qvfs_parameters parameters; /* that made the cache */
    unsigned connections;
    struct qvfs_database *databases;
    struct qvfs_database *inherited; /* kept for the parent's connections, which the child may yet close */
} registry = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void lock_registry(void)
{
    pthread_mutex_lock(&registry.mutex);
}

static void unlock_registry(void)
{
    pthread_mutex_unlock(&registry.mutex);
}

/* A forked child starts afresh, as any other process does. */
static void reset_in_child(void)
{
    while (registry.databases) {
        struct qvfs_database *database = registry.databases;
        registry.databases = database->next;
        qvfs_database_disown(database);
        database->next = registry.inherited;
        registry.inherited = database;
    }
    registry.cache = NULL;
    registry.connections = 0;
    qvfs_absence_forget();
    unlock_registry();
}

static int watch_forks(void)
{
    static bool watching;

    if (!watching && pthread_atfork(lock_registry, unlock_registry, reset_in_child) != 0)
        return SQLITE_NOMEM;
    watching = true;
    return SQLITE_OK;
}

/* Closes what no connection uses, where that can be done yet. */
static void sweep(void)
{
    for (struct qvfs_database **link = &registry.databases; *link;) {
        struct qvfs_database *database = *link;
        struct qvfs_database *next = database->next;
        if (database->connections == 0 && qvfs_database_close(database))
            *link = next;
        else
            link = &database->next;
    }
    if (registry.cache && registry.connections == 0 && quire_destroy(registry.cache) == 0)
        registry.cache = NULL;
}

static int make_cache(const struct qvfs_parameters *parameters)
{
    int error = qvfs_parameters_create_cache(parameters, &registry.cache);
    if (error) {
        registry.cache = NULL;
        return qvfs_quire_failure(error, SQLITE_CANTOPEN);
    }
    registry.parameters = *parameters;
    /* Now and not earlier: fork() then takes this mutex before any of the library's, as everyone else does.
     */
    return watch_forks();
}

int qvfs_registry_join(const struct qvfs_parameters *parameters, quire_cache **cache)
{
    lock_registry();
    sweep();
    int rc = registry.cache ? qvfs_parameters_agree(&registry.parameters, registry.cache, parameters)
                            : make_cache(parameters);
    if (rc == SQLITE_OK) {
        registry.connections++;
        *cache = registry.cache;
    }
    unlock_registry();
    return rc;
}

static struct qvfs_database *look_up(dev_t device, ino_t inode)
{
    struct qvfs_database *database = registry.databases;

    while (database && (database->device != device || database->inode != inode))
        database = database->next;
    return database;
}

static int find_or_open(const char *path, struct qvfs_database **out)
{
    /* Looking before opening: a spare descriptor could not simply be closed. */
    struct stat status;
    if (stat(path, &status) < 0)
        return qvfs_system_failure(SQLITE_CANTOPEN, "find", path);
    *out = look_up(status.st_dev, status.st_ino);
    if (*out)
        return SQLITE_OK;

    struct qvfs_database *opened;
    int rc = qvfs_database_open(path, &opened);
    if (rc != SQLITE_OK)
        return rc;
    opened->next = registry.databases;
    registry.databases = opened;
    if (opened->device != status.st_dev || opened->inode != status.st_ino) {
        errno = ESTALE; /* it was replaced just now */
        return qvfs_system_failure(SQLITE_CANTOPEN, "open", path);
    }
    *out = opened;
    return SQLITE_OK;
}

int qvfs_registry_find(const char *path, struct qvfs_database **out)
{
    lock_registry();
    *out = NULL;
    int rc = find_or_open(path, out);
    if (*out)
        (*out)->connections++;
    unlock_registry();
    return rc;
}

void qvfs_registry_leave(struct qvfs_database *database)
{
    lock_registry();
    if (database)
        database->connections--;
    registry.connections--;
    sweep();
    unlock_registry();
}
