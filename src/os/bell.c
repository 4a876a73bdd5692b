#include "os/bell.h"

#include "os/fault.h"
#include "os/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <time.h>

int os_bell_open(struct os_bell *bell)
{
    int error = os_fault(OS_OPEN);
    int fd = error ? error : OS_NEW_DESCRIPTOR(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));

    if (fd < 0)
        return fd;
    bell->claim = os_claim_descriptor(fd);
    return 0;
}

void os_bell_close(struct os_bell *bell)
{
    os_close_claimed(bell->claim);
}

int os_bell_descriptor(const struct os_bell *bell)
{
    int fd = os_claimed(bell->claim);

    return fd < 0 ? -EBADF : fd;
}

void os_bell_ring(struct os_bell *bell)
{
    eventfd_write(os_claimed(bell->claim), 1);
}

void os_bell_silence(struct os_bell *bell)
{
    eventfd_t rings = 0;

    eventfd_read(os_claimed(bell->claim), &rings);
}

int os_bell_await(struct os_bell *bell, uint64_t deadline)
{
    struct pollfd wanted = {.fd = os_bell_descriptor(bell), .events = POLLIN};
    uint64_t left = deadline == NEVER ? 0 : deadline - min_u64(deadline, os_now());
    struct timespec timeout = {.tv_sec = (time_t)(left / SECOND), .tv_nsec = (long)(left % SECOND)};

    if (wanted.fd < 0)
        return wanted.fd;
    int cancel_state = os_cancel_defer();
    int error = ppoll(&wanted, 1, deadline == NEVER ? NULL : &timeout, NULL) < 0 ? -errno : 0;
    os_cancel_restore(cancel_state);
    return error == -EINTR ? 0 : error;
}
