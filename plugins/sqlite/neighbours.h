/*
 * This process's connections to a file through SQLite's own VFS. Their locks are POSIX locks, which all end
 * when the process closes any descriptor of the file.
 */
#ifndef QVFS_NEIGHBOURS_H
#define QVFS_NEIGHBOURS_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * Returns false if the file may have such a connection. Otherwise none can open until
 * qvfs_neighbours_admit(), so its descriptors are safe to close. `own_fd` is the one that the caller opened
 * by the file's name.
 */
bool qvfs_neighbours_exclude(dev_t device, ino_t inode, int own_fd);

void qvfs_neighbours_admit(void);

#endif
