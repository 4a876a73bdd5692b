#include "os/userfault.h"

#include "os/fault.h"
#include "os/file.h"
#include "os/memory.h"
#include "os/thread.h"
#include "os/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif

/* Linux 6.6; the request has the layout of UFFDIO_ZEROPAGE's. */
#define FEATURE_POISON (UINT64_C(1) << 14)
#define IOCTL_POISON _IOWR(UFFDIO, 0x08, struct uffdio_zeropage)

/* Linux 5.18 */
#define FEATURE_EXACT_ADDRESS (UINT64_C(1) << 11)

#define STATUS_SIZE 4096 /* of a thread's status in /proc */

/* With remap events, a registered range stays registered when os_move_over() puts it in place. */
#define FEATURES_NEEDED (UFFD_FEATURE_PAGEFAULT_FLAG_WP | UFFD_FEATURE_THREAD_ID | UFFD_FEATURE_EVENT_REMAP)

/* Linux 6.1 */
#define IOCTL_NEW _IO(0xAA, 0x00)

#define OPEN_FLAGS (O_CLOEXEC | O_NONBLOCK)

/* Whoever may open the device hears of the kernel's faults too, with no other privilege. */
static int open_through_device(void)
{
    int device = OS_NEW_DESCRIPTOR(open("/dev/userfaultfd", O_RDWR | O_CLOEXEC));

    if (device < 0)
        return device;
    int fd = OS_NEW_DESCRIPTOR(ioctl(device, IOCTL_NEW, OPEN_FLAGS));

    close(device);
    return fd;
}

static int open_strongest(bool *user_mode_only)
{
    int fd = OS_NEW_DESCRIPTOR(syscall(SYS_userfaultfd, OPEN_FLAGS));
    int other = fd == -EPERM || fd == -ENOSYS ? open_through_device() : -1;

    *user_mode_only = fd == -EPERM && other < 0;
    if (*user_mode_only)
        return OS_NEW_DESCRIPTOR(syscall(SYS_userfaultfd, OPEN_FLAGS | UFFD_USER_MODE_ONLY));
    return other < 0 ? fd : other;
}

static int open_with(uint64_t features, bool *user_mode_only)
{
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    int fd = open_strongest(user_mode_only);

    /* Some kernels accept a feature that they were built without, and only leave it out of their answer. */
    if (fd < 0 || (ioctl(fd, UFFDIO_API, &api) == 0 && (api.features & features) == features))
        return fd;
    close(fd);
    return -ENOTSUP;
}

static int watch(int poller, int fd)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLET};

    return epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static int open_poller(struct os_userfault *userfault)
{
    int doorbell = OS_NEW_DESCRIPTOR(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    int poller = doorbell < 0 ? doorbell : OS_NEW_DESCRIPTOR(epoll_create1(EPOLL_CLOEXEC));
    int error = poller < 0 ? poller : watch(poller, userfault->fd);

    userfault->doorbell = os_claim_descriptor(doorbell);
    userfault->poller = os_claim_descriptor(poller);
    return error ? error : watch(poller, doorbell);
}

int os_userfault_open(struct os_userfault *userfault, bool raises)
{
    static const uint64_t newest_first[] = {FEATURE_POISON | FEATURE_EXACT_ADDRESS, FEATURE_EXACT_ADDRESS, 0};
    int fd = os_fault(OS_USERFAULT);

    if (fd)
        return fd;
    fd = -ENOTSUP;
    for (size_t i = 0; i < COUNT_OF(newest_first) && fd == -ENOTSUP; i++) {
        fd = open_with(FEATURES_NEEDED | newest_first[i] | (raises ? UFFD_FEATURE_SIGBUS : 0),
                       &userfault->user_mode_only);
        userfault->can_poison = (newest_first[i] & FEATURE_POISON) != 0;
    }
    if (fd < 0)
        return fd;

    userfault->fd = fd;
    userfault->fd_claim = os_claim_descriptor(fd);

    int error = open_poller(userfault);
    if (error)
        os_userfault_close(userfault);
    return error;
}

void os_userfault_close(const struct os_userfault *userfault)
{
    os_close_claimed(userfault->poller);
    os_close_claimed(userfault->doorbell);
    os_close_claimed(userfault->fd_claim);
}

int os_userfault_register(const struct os_userfault *userfault, void *address, size_t size)
{
    struct uffdio_register request = {.range = {(uintptr_t)address, size},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING | UFFDIO_REGISTER_MODE_WP};
    int error = os_fault(OS_USERFAULT);

    if (error)
        return error;
    return ioctl(userfault->fd, UFFDIO_REGISTER, &request) ? -errno : 0;
}

int os_userfault_unregister(const struct os_userfault *userfault, void *address, size_t size)
{
    struct uffdio_range range = {(uintptr_t)address, size};

    return ioctl(userfault->fd, UFFDIO_UNREGISTER, &range) ? -errno : 0;
}

void os_userfault_wait(const struct os_userfault *userfault)
{
    struct epoll_event event;
    int poller = os_claimed(userfault->poller);

    if (poller < 0)
        pause(); /* for good, since signals are blocked */
    else
        epoll_wait(poller, &event, 1, -1);
}

bool os_userfault_ring(const struct os_userfault *userfault)
{
    return eventfd_write(os_claimed(userfault->doorbell), 1) == 0 && os_claimed(userfault->poller) >= 0;
}

size_t os_userfault_read(const struct os_userfault *userfault, struct os_page_fault *faults, bool *more)
{
    struct uffd_msg messages[OS_FAULT_BATCH];
    uint64_t time = os_now();
    ssize_t length = read(os_claimed(userfault->fd_claim), messages, sizeof messages);
    size_t count = 0;

    *more = length == (ssize_t)sizeof messages;
    for (ssize_t i = 0; i < length / (ssize_t)sizeof messages[0]; i++) {
        /* Reading a remap event is all that it needs. */
        if (messages[i].event == UFFD_EVENT_PAGEFAULT)
            faults[count++] = (struct os_page_fault){
                .address = messages[i].arg.pagefault.address,
                .time = time,
                .thread = (pid_t)messages[i].arg.pagefault.feat.ptid,
                .write = (messages[i].arg.pagefault.flags & UFFD_PAGEFAULT_FLAG_WRITE) != 0,
            };
    }
    return count;
}

int os_userfault_copy(const struct os_userfault *userfault, void *address, const void *source, size_t size,
                      bool writable, size_t *installed)
{
    unsigned turns = 0;

    for (size_t done = 0; done < size;) {
        size_t length = size - done;
        int error = os_fault_transfer(OS_INSTALL, &length);

        if (error)
            return error;
        struct uffdio_copy request = {.dst = (uintptr_t)address + done,
                                      .src = (uintptr_t)source + done,
                                      .len = length,
                                      .mode = writable ? UFFDIO_COPY_MODE_DONTWAKE : UFFDIO_COPY_MODE_WP};

        if (ioctl(userfault->fd, UFFDIO_COPY, &request) == 0 || request.copy > 0) {
            done += (size_t)request.copy;
            *installed += (size_t)request.copy;
        } else if (errno == EEXIST) {
            os_drop_pages((char *)address + done, size - done);
        } else if (errno == EAGAIN) { /* a remap event is on its way */
            os_back_off(&turns);
        } else {
            return -errno;
        }
    }
    return 0;
}

static int fill(const struct os_userfault *userfault, unsigned long what, uint64_t mode, void *address,
                size_t size)
{
    unsigned turns = 0;

    for (;;) {
        struct uffdio_zeropage request = {.range = {(uintptr_t)address, size}, .mode = mode};

        if (ioctl(userfault->fd, what, &request) == 0)
            return 0;
        if (request.zeropage > 0) {
            address = (char *)address + request.zeropage;
            size -= (size_t)request.zeropage;
        } else if (errno == EEXIST) {
            os_drop_pages(address, size);
        } else if (errno == EAGAIN) {
            os_back_off(&turns);
        } else {
            return -errno;
        }
    }
}

int os_userfault_zero(const struct os_userfault *userfault, void *address, size_t size)
{
    return fill(userfault, UFFDIO_ZEROPAGE, UFFDIO_ZEROPAGE_MODE_DONTWAKE, address, size);
}

int os_userfault_poison(const struct os_userfault *userfault, void *address, size_t size)
{
    return fill(userfault, IOCTL_POISON, 0, address, size);
}

int os_userfault_protect(const struct os_userfault *userfault, void *address, size_t size, bool protect)
{
    struct uffdio_writeprotect request = {.range = {(uintptr_t)address, size},
                                          .mode = protect ? UFFDIO_WRITEPROTECT_MODE_WP : 0};
    unsigned turns = 0;

    while (ioctl(userfault->fd, UFFDIO_WRITEPROTECT, &request)) {
        if (errno != EAGAIN)
            return -errno;
        os_back_off(&turns);
    }
    return 0;
}

void os_userfault_wake(const struct os_userfault *userfault, uintptr_t address, size_t size)
{
    struct uffdio_range range = {address, size};

    ioctl(userfault->fd, UFFDIO_WAKE, &range);
}

void os_userfault_retry(const struct os_userfault *userfault, const struct os_page_fault *fault)
{
    os_userfault_wake(userfault, round_down(fault->address, os_page_size()), os_page_size());
}

/* Whether a signal is in one of the masks that /proc shows for a thread. */
static bool in_mask(const char *status, const char *name, int number)
{
    const char *line = strstr(status, name);

    return line && (strtoull(line + strlen(name), NULL, 16) >> (number - 1) & 1);
}

static bool read_status(pid_t thread, char status[STATUS_SIZE])
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/self/task/%d/status", (int)thread);
    return os_read_text(path, status, STATUS_SIZE) == 0;
}

static bool is_on_its_way(const char *status, int number)
{
    return in_mask(status, "SigPnd:", number) && !in_mask(status, "SigBlk:", number);
}

bool os_userfault_is_signalled(const struct os_page_fault *fault)
{
    char status[STATUS_SIZE];

    return read_status(fault->thread, status) &&
           (is_on_its_way(status, SIGBUS) || is_on_its_way(status, SIGSEGV));
}

void os_userfault_signal(const struct os_page_fault *fault, int number)
{
    char status[STATUS_SIZE];
    siginfo_t information = {.si_signo = number, .si_errno = EFAULT, .si_code = SI_QUEUE};
    struct sigaction action;

    if (sigaction(number, NULL, &action) == 0 &&
        (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN))
        os_exit_if_init(number);
    if (read_status(fault->thread, status)) {
        /* A thread that has begun to handle this very fault blocks the signal too, but is not waiting. */
        char path[64];
        char place[64] = "";

        (void)snprintf(path, sizeof path, "/proc/self/task/%d/wchan", (int)fault->thread);
        os_read_text(path, place, sizeof place);
        if (in_mask(status, "SigIgn:", number) ||
            (in_mask(status, "SigBlk:", number) && strcmp(place, "handle_userfault") == 0)) {
            /* The thread would fault for ever. The kernel ends such a process, and so does this. */
            sigset_t only;

            os_exit_if_init(number);
            (void)signal(number, SIG_DFL);
            sigemptyset(&only);
            sigaddset(&only, number);
            pthread_sigmask(SIG_UNBLOCK, &only, NULL);
            (void)raise(number);
        }
    }
    information.si_addr = (void *)fault->address; /* NOLINT(performance-no-int-to-ptr) */
    syscall(SYS_rt_tgsigqueueinfo, getpid(), fault->thread, number, &information);
}
