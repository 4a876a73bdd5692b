#include "md/device.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "md/daemon.h"
#include "md/fuse_loop.h"
#include "md/kernel_nbd.h"
#include "output.h"

/* udev makes a device's node, and holds the device for a moment after each change. */
enum { SETTLE_MS = 3000 };

static bool carries_token(const char *device, const char *attribute, const char *token)
{
    char text[PATH_MAX];
    (void)snprintf(text, sizeof text, "/sys/block/%s/%s", device, attribute);
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    bool carries = fgets(text, sizeof text, file) && strstr(text, token);
    (void)fclose(file);
    return carries;
}

bool device_find(const struct record *record, struct device *device)
{
    DIR *devices = record->token[0] ? opendir("/sys/block") : NULL;
    if (!devices)
        return false;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(devices));) {
        const char *name = entry->d_name;
        bool is_loop = strncmp(name, "loop", strlen("loop")) == 0;
        if (!is_loop && strncmp(name, "nbd", strlen("nbd")) != 0)
            continue;
        found = carries_token(name, is_loop ? "loop/backing_file" : "backend", record->token);
        device->is_loop = is_loop;
        device->number = (unsigned)strtoul(name + strlen(is_loop ? "loop" : "nbd"), NULL, 10);
        (void)snprintf(device->path, sizeof device->path, "/dev/%s%u", is_loop ? "loop" : "nbd",
                       device->number);
    }
    closedir(devices);
    return found;
}

static bool node_appears(const struct device *device)
{
    for (int waited = 0; waited < SETTLE_MS; waited += PAUSE_MS, pause_briefly()) {
        if (access(device->path, F_OK) == 0)
            return true;
    }
    return false;
}

/* A driver that cannot show the token, or whose node a container lacks, is as good as none. */
static bool attach_to_driver(const struct disk_home *home, const struct record *record, struct device *device)
{
    int number = kernel_nbd_connect(home, record->token);
    if (number < 0)
        return false;
    if (device_find(record, device) && node_appears(device))
        return true;
    (void)kernel_nbd_disconnect((unsigned)number);
    return false;
}

int device_attach(const struct disk_home *home, const struct record *record, struct device *device)
{
    if (device_find(record, device) || attach_to_driver(home, record, device))
        return 0;
    if (fuse_loop_attach(home, record) != 0)
        return EXIT_FAILURE;
    if (!device_find(record, device))
        return command_error(MD_COMMAND, "the loop device does not show in /sys/block; see `losetup --list`");
    return 0;
}

/* A mount of the device or of a partition, in any namespace, makes an exclusive open fail. */
static int claim(const struct device *device)
{
    enum { BUSY_MS = 250 };
    int fd = open(device->path, O_RDONLY | O_EXCL | O_CLOEXEC);
    for (int waited = 0; fd < 0 && errno == EBUSY && waited < BUSY_MS; waited += PAUSE_MS) {
        pause_briefly();
        fd = open(device->path, O_RDONLY | O_EXCL | O_CLOEXEC);
    }
    return fd;
}

static int release(int fd, const struct device *device, const struct record *record, bool force)
{
    /* Nobody can give a device away while it is open here, so this look settles whose it is. */
    struct device again;
    if (!device_find(record, &again) || strcmp(again.path, device->path) != 0)
        return 0;
    if (!record->read_only && fsync(fd) != 0 && !force)
        return command_error(MD_COMMAND, "cannot flush %s: %s; --force gives up what is unwritten",
                             device->path, strerror(errno));
    int error = 0;
    if (!device->is_loop)
        error = kernel_nbd_disconnect(device->number);
    else if (ioctl(fd, LOOP_CLR_FD, 0) != 0)
        error = -errno;
    return error ? command_error(MD_COMMAND, "cannot detach %s: %s", device->path, strerror(-error)) : 0;
}

int device_detach(const struct disk_home *home, const struct record *record, bool force)
{
    struct device device;
    if (!device_find(record, &device))
        return 0;
    int fd = claim(&device);
    if (fd < 0 && errno == EBUSY)
        return command_error(MD_COMMAND, "disk %s is mounted or in use, as %s: unmount it first", home->name,
                             device.path);
    if (fd < 0)
        return command_error(MD_COMMAND, "cannot open %s: %s", device.path, strerror(errno));
    int result = release(fd, &device, record, force);
    close(fd);

    /* The kernel finishes when the last program has closed the device. */
    for (int waited = 0; result == 0 && device_find(record, &device); waited += PAUSE_MS, pause_briefly()) {
        if (waited >= SETTLE_MS)
            return command_error(MD_COMMAND, "a program still has %s open: end it, and try again",
                                 device.path);
    }
    return result;
}
