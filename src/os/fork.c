#include "os/fork.h"

#include "os/compiler.h"
#include "os/descriptor.h"
#include "os/file.h"
#include "os/memory.h"
#include "os/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

/* True, in a page that any child finds zeroed. */
static _Atomic(bool *) is_ready;

int os_at_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return -pthread_atfork(before, in_parent, in_child);
}

/* Only glibc has these. */
void lock_streams(void) __asm__("_IO_list_lock") __attribute__((weak));
void unlock_streams(void) __asm__("_IO_list_unlock") __attribute__((weak));
void reset_streams_lock(void) __asm__("_IO_list_resetlock") __attribute__((weak));

void os_stdio_before_fork(void)
{
    if (lock_streams)
        lock_streams();
}

void os_stdio_in_parent(void)
{
    if (unlock_streams)
        unlock_streams();
}

void os_stdio_in_child(void)
{
    if (reset_streams_lock)
        reset_streams_lock();
}

static _Thread_local struct os_signal_mask mask_before_fork FAST_TLS;
static int holding_error;

static void hold_signals(void)
{
    os_signals_block(&mask_before_fork);
}

static void release_signals(void)
{
    os_signals_restore(&mask_before_fork);
}

static void set_up_holding(void)
{
    holding_error = os_at_fork(hold_signals, release_signals, release_signals);
}

int os_hold_signals_in_fork(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, set_up_holding);
    return holding_error;
}

static void note_ready(void)
{
    *is_ready = true;
}

int os_watch_for_stray_children(void)
{
    if (is_ready)
        return 0;
    bool *none = NULL;
    bool *page = mmap(NULL, os_page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return -errno;
    madvise(page, os_page_size(), MADV_WIPEONFORK);
    *page = true;
    if (atomic_compare_exchange_strong(&is_ready, &none, page))
        return os_at_fork(NULL, NULL, note_ready);
    munmap(page, os_page_size());
    return 0;
}

bool os_is_stray_child(void)
{
    return !*is_ready;
}

int os_share_file(int fd, uint64_t length)
{
    struct flock lock = {.l_type = F_RDLCK, .l_whence = SEEK_SET, .l_len = (off_t)length};
    char path[OS_FD_PATH_SIZE];

    os_fd_path(fd, path);
    int shared = OS_NEW_DESCRIPTOR(open(path, O_RDONLY | O_CLOEXEC));
    if (shared < 0 || fcntl(shared, F_OFD_SETLK, &lock) == 0)
        return shared;
    int error = -errno;
    close(shared);
    return error;
}

int64_t os_shared_length(int fd)
{
    for (off_t length = 0;;) {
        struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = length};

        if (fcntl(fd, F_OFD_GETLK, &lock))
            return -errno;
        if (lock.l_type == F_UNLCK)
            return length;
        if (!lock.l_len)
            return INT64_MAX;
        length = lock.l_start + lock.l_len;
    }
}
