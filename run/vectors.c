/* The calls whose buffers the filter cannot see, since an array that is not paged may point to them. */
#include "run/process.h"
#include "run/trap.h"

static bool passes(void)
{
    return !is_paging() || shelter_depth;
}

#define PERFORM(number, ...) with_errno(trap_perform(&(struct call){number, {__VA_ARGS__}, true}))

static ssize_t interposed_readv(int fd, const struct iovec *vector, int count)
{
    return passes() ? next()->readv(fd, vector, count)
                    : PERFORM(SYS_readv, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count);
}
EXPORT(readv, interposed_readv);

static ssize_t interposed_writev(int fd, const struct iovec *vector, int count)
{
    return passes() ? next()->writev(fd, vector, count)
                    : PERFORM(SYS_writev, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count);
}
EXPORT(writev, interposed_writev);

static ssize_t interposed_preadv(int fd, const struct iovec *vector, int count, off_t offset)
{
    if (passes())
        return next()->preadv(fd, vector, count, offset);
    return PERFORM(SYS_preadv, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count, (uintptr_t)offset);
}
EXPORT(preadv, interposed_preadv);
EXPORT(preadv64, interposed_preadv);

static ssize_t interposed_pwritev(int fd, const struct iovec *vector, int count, off_t offset)
{
    if (passes())
        return next()->pwritev(fd, vector, count, offset);
    return PERFORM(SYS_pwritev, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count, (uintptr_t)offset);
}
EXPORT(pwritev, interposed_pwritev);
EXPORT(pwritev64, interposed_pwritev);

static ssize_t interposed_preadv2(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
    if (passes())
        return next()->preadv2(fd, vector, count, offset, flags);
    return PERFORM(SYS_preadv2, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count, (uintptr_t)offset, 0,
                   (uintptr_t)flags);
}
EXPORT(preadv2, interposed_preadv2);
EXPORT(preadv64v2, interposed_preadv2);

static ssize_t interposed_pwritev2(int fd, const struct iovec *vector, int count, off_t offset, int flags)
{
    if (passes())
        return next()->pwritev2(fd, vector, count, offset, flags);
    return PERFORM(SYS_pwritev2, (uintptr_t)fd, (uintptr_t)vector, (uintptr_t)count, (uintptr_t)offset, 0,
                   (uintptr_t)flags);
}
EXPORT(pwritev2, interposed_pwritev2);
EXPORT(pwritev64v2, interposed_pwritev2);

static ssize_t interposed_sendmsg(int fd, const struct msghdr *message, int flags)
{
    return passes() ? next()->sendmsg(fd, message, flags)
                    : PERFORM(SYS_sendmsg, (uintptr_t)fd, (uintptr_t)message, (uintptr_t)flags);
}
EXPORT(sendmsg, interposed_sendmsg);

static ssize_t interposed_recvmsg(int fd, struct msghdr *message, int flags)
{
    return passes() ? next()->recvmsg(fd, message, flags)
                    : PERFORM(SYS_recvmsg, (uintptr_t)fd, (uintptr_t)message, (uintptr_t)flags);
}
EXPORT(recvmsg, interposed_recvmsg);

static int interposed_sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    if (passes())
        return next()->sendmmsg(fd, messages, count, flags);
    return (int)PERFORM(SYS_sendmmsg, (uintptr_t)fd, (uintptr_t)messages, count, (uintptr_t)flags);
}
EXPORT(sendmmsg, interposed_sendmmsg);

static int interposed_recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                               struct timespec *timeout)
{
    if (passes())
        return next()->recvmmsg(fd, messages, count, flags, timeout);
    return (int)PERFORM(SYS_recvmmsg, (uintptr_t)fd, (uintptr_t)messages, count, (uintptr_t)flags,
                        (uintptr_t)timeout);
}
EXPORT(recvmmsg, interposed_recvmmsg);

static long perform_or_pass(struct call call)
{
    return with_errno(passes() ? gate_call(&call) : trap_perform(&call));
}

static ssize_t interposed_vmsplice(int fd, const struct iovec *vector, size_t count, unsigned flags)
{
    return perform_or_pass(
        (struct call){SYS_vmsplice, {(uintptr_t)fd, (uintptr_t)vector, count, flags}, true});
}
EXPORT(vmsplice, interposed_vmsplice);

static ssize_t interposed_vm_readv(pid_t pid, uintptr_t local, size_t count, uintptr_t remote,
                                   size_t remote_count, uintptr_t flags)
{
    return perform_or_pass((struct call){
        SYS_process_vm_readv, {(uintptr_t)pid, local, count, remote, remote_count, flags}, false});
}
EXPORT(process_vm_readv, interposed_vm_readv);

static ssize_t interposed_vm_writev(pid_t pid, uintptr_t local, size_t count, uintptr_t remote,
                                    size_t remote_count, uintptr_t flags)
{
    return perform_or_pass((struct call){
        SYS_process_vm_writev, {(uintptr_t)pid, local, count, remote, remote_count, flags}, false});
}
EXPORT(process_vm_writev, interposed_vm_writev);

/* libaio's, which gives a negative errno. */
static int interposed_io_submit(uintptr_t context, long count, uintptr_t blocks)
{
    struct call call = {SYS_io_submit, {context, (uintptr_t)count, blocks}, false};

    return (int)(passes() ? gate_call(&call) : trap_perform(&call));
}
EXPORT(io_submit, interposed_io_submit);
