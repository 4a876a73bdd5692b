#include "neighbours.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "../common/descriptors.h"
#include "sqlite_api.h"

/*
 * SQLite opens every database with O_NOFOLLOW. What Quire opens, through a link in /proc, cannot have that.
 * The descriptor is somebody else's and may close at any moment, so its file is found by its `name`.
 */
static bool may_be_sqlites(DIR *descriptors, const char *name, int fd, dev_t device, ino_t inode)
{
    struct stat status;
    int flags = fcntl(fd, F_GETFL);

    return flags >= 0 && (flags & O_NOFOLLOW) && fstatat(dirfd(descriptors), name, &status, 0) == 0 &&
           status.st_dev == device && status.st_ino == inode;
}

static bool may_have_neighbour(dev_t device, ino_t inode, int own_fd)
{
    DIR *descriptors = occupy_standard_descriptors() == 0 ? opendir("/proc/thread-self/fd") : NULL;
    if (!descriptors)
        return true;

    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        found = entry->d_name[0] != '.' && fd != own_fd &&
                may_be_sqlites(descriptors, entry->d_name, fd, device, inode);
    }
    closedir(descriptors);
    return found;
}

bool qvfs_neighbours_exclude(dev_t device, ino_t inode, int own_fd)
{
    /* SQLite's VFS takes this mutex between opening a file and first locking it. */
    if (sqlite3_threadsafe())
        sqlite3_mutex_enter(sqlite3_mutex_alloc(SQLITE_MUTEX_STATIC_VFS1));
    if (!may_have_neighbour(device, inode, own_fd))
        return true;
    qvfs_neighbours_admit();
    return false;
}

void qvfs_neighbours_admit(void)
{
    if (sqlite3_threadsafe())
        sqlite3_mutex_leave(sqlite3_mutex_alloc(SQLITE_MUTEX_STATIC_VFS1));
}
