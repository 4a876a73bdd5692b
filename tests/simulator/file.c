/* os/file.h, on the simulated disk. It has one directory, and regular files only. */
#include "os/file.h"

#include "os/fault.h"
#include "simulator/descriptor.h"
#include "simulator/device.h"
#include "simulator/scheduler.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DESCRIPTOR_PATH "/proc/self/fd/"

static int enter(const char *name, enum os_call call)
{
    sim_system_call(name);
    return os_fault(call);
}

/* For a call that goes to the device. */
static int enter_slowly(const char *name, enum os_call call)
{
    int error = enter(name, call);

    device_delay(name);
    return error;
}

static struct disk_file *look_up(const char *path)
{
    if (strncmp(path, DESCRIPTOR_PATH, strlen(DESCRIPTOR_PATH)) == 0)
        return descriptor_file((int)strtol(path + strlen(DESCRIPTOR_PATH), NULL, 10));
    return disk_find(path);
}

static int describe(const struct disk_file *file, struct os_file_status *status)
{
    if (!file)
        return -ENOENT;
    *status = (struct os_file_status){.kind = OS_REGULAR, .inode = disk_inode(file), .size = disk_size(file)};
    return 0;
}

int os_stat_path(const char *path, bool follow, struct os_file_status *status)
{
    int error = enter(__func__, OS_STAT);

    (void)follow;
    return error ? error : describe(look_up(path), status);
}

int os_stat_fd(int fd, struct os_file_status *status)
{
    int error = enter(__func__, OS_STAT);

    return error ? error : describe(descriptor_file(fd), status);
}

int os_may_open(const char *path, bool write)
{
    (void)write;
    sim_system_call(__func__);
    return look_up(path) ? 0 : -ENOENT;
}

int os_open(const char *path, int flags, mode_t mode)
{
    int error = enter(__func__, OS_OPEN);
    struct disk_file *file = look_up(path);

    (void)mode;
    if (!error && !file && (flags & O_CREAT))
        file = disk_create(path);
    if (!error && !file)
        error = -ENOENT;
    if (!error && (flags & O_TRUNC))
        disk_resize(file, 0);
    return error ? error : descriptor_open(file, flags);
}

int os_open_unnamed(const char *directory)
{
    int error = enter(__func__, OS_OPEN);

    (void)directory;
    return error ? error : descriptor_open(disk_create(NULL), O_RDWR);
}

void os_close(int fd)
{
    sim_system_call(__func__);
    descriptor_close(fd);
}

int os_fd_flags(int fd)
{
    sim_system_call(__func__);
    return descriptor_flags(fd);
}

void os_fd_path(int fd, char path[OS_FD_PATH_SIZE])
{
    snprintf(path, OS_FD_PATH_SIZE, DESCRIPTOR_PATH "%d", fd);
}

int os_absolute_path(const char *path, char *out, size_t size)
{
    return snprintf(out, size, "%s", path) < (int)size ? 0 : -ENAMETOOLONG;
}

int os_fd_name(int fd, char *name, size_t size)
{
    const char *path = disk_name(descriptor_file(fd));

    sim_system_call(__func__);
    return path ? os_absolute_path(path, name, size) : -ENOENT;
}

int os_set_direct(int fd, bool direct)
{
    int error = enter(__func__, OS_DIRECT);

    if (!error)
        descriptor_set_direct(fd, direct);
    return error;
}

bool os_ignores_direct(int fd)
{
    sim_system_call(__func__);
    descriptor_file(fd);
    return false;
}

static void wake_submitter(struct device_request *request)
{
    sim_wake(request, true);
}

ssize_t os_transfer(int fd, bool write, const struct iovec *iov, int count, uint64_t offset)
{
    struct device_request request = {
        .fd = fd, .write = write, .iov = iov, .count = count, .offset = offset, .finish = wake_submitter};

    sim_system_call(__func__);
    device_submit(&request);
    sim_wait(&request, NEVER, write ? "the device to write" : "the device to read");
    return request.result;
}

int os_flush(int fd)
{
    int error = enter(__func__, OS_FLUSH);
    struct disk_file *file = descriptor_file(fd);
    uint64_t ticket = disk_flush_begin(file);

    for (uint64_t commands = sim_spread(6); commands;
         commands--) /* long enough for whole syncs to overlap it */
        device_delay(__func__);
    disk_flush_end(file, ticket, error == 0);
    return error;
}

int os_flush_directory(int fd)
{
    descriptor_file(fd);
    return enter_slowly(__func__, OS_FLUSH);
}

int os_write_out(int fd, uint64_t offset, uint64_t length)
{
    (void)offset;
    (void)length;
    descriptor_file(fd);
    return enter(__func__, OS_FLUSH);
}

void os_drop_cached(int fd, uint64_t offset, uint64_t length)
{
    (void)offset;
    (void)length;
    sim_system_call(__func__);
    descriptor_file(fd);
}

void os_disable_read_ahead(int fd)
{
    sim_system_call(__func__);
    descriptor_file(fd);
}

bool os_may_grow_to(uint64_t size)
{
    (void)size;
    sim_system_call(__func__);
    return true;
}

int os_truncate(int fd, uint64_t size)
{
    int error = enter_slowly(__func__, OS_TRUNCATE);

    if (!error)
        disk_resize(descriptor_file(fd), size);
    device_delay(__func__);
    return error;
}

int os_reserve_space(int fd, uint64_t offset, uint64_t length)
{
    (void)offset;
    (void)length;
    descriptor_file(fd);
    return enter_slowly(__func__, OS_FALLOCATE);
}

int os_punch_hole(int fd, uint64_t offset, uint64_t length)
{
    int error = enter_slowly(__func__, OS_FALLOCATE);

    if (!error)
        disk_punch(descriptor_file(fd), offset, length);
    device_delay(__func__);
    return error;
}

int64_t os_seek(int fd, uint64_t offset, bool hole)
{
    int error = enter(__func__, OS_SEEK);
    int64_t found = error ? error : disk_seek(descriptor_file(fd), offset, hole);

    device_delay(__func__);
    return found;
}

int os_in_memory(const char *path)
{
    (void)path;
    sim_system_call(__func__);
    return 0;
}

/* There is no /proc and no /sys. */
int os_read_text(const char *path, char *text, size_t size)
{
    (void)path;
    (void)size;
    sim_system_call(__func__);
    text[0] = '\0';
    return -ENOENT;
}

int os_replace_file(const char *path, const char *text, size_t length)
{
    sim_system_call(__func__);
    struct disk_file *file = disk_find(path) ? disk_find(path) : disk_create(path);

    disk_resize(file, 0);
    disk_write(file, text, length, 0);
    return 0;
}
