#include "run/files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "run/inner.h"
#include "run/pager.h"
#include "run/process.h"

/* Each keeps descriptors open until the process ends, since all mappings of one file share its addresses. */
enum { MAX_FILES = 256 };

/* The library aligns a window to at most this, and reserves as much again while it does. */
#define WINDOW_UNIT (UINT64_C(1) << 30)

static struct entry {
    struct mapped_file file;
    struct stat status;
} entries[MAX_FILES];
static _Atomic size_t count;
static uintptr_t next_base = FILES_BASE;
static char *globs; /* each ends in a NUL, and an empty one ends the list */

/* A program may overwrite its environment, to change its title. */
void files_set_up(void)
{
    const char *text = getenv(GLOBS_VARIABLE);

    globs = text ? next()->calloc(1, strlen(text) + 2) : NULL;
    for (size_t i = 0; globs && text[i]; i++)
        globs[i] = (char)(text[i] == '\n' ? '\0' : text[i]);
}

bool files_find(uintptr_t address, struct mapped_file *file)
{
    for (size_t i = 0; i < count; i++) {
        if (address - entries[i].file.base < entries[i].file.size) {
            *file = entries[i].file;
            return true;
        }
    }
    return false;
}

static bool matches(int fd)
{
    char link[32];
    char path[PATH_MAX] = "";

    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || path[0] != '/')
        return false;
    for (const char *glob = globs; *glob; glob += strlen(glob) + 1) {
        if (fnmatch(glob, strchr(glob, '/') ? path : strrchr(path, '/') + 1, 0) == 0)
            return true;
    }
    return false;
}

/* Gives the obstacle, or NULL. */
static const char *open_entry(int fd, struct entry *entry)
{
    uint64_t size = (uint64_t)entry->status.st_size;
    uint64_t room = align_up(size, WINDOW_UNIT) + 2 * WINDOW_UNIT;
    struct quire_object_options options = {.struct_size = sizeof options, .map_size = size};
    char link[32];
    void *base = NULL;

    if (room > PAGED_BASE + PAGED_SIZE - next_base)
        return "no addresses are left for it";
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    inner_place_window(next_base, size);
    int error = quire_open(pager.cache, link, O_RDONLY, &options, &entry->file.object);
    inner_place_window(0, 0);
    if (error)
        return quire_last_error();
    if (quire_map(entry->file.object, 0, &base)) {
        quire_close(entry->file.object);
        return quire_last_error();
    }
    entry->file.base = (uintptr_t)base;
    entry->file.size = size;
    next_base += room;
    return NULL;
}

static bool is_unchanged(const struct stat *one, const struct stat *other)
{
    return one->st_size == other->st_size && one->st_mtim.tv_sec == other->st_mtim.tv_sec &&
           one->st_mtim.tv_nsec == other->st_mtim.tv_nsec;
}

/* The pager is locked. */
static uintptr_t base_of(int fd, const struct stat *status)
{
    for (size_t i = 0; i < count; i++) {
        if (entries[i].status.st_dev != status->st_dev || entries[i].status.st_ino != status->st_ino)
            continue;
        if (is_unchanged(&entries[i].status, status))
            return entries[i].file.base;
        say_unpaged(UNPAGED_FILE, "it has changed since it was first mapped");
        return 0;
    }
    struct entry entry = {.status = *status};
    const char *obstacle = count == MAX_FILES ? "too many files match" : open_entry(fd, &entry);
    if (obstacle) {
        say_unpaged(UNPAGED_FILE, obstacle);
        return 0;
    }
    entries[count] = entry;
    count++;
    return entry.file.base;
}

static bool is_readable(int fd)
{
    int flags = fcntl(fd, F_GETFL);

    return flags >= 0 && !(flags & O_PATH) && (flags & O_ACCMODE) != O_WRONLY;
}

long files_map(const struct call *call)
{
    uint64_t size = call->arguments[1];
    int type = (int)call->arguments[3] & ~(MAP_POPULATE | MAP_NORESERVE);
    int fd = (int)call->arguments[4];
    uint64_t offset = call->arguments[5];
    struct stat status;

    if (!globs || (int)call->arguments[2] != PROT_READ || (type != MAP_SHARED && type != MAP_PRIVATE) ||
        !size || offset % KERNEL_PAGE || fstat(fd, &status) || !S_ISREG(status.st_mode) || !is_readable(fd))
        return 0;
    uint64_t end = align_up((uint64_t)status.st_size, KERNEL_PAGE);
    if (offset > end || size > end - offset || !matches(fd) || !pager_start())
        return 0;
    pager_lock();
    uintptr_t base = base_of(fd, &status);
    pager_unlock();
    return base ? (long)(base + offset) : 0;
}
