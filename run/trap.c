#include "run/trap.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/ioctl.h>
#include <string.h>

#include "run/cancel.h"
#include "run/descriptors.h"
#include "run/exec.h"
#include "run/holds.h"
#include "run/masks.h"
#include "run/memory.h"
#include "run/nested.h"
#include "run/pager.h"
#include "run/pins.h"
#include "run/process.h"
#include "run/signals.h"
#include "run/transfer.h"

static size_t size_of(const struct call *call, const struct pointer *pointer, size_t index)
{
    if (pointer->use == USE_SIZED_OUT)
        return call->arguments[index + 1] ? *(const socklen_t *)call->arguments[index + 1] : 0;
    if (!pointer->count)
        return pointer->size;
    /* A count is often an int with a stale upper half. The extra word is a message's type. */
    return (size_t)(uint32_t)call->arguments[pointer->count - 1] * pointer->size + sizeof(long);
}

static void pin_arguments(struct pins *pins, const struct call *call)
{
    const struct call_shape *shape = call_shape_of(call->number);

    for (size_t i = 0; shape && i < CALL_ARGUMENTS; i++) {
        const struct pointer *pointer = &shape->pointers[i];

        if (!is_paged(call->arguments[i]) || pointer->use == USE_NONE || pointer->use == USE_SPECIAL)
            continue;
        if (pointer->use == USE_STRING)
            pins_add_string(pins, (const char *)call->arguments[i]);
        else
            pins_add(pins, call->arguments[i], least(size_of(call, pointer, i), LARGEST_ARGUMENT),
                     pointer->use != USE_IN);
    }
}

static bool is_futex_operation(const struct call *call, int one, int other)
{
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;

    return call->number == SYS_futex && (operation == one || operation == other);
}

static void pin_messages(struct pins *pins, const struct call *call)
{
    struct mmsghdr *messages = (struct mmsghdr *)call->arguments[1];
    size_t count = messages ? least((unsigned)call->arguments[2], UIO_MAXIOV) : 0;

    pins_add(pins, (uintptr_t)messages, count * sizeof *messages, true);
    for (size_t i = 0; i < count; i++)
        pins_add_message(pins, &messages[i].msg_hdr, call->number == SYS_recvmmsg);
}

static void pin_special(struct pins *pins, const struct call *call)
{
    const uintptr_t *given = call->arguments;

    switch (call->number) {
    case SYS_ioctl: /* old requests do not state a size, and theirs are small */
        pins_add(pins, given[2], most(_IOC_SIZE(given[1]), KERNEL_PAGE), true);
        break;
    case SYS_futex:
        pins_add(pins, given[0], sizeof(uint32_t), true);
        pins_add(pins, given[3], sizeof(struct timespec), false);
        pins_add(pins, given[4], sizeof(uint32_t), true);
        break;
    case SYS_sendmmsg:
    case SYS_recvmmsg:
        pin_messages(pins, call);
        break;
    case SYS_vmsplice:
        pins_add_vector(pins, (const struct iovec *)given[1], given[2], true);
        break;
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
        pins_add_vector(pins, (const struct iovec *)given[1], given[2], call->number == SYS_process_vm_readv);
        if ((pid_t)given[0] == getpid())
            pins_add_vector(pins, (const struct iovec *)given[3], given[4],
                            call->number == SYS_process_vm_writev);
        else
            pins_add(pins, given[3], least(given[4], UIO_MAXIOV) * sizeof(struct iovec), false);
        break;
    case SYS_mincore:
        pins_add(pins, given[2], least(given[1] / KERNEL_PAGE + 1, LARGEST_ARGUMENT), true);
        break;
    default:
        break;
    }
}

/* For buffers that the kernel goes on using after the call has returned. */
static bool hold_vector(const struct iovec *vector, size_t count, enum hold_reason reason)
{
    for (size_t i = 0; vector && count <= UIO_MAXIOV && i < count; i++) {
        if (!holds_add_any(vector[i].iov_base, vector[i].iov_len, reason))
            return false;
    }
    return true;
}

static bool hold_submitted(struct iocb *const *blocks, long count)
{
    for (long i = 0; blocks && i < count && blocks[i]; i++) {
        const struct iocb *block = blocks[i];
        bool is_vector =
            block->aio_lio_opcode == IOCB_CMD_PREADV || block->aio_lio_opcode == IOCB_CMD_PWRITEV;
        size_t size = block->aio_nbytes * (is_vector ? sizeof(struct iovec) : 1);

        if (!holds_add_any(block, sizeof *block, HOLD_LENT) ||
            !holds_add_any((const void *)block->aio_buf, size, HOLD_LENT) ||
            (is_vector && !hold_vector((const struct iovec *)block->aio_buf, block->aio_nbytes, HOLD_LENT)))
            return false;
    }
    return true;
}

static long call_pinned(const struct call *call)
{
    struct pins pins;

    pins_begin(&pins);
    pin_arguments(&pins, call);
    pin_special(&pins, call);
    nested_pin(&pins, call);
    long result = pins.error ? pins.error : gate_call(call);
    pins_end(&pins);
    return result;
}

/*
 * A private wait reads its word once, before it sleeps, and is then known by the address alone. So it needs
 * no pin, and a thousand sleeping threads cost the budget nothing.
 */
static long wait_on_futex(const struct call *call)
{
    enum { TRIES = 64 };
    long result = gate_call(call);

    for (int i = 0; i < TRIES && result == -EFAULT && !is_held(call->arguments[0]); i++) {
        if (is_paged(call->arguments[0]))
            (void)*(const volatile char *)call->arguments[0];
        if (is_paged(call->arguments[3]))
            (void)*(const volatile char *)call->arguments[3];
        result = gate_call(call);
    }
    return result == -EFAULT ? call_pinned(call) : result;
}

/* These know a private word by its address alone, and a pin that failed would lose the wake-up. */
static bool is_private_wake(const struct call *call)
{
    return (is_futex_operation(call, FUTEX_WAKE, FUTEX_WAKE_BITSET) ||
            is_futex_operation(call, FUTEX_REQUEUE, FUTEX_REQUEUE)) &&
           (call->arguments[1] & FUTEX_PRIVATE_FLAG);
}

long trap_perform(const struct call *call)
{
    if (is_transfer(call->number))
        return transfer(call);
    if (is_futex_operation(call, FUTEX_WAIT, FUTEX_WAIT_BITSET) && (call->arguments[1] & FUTEX_PRIVATE_FLAG))
        return wait_on_futex(call);
    if (is_private_wake(call))
        return gate_call(call);
    switch (call->number) {
    case SYS_mmap:
        return memory_map(call);
    case SYS_mremap:
        return memory_remap(call);
    case SYS_munmap:
        return is_paged(call->arguments[0]) ? memory_unmap(call) : gate_call(call);
    case SYS_madvise:
        return is_paged(call->arguments[0]) ? memory_advise(call) : gate_call(call);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_mlock:
    case SYS_mlock2:
    case SYS_munlock:
    case SYS_msync:
        return is_paged(call->arguments[0]) ? memory_control(call) : gate_call(call);
    case SYS_execve:
    case SYS_execveat:
        return exec_perform(call);
    case SYS_vmsplice:
        return hold_vector((const struct iovec *)call->arguments[1], call->arguments[2], HOLD_SPLICED)
                   ? call_pinned(call)
                   : -ENOMEM;
    case SYS_io_submit:
        return hold_submitted((struct iocb *const *)call->arguments[2], (long)call->arguments[1])
                   ? call_pinned(call)
                   : -EAGAIN;
    default:
        return call_pinned(call);
    }
}

bool trap_serve(const siginfo_t *info, ucontext_t *context)
{
    enum { FROM_SECCOMP = 1 };
    static const int places[CALL_ARGUMENTS] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
    greg_t *registers = context->uc_mcontext.gregs;
    struct call call = {.number = info->si_syscall};

    if (info->si_code != FROM_SECCOMP || info->si_errno != TRAP_MARK)
        return false;
    call.is_cancellable = is_cancellation_point(info->si_call_addr);
    for (size_t i = 0; i < CALL_ARGUMENTS; i++)
        call.arguments[i] = (uintptr_t)registers[places[i]];
    if (shelter_depth || !is_paging()) {
        registers[REG_RAX] = gate_call(&call);
    } else if (call.number == SYS_rt_sigprocmask) {
        registers[REG_RAX] = masks_perform(&call);
        /* The return from this handler would undo it. */
        uint64_t mask = real_mask(SIG_BLOCK, 0);
        memcpy(&context->uc_sigmask, &mask, sizeof mask);
    } else {
        registers[REG_RAX] = trap_perform(&call);
    }
    return true;
}

/* A ring names its buffers in shared memory, where nothing can see them in time to pin them. */
static bool may_lend_memory(void)
{
    if (!pager_renounce()) {
        say("%s: refusing io_uring, which cannot work on paged memory", program_invocation_short_name);
        return false;
    }
    say_unpaged(UNPAGED_DEVICE, NULL);
    return true;
}

static bool is_fork(const struct call *call)
{
    return call->number == SYS_fork ||
           (call->number == SYS_clone && call->arguments[0] == SIGCHLD && !call->arguments[1]);
}

/* The filter cannot see a pointer inside a structure, nor a call that has none. */
static long interposed_syscall(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                               uintptr_t f)
{
    struct call call = {number, {a, b, c, d, e, f}, false};

    if (process_is_unfit || shelter_depth)
        return next()->syscall(number, a, b, c, d, e, f);
    if (number == SYS_rt_sigprocmask)
        return with_errno(masks_perform(&call));
    if (number == SYS_rt_sigaction)
        return with_errno(signals_perform(&call));
    if (stage == STAGE_ASIDE)
        return next()->syscall(number, a, b, c, d, e, f);
    if (number == SYS_close || number == SYS_close_range || number == SYS_dup2 || number == SYS_dup3)
        return with_errno(descriptors_perform(&call));
    if (number == SYS_io_uring_setup && !may_lend_memory())
        return with_errno(-ENOSYS);
    if (is_paging() && is_fork(&call))
        return next()->fork();
    if (number == SYS_mmap || (is_paging() && call_shape_of(number)))
        return with_errno(trap_perform(&call));
    return next()->syscall(number, a, b, c, d, e, f);
}
EXPORT(syscall, interposed_syscall);
