#include "md/link.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

int link_claim(const struct disk_home *home)
{
    struct path path = home_file(home, HOME_LINK);
    (void)unlink(path.text); /* an earlier device's process may not have ended yet */
    int fd = open(path.text, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET}) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

bool link_is_broken(const struct disk_home *home)
{
    int fd = open(home_file(home, HOME_LINK).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool broken = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
    close(fd);
    return broken;
}

void link_announce_end(const struct disk_home *home)
{
    int ignored = truncate(home_file(home, HOME_LINK).text, 1);
    (void)ignored; /* an unannounced end costs only a line in the kernel's log */
}

bool link_end_was_announced(int link)
{
    struct stat status;
    return fstat(link, &status) == 0 && status.st_size > 0;
}
