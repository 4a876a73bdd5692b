/* Keeps the front ends' files and sockets off descriptors 0, 1 and 2, where a stray message would reach them.
 */
#ifndef QUIRE_COMMON_DESCRIPTORS_H
#define QUIRE_COMMON_DESCRIPTORS_H

#include <fcntl.h>
#include <unistd.h>

/*
 * Puts a placeholder in each of the three that is closed. Moving a descriptor afterwards would not do: other
 * libraries open their own, and a close ends the process's POSIX locks on the file.
 *
 * A placeholder acts as a closed descriptor does: reads and writes give EBADF, and exec drops it. It stays,
 * since another thread may be relying on it. Returns 0, or -1 with errno.
 */
static inline int occupy_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) >= 0)
            continue;
        int placeholder = open("/dev/null", O_PATH | O_CLOEXEC);
        if (placeholder < 0)
            return -1;
        if (placeholder > STDERR_FILENO) /* another thread came first */
            close(placeholder);
    }
    return 0;
}

#endif
