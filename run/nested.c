#include "run/nested.h"

#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <net/if.h>

#include "run/process.h"
#include "run/trap.h"

/* An ethtool command's size depends on its kind and on the driver. */
#define ETHTOOL_ROOM ((size_t)256 << 10)

static struct iovec buffer_of_filter(uintptr_t argument)
{
    const struct sock_fprog *program = (const struct sock_fprog *)argument;

    return program ? (struct iovec){program->filter, program->len * sizeof *program->filter}
                   : (struct iovec){0};
}

static struct iovec buffer_of_ioctl(unsigned request, void *argument)
{
    const struct ifconf *list = argument;
    const struct ifreq *device = argument;
    const struct fiemap *map = argument;

    if (argument && request == SIOCGIFCONF && list->ifc_len > 0)
        return (struct iovec){list->ifc_buf, (size_t)list->ifc_len};
    if (argument && request == SIOCETHTOOL)
        return (struct iovec){device->ifr_data, ETHTOOL_ROOM};
    if (argument && request == FS_IOC_FIEMAP)
        return (struct iovec){argument, sizeof *map + map->fm_extent_count * sizeof *map->fm_extents};
    return (struct iovec){0};
}

static bool attaches_filter(int level, int option, socklen_t size)
{
    return level == SOL_SOCKET && (option == SO_ATTACH_FILTER || option == SO_ATTACH_REUSEPORT_CBPF) &&
           size == sizeof(struct sock_fprog);
}

static struct iovec buffer_of(const struct call *call)
{
    const uintptr_t *given = call->arguments;
    int first = (int)given[0];

    if (call->number == SYS_ioctl)
        return buffer_of_ioctl((unsigned)given[1], (void *)given[2]);
    if (call->number == SYS_setsockopt && attaches_filter((int)given[1], (int)given[2], (socklen_t)given[4]))
        return buffer_of_filter(given[3]);
    if ((call->number == SYS_seccomp && first == SECCOMP_SET_MODE_FILTER) ||
        (call->number == SYS_prctl && first == PR_SET_SECCOMP && (int)given[1] == SECCOMP_MODE_FILTER))
        return buffer_of_filter(given[2]);
    if (call->number == SYS_ptrace && (first == PTRACE_GETREGSET || first == PTRACE_SETREGSET) && given[3])
        return *(const struct iovec *)given[3];
    return (struct iovec){0};
}

void nested_pin(struct pins *pins, const struct call *call)
{
    struct iovec buffer = buffer_of(call);

    pins_add(pins, (uintptr_t)buffer.iov_base, least(buffer.iov_len, LARGEST_ARGUMENT), true);
}

static bool passes(const struct call *call)
{
    return !is_paging() || shelter_depth || !is_paged((uintptr_t)buffer_of(call).iov_base);
}

static int interposed_ioctl(int fd, unsigned long request, uintptr_t argument)
{
    struct call call = {SYS_ioctl, {(uintptr_t)fd, request, argument}, false};

    return passes(&call) ? next()->ioctl(fd, request, argument) : (int)with_errno(trap_perform(&call));
}
EXPORT(ioctl, interposed_ioctl);

static int interposed_setsockopt(int fd, int level, int option, const void *value, socklen_t size)
{
    struct call call = {
        SYS_setsockopt, {(uintptr_t)fd, (uintptr_t)level, (uintptr_t)option, (uintptr_t)value, size}, false};

    return passes(&call) ? next()->setsockopt(fd, level, option, value, size)
                         : (int)with_errno(trap_perform(&call));
}
EXPORT(setsockopt, interposed_setsockopt);

static int interposed_prctl(int option, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
    struct call call = {SYS_prctl, {(uintptr_t)option, a, b, c, d}, false};

    return passes(&call) ? next()->prctl(option, a, b, c, d) : (int)with_errno(trap_perform(&call));
}
EXPORT(prctl, interposed_prctl);

static long interposed_ptrace(enum __ptrace_request request, pid_t pid, uintptr_t address, uintptr_t data)
{
    struct call call = {SYS_ptrace, {request, (uintptr_t)pid, address, data}, false};

    return passes(&call) ? next()->ptrace(request, pid, address, data) : with_errno(trap_perform(&call));
}
EXPORT(ptrace, interposed_ptrace);

/* The C library repeats this on every thread, and aborts if Quire's, which pin nothing, fare differently. */
static int interposed_setgroups(size_t count, const gid_t *groups)
{
    struct pins pins;

    pins_begin(&pins);
    pins_add(&pins, (uintptr_t)groups, least(count, NGROUPS_MAX) * sizeof *groups, false);
    int result = pins.error ? (int)with_errno(pins.error) : next()->setgroups(count, groups);
    pins_end(&pins);
    return result;
}
EXPORT(setgroups, interposed_setgroups);
