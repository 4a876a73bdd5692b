#include "run/stack.h"

#include <errno.h>

#include "run/gate.h"

/* The program's signal handlers run on it too. Only the part that is touched costs memory. */
#define STACK_SIZE ((size_t)1 << 20)

/* Unlike swapcontext(), it lets a cancellation unwind into the caller's frames. */
void call_below(void *argument, void (*run)(void *argument), char *top) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        "call_below:\n"
        ".cfi_startproc\n"
        "push %rbx\n"
        ".cfi_adjust_cfa_offset 8\n"
        ".cfi_rel_offset %rbx, 0\n"
        "mov %rsp, %rbx\n"
        ".cfi_def_cfa_register %rbx\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "mov %rbx, %rsp\n"
        "pop %rbx\n"
        ".cfi_def_cfa %rsp, 8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".popsection\n");

struct errand {
    void (*run)(void *argument);
    void *argument;
    stack_t alternate;
};

/*
 * The kernel would see a handler's thread off its alternate stack, and start that afresh over the handler's
 * frames. So it is disabled meanwhile, and the thread is sheltered on the way there and back.
 */
static void run_errand(void *argument)
{
    struct errand errand = *(struct errand *)argument;
    bool was_on_alternate = errand.alternate.ss_flags & SS_ONSTACK;

    if (was_on_alternate)
        next()->sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    shelter_leave();
    errand.run(errand.argument);
    shelter_enter();
    errand.alternate.ss_flags &= ~SS_ONSTACK;
    if (was_on_alternate)
        next()->sigaltstack(&errand.alternate, NULL);
}

bool call_on_unpaged_stack(void (*run)(void *argument), void *argument)
{
    struct errand errand = {run, argument, {0}};

    if (!is_paged((uintptr_t)&errand)) {
        run(argument);
        return true;
    }
    char *stack = unpaged_map(STACK_SIZE);
    if (!stack) {
        errno = ENOMEM;
        return false;
    }
    KERNEL(SYS_mprotect, (uintptr_t)stack, KERNEL_PAGE, PROT_NONE);
    shelter_enter();
    next()->sigaltstack(NULL, &errand.alternate);
    call_below(&errand, run_errand, stack + STACK_SIZE);
    shelter_leave();
    unpaged_unmap(stack, STACK_SIZE);
    return true;
}
