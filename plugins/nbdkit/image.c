#include "image.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <nbdkit-plugin.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A disk's contents are its owner's business, whatever the umask. */
enum { NEW_IMAGE_MODE = 0600 };

/* O_EXCL claims a block device against mounts and other claims. Opening a FIFO must not wait. */
static int open_existing(const struct image *image, const char *path)
{
    int mode = image->read_only ? O_RDONLY : O_RDWR | (image->is_device ? O_EXCL : 0);
    int fd = open(path, mode | O_CLOEXEC | O_NOCTTY | (image->is_device ? 0 : O_NONBLOCK));
    int protected = 0;
    if (fd >= 0 && image->is_device && !image->read_only && ioctl(fd, BLKROGET, &protected) == 0 &&
        protected) {
        close(fd);
        errno = EROFS;
        return -1;
    }
    return fd;
}

static int open_image(struct image *image, const struct config *config)
{
    image->fd = open_existing(image, config->path);
    if (image->fd >= 0 || image->read_only)
        return image->fd;
    if (errno == ENOENT && config->size > 0) {
        image->fd = open(config->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, NEW_IMAGE_MODE);
        image->created = image->fd >= 0;
    } else if (config->access == ACCESS_AS_ALLOWED && (errno == EACCES || errno == EROFS || errno == EPERM)) {
        image->read_only = true;
        image->fd = open_existing(image, config->path);
    }
    return image->fd;
}

static const char *hint_for(int error, const struct image *image)
{
    if (error == EBUSY)
        return "; it is mounted, or in use by another disk";
    if (image->read_only)
        return "";
    if (error == ENOENT)
        return "; give a size to create it";
    return error == EACCES || error == EROFS ? "; a read-only disk may work" : "";
}

int image_open(struct image *image, const struct config *config)
{
    *image = (struct image){.fd = -1, .read_only = config->access == ACCESS_READ_ONLY};
    struct stat status;
    if (stat(config->path, &status) == 0) {
        image->is_device = S_ISBLK(status.st_mode);
        if (!image->is_device && !S_ISREG(status.st_mode)) {
            nbdkit_error("%s is neither a regular file nor a block device", config->path);
            return -1;
        }
    }
    if (open_image(image, config) < 0) {
        nbdkit_error("cannot open %s: %s%s", config->path, strerror(errno), hint_for(errno, image));
        return -1;
    }

    /* This kind of lock outlives the cache's closing of its own descriptors, and QEMU honours it. */
    struct flock lock = {.l_type = image->read_only ? F_RDLCK : F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(image->fd, F_OFD_SETLK, &lock) == 0)
        return 0;
    if (errno == EAGAIN || errno == EACCES)
        nbdkit_error("%s is in use by another disk or program; only read-only disks share an image",
                     config->path);
    else
        nbdkit_error("cannot lock %s: %s", config->path, strerror(errno));
    return -1;
}

bool image_can_punch(const struct image *image)
{
    /* A hole past the end changes no data, but tells whether the file system has the operation. */
    struct stat status;
    return !image->read_only && !image->is_device && fstat(image->fd, &status) == 0 &&
           fallocate(image->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, status.st_size, 1) == 0;
}

int image_may_write(const struct image *image)
{
    char path[sizeof "/proc/self/fd/2147483647"];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", image->fd);
    return access(path, W_OK);
}

void image_close(struct image *image)
{
    if (image->fd < 0)
        return;
    (void)fcntl(image->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK, .l_whence = SEEK_SET});
    close(image->fd);
    image->fd = -1;
}

void image_discard_if_new(const struct image *image, const struct config *config)
{
    if (image->created)
        (void)unlink(config->path);
}
