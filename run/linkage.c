#include "run/linkage.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opening a FIFO or a device could have effects, and exec would refuse it anyway. */
static int open_executable(const char *path)
{
    struct stat status;

    if (stat(path, &status) || !S_ISREG(status.st_mode) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int open_on_path(const char *name)
{
    const char *search = getenv("PATH");
    int fd = -1;

    for (search = search ? search : "/bin:/usr/bin"; fd < 0 && *search; search += *search == ':') {
        char path[PATH_MAX];
        int length = (int)strcspn(search, ":");

        (void)snprintf(path, sizeof path, "%.*s%s%s", length, search, length ? "/" : "", name);
        fd = open_executable(path);
        search += length;
    }
    return fd;
}

/* PT_INTERP comes before any PT_LOAD, so the first few segments tell. */
static bool lacks_loader(int fd)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[8];

    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        pread(fd, segments, sizeof segments, (off_t)header.e_phoff) != sizeof segments)
        return false;
    for (size_t i = 0; i < header.e_phnum && i < sizeof segments / sizeof *segments; i++) {
        if (segments[i].p_type == PT_INTERP)
            return false;
    }
    return true;
}

bool is_static_program(const char *name, bool is_searched)
{
    if (strstr(name, "/ld-linux")) /* the loader has none, but preloads */
        return false;
    int fd = is_searched && !strchr(name, '/') ? open_on_path(name) : open_executable(name);
    if (fd < 0)
        return false;
    bool is_static = lacks_loader(fd);
    (void)close(fd);
    return is_static;
}
