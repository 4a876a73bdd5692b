/*
 * Where disks keep their sockets and state: ROOT/NAME/, with ROOT a directory that only the user can enter.
 * Here and in the rest of `quire md`, a call that returns EXIT_FAILURE has printed why.
 */
#ifndef QUIRE_CLI_MD_HOME_H
#define QUIRE_CLI_MD_HOME_H

#include <limits.h>
#include <stdbool.h>

#define MD_COMMAND "quire md"

enum { MD_MAX_NAME = 32 };

/* The files in a disk's directory. */
#define HOME_SOCKET "socket"
#define HOME_RESIZE \
    "resize" /* the plugin's second socket; a longer name might not fit where the first does */
#define HOME_RECORD "record" /* what the disk is */
#define HOME_ALIVE "alive"   /* locked by the server for as long as it lives */
#define HOME_READY "ready"   /* the plugin's ready file */
#define HOME_LINK "link"     /* locked for as long as the block device is connected to the server */
#define HOME_STATS "stats"
#define HOME_LOG "log"
#define HOME_FUSE "fuse" /* nbdfuse's mount point, for the moment that it needs one */
#define HOME_FUSE_READY "fuse-ready"
#define HOME_FUSE_LOG "fuse-log"

struct path {
    char text[PATH_MAX];
};

struct disk_home {
    struct path root;
    char name[MD_MAX_NAME + 1];
    int lock; /* the directory, while this process has the sole right to change the disk; else -1 */
};

/* A letter or digit, then letters, digits, '_', '-' and '.'. */
bool is_disk_name(const char *text);

/* Finds the root, makes it if need be, and checks that it is private. */
int home_root(struct path *root);

/* Whether `text` names a disk, live or dead. It prints and makes nothing. */
bool home_find(const char *text, struct disk_home *home);

/* Waits for the sole right to change a disk. Without `make`, its directory must exist. */
int home_lock(const char *name, bool make, struct disk_home *home);
void home_unlock(struct disk_home *home);

struct path home_file(const struct disk_home *home, const char *file);

/* The NBD URI of a Unix socket, and of a disk's. */
struct path socket_uri(const char *socket);
struct path home_uri(const struct disk_home *home);

/* Empties the directory, or removes it. Both need the lock. */
void home_clear(const struct disk_home *home);
int home_remove(const struct disk_home *home);

#endif
