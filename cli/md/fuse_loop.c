#include "md/fuse_loop.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "md/daemon.h"
#include "md/link.h"
#include "output.h"

/* Another program may take a free device first. */
enum { LOOP_TRIES = 32 };

/* nbdfuse is on the path of the disk's writes, like the server. The flag and the lock last through exec. */
static int prepare_nbdfuse(const void *home)
{
    (void)prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0);
    if (link_claim(home) < 0)
        return command_error(MD_COMMAND, "cannot lock the device's state: %s", strerror(errno));
    return 0;
}

static pid_t start_nbdfuse(const struct disk_home *home, const struct record *record, const char *file)
{
    struct path log = home_file(home, HOME_FUSE_LOG);
    struct path ready = home_file(home, HOME_FUSE_READY);
    struct path socket = home_file(home, HOME_SOCKET);
    const char *const argv[] = {
        "nbdfuse", record->read_only ? "-rP" : "-P", ready.text, file, "--unix", socket.text, NULL};
    return daemon_start(&(struct daemon){
        .argv = argv,
        .package = "libnbd-bin",
        .log = log.text,
        .ready_file = ready.text,
        .prepare = prepare_nbdfuse,
        .context = home,
    });
}

static int configure_loop(int number, int file, bool read_only)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/dev/loop%d", number);
    int device = open(path, O_RDWR | O_CLOEXEC);
    if (device < 0)
        return -errno;
    /* Direct I/O keeps the kernel from caching the disk a second time, outside the budget. */
    const struct loop_config config = {
        .fd = (uint32_t)file,
        .block_size = SECTOR,
        .info.lo_flags = LO_FLAGS_DIRECT_IO | LO_FLAGS_PARTSCAN | (read_only ? LO_FLAGS_READ_ONLY : 0),
    };
    int error = ioctl(device, LOOP_CONFIGURE, &config) == 0 ? 0 : -errno;
    close(device);
    return error;
}

static int bind_free_loop(int control, int file, bool read_only)
{
    int error = -EBUSY;
    for (int tries = 0; tries < LOOP_TRIES && error == -EBUSY; tries++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        error = number < 0 ? -errno : configure_loop(number, file, read_only);
    }
    return error;
}

static int attach_file(int control, const struct disk_home *home, const struct record *record)
{
    struct path mount_point = home_file(home, HOME_FUSE);
    char name[sizeof HOME_FUSE + sizeof record->token];
    (void)snprintf(name, sizeof name, HOME_FUSE "/%s", record->token);
    struct path path = home_file(home, name);
    (void)umount2(mount_point.text, MNT_DETACH | UMOUNT_NOFOLLOW); /* from an attach that was killed */
    if (mkdir(mount_point.text, S_IRWXU) != 0 && errno != EEXIST)
        return command_error(MD_COMMAND, "cannot make %s: %s", mount_point.text, strerror(errno));
    pid_t nbdfuse = start_nbdfuse(home, record, path.text);
    if (nbdfuse < 0)
        return EXIT_FAILURE;

    int file = open(path.text, (record->read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    int error = file < 0 ? -errno : 0;
    if (umount2(mount_point.text, MNT_DETACH | UMOUNT_NOFOLLOW) != 0 && !error)
        error = -errno;
    if (!error)
        error = bind_free_loop(control, file, record->read_only);
    if (file >= 0)
        close(file);
    if (!error)
        return 0;
    (void)kill(nbdfuse, SIGTERM); /* a child that has not been waited for, so the id is still its own */
    (void)waitpid(nbdfuse, NULL, 0);
    return command_error(MD_COMMAND, "cannot attach a loop device: %s%s", strerror(-error),
                         error == -EPERM || error == -EACCES ? "; that takes root" : "");
}

int fuse_loop_attach(const struct disk_home *home, const struct record *record)
{
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return command_error(MD_COMMAND,
                             "cannot attach: the NBD driver is not available, nor /dev/loop-control (%s); "
                             "a block device takes root",
                             strerror(errno));
    int result = attach_file(control, home, record);
    close(control);
    return result;
}
