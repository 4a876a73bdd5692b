#include "hold.h"

#include <errno.h>
#include <fcntl.h>

/* The lock bytes, which are part of SQLite's file format. */
#define PENDING_BYTE 0x40000000
#define RESERVED_BYTE (PENDING_BYTE + 1)
#define SHARED_FIRST (PENDING_BYTE + 2)
#define SHARED_SIZE 510
#define ALL_SIZE (2 + SHARED_SIZE)

static int set_lock(int fd, short type, off_t start, off_t length)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};

    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return 0;
    return errno == EACCES ? -EAGAIN : -errno;
}

static int is_locked_by_others(int fd, off_t start, off_t length)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};

    if (fcntl(fd, F_OFD_GETLK, &lock) < 0)
        return -errno;
    return lock.l_type != F_UNLCK;
}

/*
 * A reader passes through the pending byte, so as not to starve a writer that waits there. It must leave the
 * reserved byte alone: any lock on that makes others take a hot journal for a live writer's.
 */
static int share(int fd)
{
    int error = set_lock(fd, F_RDLCK, PENDING_BYTE, 1);
    if (error)
        return error;
    error = set_lock(fd, F_RDLCK, SHARED_FIRST, SHARED_SIZE);
    (void)set_lock(fd, F_UNLCK, PENDING_BYTE, 1);
    return error;
}

int qvfs_hold_set(int fd, enum qvfs_hold hold)
{
    if (hold == QVFS_HOLD_SHARED)
        return share(fd);
    return set_lock(fd, hold == QVFS_HOLD_EXCLUSIVE ? F_WRLCK : F_UNLCK, PENDING_BYTE, ALL_SIZE);
}

int qvfs_hold_sees_writer(int fd)
{
    return is_locked_by_others(fd, RESERVED_BYTE, 1);
}

int qvfs_hold_move_shared(int from, int to)
{
    /* Not by way of the pending byte: a writer that waits there is waiting for this very hold. */
    int error = set_lock(to, F_RDLCK, SHARED_FIRST, SHARED_SIZE);
    if (!error)
        (void)qvfs_hold_set(from, QVFS_HOLD_NONE);
    return error;
}
