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

enum link_state link_look(const struct disk_home *home)
{
    int fd = open(home_file(home, HOME_LINK).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return LINK_UNKNOWN;
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    bool broken = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
    close(fd);
    return broken ? LINK_BROKEN : LINK_HELD;
}
