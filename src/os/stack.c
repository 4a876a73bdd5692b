#include "os/stack.h"

#include "os/compiler.h"
#include "os/memory.h"

/* Users' callbacks run on these too. Only the part that is touched costs memory. */
#define STACK_SIZE ((size_t)1 << 20)

static _Atomic(char *) idle_stacks[32];

HIDDEN void os_call_on_stack(void *argument, void (*run)(void *argument), char *top);

/* The frame pointer keeps the way back, for the return and for debuggers. */
#define FUNCTION(body)                                                                    \
    ".pushsection .text\n.p2align 4\n.globl os_call_on_stack\n.hidden os_call_on_stack\n" \
    ".type os_call_on_stack, %function\nos_call_on_stack:\n.cfi_startproc\n" body         \
    ".cfi_endproc\n.size os_call_on_stack, . - os_call_on_stack\n.popsection\n"

#if defined(__x86_64__)
__asm__(FUNCTION("push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\n"
                 "mov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n"
                 "mov %rdx, %rsp\ncall *%rsi\n"
                 "leave\n.cfi_def_cfa %rsp, 8\nret\n"));
#elif defined(__aarch64__)
__asm__(
    FUNCTION("stp x29, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x29, -16\n.cfi_offset x30, -8\n"
             "mov x29, sp\n.cfi_def_cfa_register x29\n"
             "mov sp, x2\nblr x1\n"
             "mov sp, x29\nldp x29, x30, [sp], 16\n.cfi_def_cfa sp, 0\nret\n"));
#else
void os_call_on_stack(void *argument, void (*run)(void *argument), char *top)
{
    (void)top;
    run(argument);
}
#endif

static char *borrow(void)
{
    for (size_t i = 0; i < COUNT_OF(idle_stacks); i++) {
        char *stack = load_relaxed(&idle_stacks[i]) ? atomic_exchange(&idle_stacks[i], NULL) : NULL;

        if (stack)
            return stack;
    }
    return os_map_stack(STACK_SIZE);
}

static void give_back(char *stack)
{
    for (size_t i = 0; i < COUNT_OF(idle_stacks); i++) {
        char *none = NULL;

        if (atomic_compare_exchange_strong(&idle_stacks[i], &none, stack))
            return;
    }
    os_unmap_stack(stack, STACK_SIZE);
}

void os_call_on_roomy_stack(void (*run)(void *argument), void *argument)
{
    char *stack = borrow();

    if (!stack) {
        run(argument);
        return;
    }
    os_call_on_stack(argument, run, stack + STACK_SIZE);
    give_back(stack);
}
