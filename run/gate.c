#include "run/gate.h"

#include <errno.h>
#include <string.h>

THREAD_LOCAL unsigned shelter_depth;
static THREAD_LOCAL uint64_t mask_outside;
static THREAD_LOCAL int errno_outside, cancel_state_outside;

typedef long stub(const struct call *call);

/* Loads the registers from a struct call. It is position-independent, so the gate is a copy of it. */
extern const char stub_start[] __attribute__((visibility("hidden")));
extern const char stub_end[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        "stub_start:\n"
        ".cfi_startproc\n"
        "endbr64\n"
        "mov 0(%rdi), %rax\n"
        "mov 16(%rdi), %rsi\n"
        "mov 24(%rdi), %rdx\n"
        "mov 32(%rdi), %r10\n"
        "mov 40(%rdi), %r8\n"
        "mov 48(%rdi), %r9\n"
        "mov 8(%rdi), %rdi\n"
        "syscall\n"
        "ret\n"
        ".cfi_endproc\n"
        "stub_end:\n"
        ".popsection\n");

static _Atomic(const char *) entry = stub_start;

static long enter_kernel(const struct call *call)
{
    return ((stub *)(uintptr_t)entry)(call);
}

long gate_call(const struct call *call)
{
    int type = 0;

    if (!call->is_cancellable)
        return enter_kernel(call);
    /* NOLINTNEXTLINE(cert-pos47-c): for the length of the call alone, as in the C library */
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
    long result = enter_kernel(call);
    pthread_setcanceltype(type, NULL);
    return result;
}

bool gate_open(void)
{
    long address = KERNEL(SYS_mmap, GATE_ADDRESS, KERNEL_PAGE, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, UINTPTR_MAX);

    if (address != (long)GATE_ADDRESS)
        return false;
    memcpy((void *)address, stub_start, (uintptr_t)stub_end - (uintptr_t)stub_start);
    if (KERNEL(SYS_mprotect, GATE_ADDRESS, KERNEL_PAGE, PROT_READ | PROT_EXEC))
        return false;
    entry = (const char *)address;
    return true;
}

long with_errno(long result)
{
    if (!is_error(result))
        return result;
    errno = (int)-result;
    return -1;
}

void *unpaged_map(size_t size)
{
    /* MAP_STACK keeps huge pages out, which would make the first touch cost 2 MiB. */
    long address = KERNEL(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, UINTPTR_MAX);

    return is_error(address) ? NULL : (void *)address;
}

void unpaged_unmap(void *memory, size_t size)
{
    if (memory)
        KERNEL(SYS_munmap, (uintptr_t)memory, size);
}

uint64_t real_mask(int how, uint64_t signals)
{
    uint64_t before = 0;

    KERNEL(SYS_rt_sigprocmask, (uintptr_t)how, (uintptr_t)&signals, (uintptr_t)&before, sizeof signals);
    return before;
}

void shelter_enter(void)
{
    if (!shelter_depth) {
        mask_outside = real_mask(SIG_SETMASK, ASYNCHRONOUS_SIGNALS);
        errno_outside = errno;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_outside);
    }
    shelter_depth++;
}

void shelter_leave(void)
{
    if (--shelter_depth)
        return;
    int cancel_state = cancel_state_outside; /* a handler may enter as soon as the mask is back */
    errno = errno_outside;
    real_mask(SIG_SETMASK, mask_outside);
    pthread_setcancelstate(cancel_state, NULL);
}
