#include "md/device.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "md/daemon.h"
#include "md/fuse_loop.h"
#include "md/kernel_nbd.h"
#include "md/link.h"
#include "md/server.h"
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

static void limit_waits(const struct record *record)
{
    struct device device;
    if (device_find(record, &device) && !device.is_loop)
        (void)kernel_nbd_limit_waits(device.number, record->token);
}

/*
 * Leaves a process that holds the link until the driver's connection ends. The driver would then wait for
 * ever for what the server left unanswered, and so would whoever made those requests.
 */
static bool start_watcher(int socket, int link, const struct record *record)
{
    pid_t watcher = fork();
    if (watcher != 0)
        return watcher > 0;
    const int kept[] = {socket, link};
    daemon_leave_caller("/dev/null", kept, COUNT_OF(kept));
    struct pollfd end = {.fd = socket, .events = POLLRDHUP};
    while (poll(&end, 1, -1) != 1)
        continue;
    if (!link_end_was_announced(link))
        limit_waits(record);
    _exit(EXIT_SUCCESS);
}

/* A driver that cannot show the token, or whose node a container lacks, is as good as none. */
static bool attach_to_driver(const struct disk_home *home, const struct record *record, struct device *device)
{
    struct client client;
    if (client_connect(home, &client) != 0)
        return false;
    int link = link_claim(home);
    int number = link < 0 ? -1 : kernel_nbd_connect(&client, record->token);
    bool attached = number >= 0 && device_find(record, device) && node_appears(device) &&
                    start_watcher(client.socket, link, record);
    if (number >= 0 && !attached)
        (void)kernel_nbd_disconnect((unsigned)number);
    if (number < 0)
        client_leave(&client);
    else
        close(client.socket); /* the kernel has its own reference */
    if (link >= 0)
        close(link);
    return attached;
}

int device_attach(const struct disk_home *home, const struct record *record, struct device *device)
{
    if (link_is_broken(home) && device_detach(home, record, true) != 0)
        return EXIT_FAILURE;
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

static int release(const struct disk_home *home, int fd, const struct device *device,
                   const struct record *record, bool flush, bool force)
{
    /* Nobody can give a device away while it is open here, so this look settles whose it is. */
    struct device again;
    if (!device_find(record, &again) || strcmp(again.path, device->path) != 0)
        return 0;
    if (force)
        limit_waits(record);
    if (flush && fsync(fd) != 0 && !force)
        return command_error(MD_COMMAND, "cannot flush %s: %s; --force gives up what is unwritten",
                             device->path, strerror(errno));
    link_announce_end(home);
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
    /* Its watcher may have died with the server, and an unmount must not wait for ever. */
    bool server_lives = server_pid(home) != 0;
    if (!server_lives)
        limit_waits(record);
    int fd = claim(&device);
    if (fd < 0 && errno == EBUSY)
        return command_error(MD_COMMAND, "disk %s is mounted or in use, as %s: unmount it first", home->name,
                             device.path);
    if (fd < 0)
        return command_error(MD_COMMAND, "cannot open %s: %s", device.path, strerror(errno));
    int result = release(home, fd, &device, record, server_lives && !record->read_only, force);
    close(fd);

    /* The kernel finishes when the last program has closed the device. */
    for (int waited = 0; result == 0 && device_find(record, &device); waited += PAUSE_MS, pause_briefly()) {
        if (waited >= SETTLE_MS)
            return command_error(MD_COMMAND, "a program still has %s open: end it, and try again",
                                 device.path);
    }
    return result;
}
