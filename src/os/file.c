#include "os/file.h"

#include "os/compiler.h"
#include "os/descriptor.h"
#include "os/fault.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Stores in `result` what a system call gives, or a negative errno, once neither it nor the hook is EINTR. */
#define CALL(result, kind, expression) \
    do {                               \
        (result) = os_fault(kind);     \
        if ((result) == 0) {           \
            (result) = (expression);   \
            if ((result) < 0)          \
                (result) = -errno;     \
        }                              \
    } while ((result) == -EINTR)

static void describe(const struct stat *raw, struct os_file_status *status)
{
    *status = (struct os_file_status){OS_SPECIAL, raw->st_dev, raw->st_ino, (uint64_t)raw->st_size};
    if (S_ISREG(raw->st_mode))
        status->kind = OS_REGULAR;
    else if (S_ISDIR(raw->st_mode))
        status->kind = OS_DIRECTORY;
    else if (S_ISBLK(raw->st_mode))
        *status = (struct os_file_status){OS_BLOCK_DEVICE, raw->st_rdev, UINT64_MAX, 0};
}

int os_stat_path(const char *path, bool follow, struct os_file_status *status)
{
    struct stat raw = {0};
    int error = 0;

    CALL(error, OS_STAT, fstatat(AT_FDCWD, path, &raw, follow ? 0 : AT_SYMLINK_NOFOLLOW));
    if (error)
        return error;
    describe(&raw, status);
    return S_ISLNK(raw.st_mode) ? -ELOOP : 0;
}

int os_stat_fd(int fd, struct os_file_status *status)
{
    struct stat raw = {0};
    int error = 0;

    CALL(error, OS_STAT, fstat(fd, &raw));
    if (error)
        return error;
    describe(&raw, status);
    return status->kind == OS_BLOCK_DEVICE && ioctl(fd, BLKGETSIZE64, &status->size) ? -errno : 0;
}

int os_may_open(const char *path, bool write)
{
    return faccessat(AT_FDCWD, path, write ? R_OK | W_OK : R_OK, AT_EACCESS) ? -errno : 0;
}

static int open_retrying(const char *path, int flags, mode_t mode)
{
    int fd = -EINTR;

    while (fd == -EINTR) {
        fd = os_fault(OS_OPEN);
        if (fd == 0)
            fd = OS_NEW_DESCRIPTOR(open(path, flags | O_CLOEXEC | O_NOCTTY, mode));
    }
    return fd;
}

int os_open(const char *path, int flags, mode_t mode)
{
    int fd = open_retrying(path, flags | O_NONBLOCK, mode);

    /* Someone has a lease on it, so it is a regular file. The kernel limits the wait. */
    return fd == -EWOULDBLOCK ? open_retrying(path, flags, mode) : fd;
}

int os_open_unnamed(const char *directory)
{
    char path[PATH_MAX];
    int fd = os_open(directory, O_TMPFILE | O_RDWR | O_EXCL, 0600);

    if (fd != -EOPNOTSUPP && fd != -EISDIR)
        return fd;
    if (snprintf(path, sizeof path, "%s/.quire-swap-XXXXXX", directory) >= (int)sizeof path)
        return -ENAMETOOLONG;
    fd = OS_NEW_DESCRIPTOR(mkostemp(path, O_CLOEXEC));
    if (fd >= 0)
        unlink(path);
    return fd;
}

void os_close(int fd)
{
    close(fd);
}

int os_fd_flags(int fd)
{
    int flags = fcntl(fd, F_GETFL);

    return flags < 0 ? -errno : flags;
}

void os_fd_path(int fd, char path[OS_FD_PATH_SIZE])
{
    (void)snprintf(path, OS_FD_PATH_SIZE, "/proc/self/fd/%d", fd);
}

int os_fd_name(int fd, char *name, size_t size)
{
    char link[OS_FD_PATH_SIZE];

    os_fd_path(fd, link);
    ssize_t length = readlink(link, name, size - 1);
    if (length < 0)
        return -errno;
    name[length] = '\0';
    return 0;
}

int os_absolute_path(const char *path, char *out, size_t size)
{
    char directory[PATH_MAX] = "";

    if (path[0] != '/' && !getcwd(directory, sizeof directory))
        return -errno;
    return snprintf(out, size, "%s%s%s", directory, directory[0] ? "/" : "", path) < (int)size
               ? 0
               : -ENAMETOOLONG;
}

int os_set_direct(int fd, bool direct)
{
    int error = 0;

    CALL(error, OS_DIRECT, fcntl(fd, F_SETFL, direct ? O_DIRECT : 0));
    return error;
}

bool os_ignores_direct(int fd)
{
#ifdef STATX_DIOALIGN
    struct statx status = {0};

    return statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 && (status.stx_mask & STATX_DIOALIGN) &&
           status.stx_dio_offset_align == 0;
#else
    (void)fd;
    return false;
#endif
}

ssize_t os_transfer(int fd, bool write, const struct iovec *iov, int count, uint64_t offset)
{
    size_t total = 0;
    ssize_t result = -EINTR;

    for (int i = 0; i < count; i++)
        total += iov[i].iov_len;
    while (result == -EINTR) {
        size_t allowed = total;

        result = os_fault_transfer(write ? OS_WRITE : OS_READ, &allowed);
        if (result)
            continue;
        if (allowed < total) {
            struct iovec first = {iov[0].iov_base, min_u64(allowed, iov[0].iov_len)};

            result = (write ? pwritev : preadv)(fd, &first, 1, (off_t)offset);
        } else {
            result = (write ? pwritev : preadv)(fd, iov, count, (off_t)offset);
        }
        if (result < 0)
            result = -errno;
    }
    return result;
}

int os_flush(int fd)
{
    int error = 0;

    CALL(error, OS_FLUSH, fdatasync(fd));
    return error;
}

int os_flush_directory(int fd)
{
    char name[PATH_MAX];
    char *slash = os_fd_name(fd, name, sizeof name) ? NULL : strrchr(name, '/');
    int error = 0;

    if (!slash)
        return 0;
    slash[1] = '\0';
    int directory = os_open(name, O_RDONLY | O_DIRECTORY, 0);
    if (directory < 0)
        return directory == -EACCES || directory == -ENOENT ? 0 : directory;
    CALL(error, OS_FLUSH, fsync(directory));
    close(directory);
    return error == -EINVAL ? 0 : error; /* some file systems cannot flush a directory */
}

int os_write_out(int fd, uint64_t offset, uint64_t length)
{
    const unsigned how = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    int error = 0;

    CALL(error, OS_FLUSH, sync_file_range(fd, (off_t)offset, (off_t)length, how));
    return error == -ENOSYS || error == -EPERM ? 0 : error; /* denied: the kernel writes it in its own time */
}

void os_drop_cached(int fd, uint64_t offset, uint64_t length)
{
    posix_fadvise(fd, (off_t)offset, (off_t)length, POSIX_FADV_DONTNEED);
}

void os_disable_read_ahead(int fd)
{
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
}

bool os_may_grow_to(uint64_t size)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur;
}

int os_truncate(int fd, uint64_t size)
{
    int error = 0;

    CALL(error, OS_TRUNCATE, ftruncate(fd, (off_t)size));
    return error;
}

static int change_space(int fd, int mode, uint64_t offset, uint64_t length)
{
    int error = 0;

    CALL(error, OS_FALLOCATE, fallocate(fd, mode | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)length));
    return error == -ENOSYS ? -ENOTSUP : error;
}

int os_reserve_space(int fd, uint64_t offset, uint64_t length)
{
    return change_space(fd, 0, offset, length);
}

int os_punch_hole(int fd, uint64_t offset, uint64_t length)
{
    return change_space(fd, FALLOC_FL_PUNCH_HOLE, offset, length);
}

int64_t os_seek(int fd, uint64_t offset, bool hole)
{
    int64_t found = 0;

    CALL(found, OS_SEEK, lseek(fd, (off_t)offset, hole ? SEEK_HOLE : SEEK_DATA));
    return found;
}

int os_in_memory(const char *path)
{
    struct statfs system;

    if (statfs(path, &system))
        return -errno;
    return system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
}

int os_read_text(const char *path, char *text, size_t size)
{
    int fd = OS_NEW_DESCRIPTOR(open(path, O_RDONLY | O_CLOEXEC));

    if (fd < 0)
        return fd;
    ssize_t length = read(fd, text, size - 1);
    int error = length < 0 ? -errno : 0;

    close(fd);
    text[length < 0 ? 0 : length] = '\0';
    return error;
}

int os_replace_file(const char *path, const char *text, size_t length)
{
    char temporary[PATH_MAX];
    struct stat old;
    int error = 0;

    /* A rename would put a plain file in the place of a device such as /dev/null. */
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return S_ISDIR(old.st_mode) ? -EISDIR : -EINVAL;
    if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= (int)sizeof temporary)
        return -ENAMETOOLONG;
    int fd = OS_NEW_DESCRIPTOR(mkostemp(temporary, O_CLOEXEC));
    if (fd < 0)
        return fd;
    ssize_t written = write(fd, text, length);
    if (written < 0 || fchmod(fd, 0644))
        error = -errno;
    else if ((size_t)written < length)
        error = -ENOSPC;
    close(fd);
    if (!error && rename(temporary, path))
        error = -errno;
    if (error)
        unlink(temporary);
    return error;
}
