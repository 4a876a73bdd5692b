/*
 * Scratch files. They live in one directory, which a janitor process removes when its pipe from this process
 * closes. No signal handler is needed, and even SIGKILL leaves nothing behind.
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/harness/results.h"

enum { WALK_DESCRIPTORS = 16 };
#define FILL_CHUNK (8 * MIB)

static char directory[PATH_MAX];
static pid_t owner;
static pid_t janitor;
static int janitor_pipe = -1;

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status;
    (void)type;
    if (position->level > 0)
        (void)remove(path);
    return 0;
}

void scratch_empty(void)
{
    (void)nftw(directory, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static void remove_directory(void)
{
    scratch_empty();
    (void)rmdir(directory);
}

static _Noreturn void run_janitor(const int ends[2])
{
    (void)close(ends[1]);
    char byte;
    while (read(ends[0], &byte, 1) < 0 && errno == EINTR)
        continue;
    remove_directory();
    _exit(EXIT_SUCCESS);
}

/* On a normal exit the directory is gone before the caller's shell goes on. */
static void dismiss_janitor(void)
{
    if (getpid() != owner)
        return;
    remove_directory();
    (void)kill(janitor, SIGKILL);
    (void)waitpid(janitor, NULL, 0);
    (void)close(janitor_pipe);
}

void scratch_create(const char *parent)
{
    char resolved[PATH_MAX];
    if (!realpath(parent, resolved))
        bench_fail("cannot use %s for scratch files: %s; choose another with --dir", parent, strerror(errno));
    if (snprintf(directory, sizeof directory, "%s/quire-bench-XXXXXX", resolved) >= (int)sizeof directory)
        bench_fail("cannot use %s for scratch files: %s", parent, strerror(ENAMETOOLONG));
    int ends[2];
    bench_system(pipe2(ends, O_CLOEXEC), "pipe");

    /* No signal may end this process before the janitor exists, which keeps them blocked for good. */
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &before);
    if (!mkdtemp(directory))
        bench_fail("cannot make scratch files in %s: %s; choose another with --dir", parent, strerror(errno));
    janitor = fork();
    if (janitor == 0)
        run_janitor(ends);
    if (janitor < 0) {
        int error = errno;
        remove_directory();
        bench_fail("fork: %s", strerror(error));
    }
    /* Out of reach of a SIGKILL to this group. Done here, since the janitor may not have run yet. */
    (void)setpgid(janitor, janitor);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void)close(ends[0]);
    janitor_pipe = ends[1];
    owner = getpid();
    (void)atexit(dismiss_janitor);
}

const char *bench_scratch_dir(void)
{
    return directory;
}

int bench_scratch_file(void)
{
    char path[sizeof directory + sizeof "/XXXXXX"];
    (void)snprintf(path, sizeof path, "%s/XXXXXX", directory);
    int fd = (int)bench_system(mkostemp(path, O_CLOEXEC), "cannot create a scratch file");
    bench_system(unlink(path), "cannot unlink a scratch file");
    return fd;
}

void bench_pattern(void *buffer, size_t length, uint64_t offset)
{
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t position = offset + at;
        uint64_t word = bench_random(&position);
        memcpy((char *)buffer + at, &word, sizeof word);
    }
}

void bench_uncache(int fd)
{
    bench_system(fdatasync(fd), "cannot flush a scratch file");
    (void)posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

int bench_data_file(uint64_t size)
{
    int fd = bench_scratch_file();
    char *chunk = bench_allocate(FILL_CHUNK);
    for (uint64_t offset = 0; offset < size;) {
        bench_progress("writing a file of %s: %.0f%%", size_text(size).text,
                       100.0 * (double)offset / (double)size);
        size_t length = size - offset < FILL_CHUNK ? size - offset : FILL_CHUNK;
        bench_pattern(chunk, FILL_CHUNK, offset);
        for (size_t done = 0; done < length;)
            done += (size_t)bench_system(write(fd, chunk + done, length - done),
                                         "cannot fill a scratch file (--dir moves it)");
        (void)sync_file_range(fd, (off_t)offset, (off_t)length, SYNC_FILE_RANGE_WRITE);
        offset += length;
    }
    bench_free(chunk, FILL_CHUNK);
    bench_uncache(fd);
    return fd;
}
