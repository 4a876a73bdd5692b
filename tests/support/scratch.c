/* A directory for each test, and plain file access that goes round Quire. */
#include "support/support.h"

#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

enum { CHUNK = 256 * 1024, WALK_DESCRIPTORS = 16 };

struct kept_path {
    struct kept_path *next;
    char text[];
};

static char directory[PATH_MAX];
static _Atomic(struct kept_path *) paths;

const char *scratch_dir(void)
{
    const char *parent = getenv("QUIRE_TEST_DIR");

    if (*directory)
        return directory;
    if (!parent || !*parent)
        parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/var/tmp";
    (void)snprintf(directory, sizeof directory, "%s/quire-test-XXXXXX", parent);
    if (!mkdtemp(directory)) {
        *directory = '\0';
        fail_because("cannot make a directory in %s: %s", parent, strerror(errno));
    }
    return directory;
}

const char *scratch_path(const char *name)
{
    size_t size = strlen(scratch_dir()) + strlen(name) + 2;
    struct kept_path *path = malloc(sizeof *path + size);

    expect(path);
    (void)snprintf(path->text, size, "%s/%s", directory, name);
    path->next = atomic_exchange(&paths, path);
    return path->text;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void scratch_remove(void)
{
    struct kept_path *next;

    if (*directory && nftw(directory, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS) != 0)
        perror(directory);
    *directory = '\0';
    for (struct kept_path *path = atomic_exchange(&paths, NULL); path; path = next) {
        next = path->next;
        free(path);
    }
}

static int open_plain(const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, 0644);

    if (fd < 0)
        fail_because("cannot open %s: %s", path, strerror(errno));
    return fd;
}

const char *scratch_file(const char *name, uint64_t size, uint64_t tag)
{
    const char *path = scratch_path(name);
    int fd = open_plain(path, O_WRONLY | O_CREAT | O_TRUNC);

    expect_ok(ftruncate(fd, (off_t)size));
    close(fd);
    if (tag)
        file_write(path, 0, size, tag);
    return path;
}

uint64_t file_size(const char *path)
{
    struct stat status;

    expect_ok(stat(path, &status));
    return (uint64_t)status.st_size;
}

void file_write(const char *path, uint64_t offset, uint64_t length, uint64_t tag)
{
    int fd = open_plain(path, O_WRONLY);
    void *buf = test_alloc(length < CHUNK ? length : CHUNK);

    for (uint64_t done = 0; done < length; done += CHUNK) {
        size_t step = length - done < CHUNK ? length - done : CHUNK;

        pattern_fill(buf, step, offset + done, tag);
        expect_equal(pwrite(fd, buf, step, (off_t)(offset + done)), step);
    }
    free(buf);
    close(fd);
}

uint64_t file_match(const char *path, uint64_t offset, uint64_t length, uint64_t tag)
{
    int fd = open_plain(path, O_RDONLY);
    void *buf = test_alloc(length < CHUNK ? length : CHUNK);
    uint64_t done = 0;

    for (size_t matched = CHUNK; matched == CHUNK && done < length; done += matched) {
        ssize_t got = pread(fd, buf, length - done < CHUNK ? length - done : CHUNK, (off_t)(offset + done));

        expect_at_least(got, 0);
        matched = pattern_match(buf, (size_t)got, offset + done, tag);
    }
    free(buf);
    close(fd);
    return done;
}

char *file_text(const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = NULL;
    size_t size = 0;

    if (!file)
        return NULL;
    if (getdelim(&text, &size, '\0', file) < 0) {
        free(text);
        text = test_alloc(1);
    }
    (void)fclose(file);
    return text;
}
