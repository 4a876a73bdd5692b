/* System calls on files. Each returns a negative errno on failure, and retries after EINTR. */
#ifndef QUIRE_OS_FILE_H
#define QUIRE_OS_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum os_file_kind { OS_REGULAR, OS_BLOCK_DEVICE, OS_DIRECTORY, OS_SPECIAL };

struct os_file_status {
    enum os_file_kind kind;
    uint64_t device, inode; /* a block device is the same under any of its names */
    uint64_t size;          /* of a block device only through os_stat_fd() */
};

int os_stat_path(const char *path, bool follow, struct os_file_status *status);
int os_stat_fd(int fd, struct os_file_status *status);

/* Whether an open for reading, or for writing too, would be allowed. */
int os_may_open(const char *path, bool write);

/* Gives a close-on-exec descriptor. It waits for a lease to be broken, but not for the other end of a FIFO.
 */
int os_open(const char *path, int flags, mode_t mode);

/* Makes a 0600 file with no name. */
int os_open_unnamed(const char *directory);
void os_close(int fd);

/* The status flags of a descriptor. */
int os_fd_flags(int fd);

/* Stores a path that opens the file behind `fd` again, and the name that the file has now. */
#define OS_FD_PATH_SIZE 32
void os_fd_path(int fd, char path[OS_FD_PATH_SIZE]);
int os_fd_name(int fd, char *name, size_t size);

/* Stores `path` as it reads from any working directory. */
int os_absolute_path(const char *path, char *out, size_t size);

/* Turns O_DIRECT on or off. The file is left in blocking mode. */
int os_set_direct(int fd, bool direct);

/* Whether the file system says that it takes O_DIRECT for this file and then buffers anyway, as ext4 can. */
bool os_ignores_direct(int fd);

/* One positioned read or write, which may be short. */
ssize_t os_transfer(int fd, bool write, const struct iovec *iov, int count, uint64_t offset);

int os_flush(int fd);

/* Makes the file's name durable, where its directory can be opened. */
int os_flush_directory(int fd);

/* Sends the kernel's dirty copy of a range to the device, and waits. */
int os_write_out(int fd, uint64_t offset, uint64_t length);

/* Drops the kernel's clean copy of a range. */
void os_drop_cached(int fd, uint64_t offset, uint64_t length);
void os_disable_read_ahead(int fd);

/* Whether RLIMIT_FSIZE allows a file of this size. Trying would raise SIGXFSZ. */
bool os_may_grow_to(uint64_t size);

int os_truncate(int fd, uint64_t size);
int os_reserve_space(int fd, uint64_t offset, uint64_t length);
int os_punch_hole(int fd, uint64_t offset, uint64_t length);
int64_t os_seek(int fd, uint64_t offset, bool hole);

/* 1 if the path is on a file system that lives in memory, 0 if not. */
int os_in_memory(const char *path);

/* Reads the start of a small file as a string. */
int os_read_text(const char *path, char *text, size_t size);

/* Replaces a file's content, so that a reader sees all of the old or all of the new. */
int os_replace_file(const char *path, const char *text, size_t length);

#endif
