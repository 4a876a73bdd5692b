#undef _FORTIFY_SOURCE /* its longjmp() refuses to change stacks */

#include "simulator/fiber.h"

#include "simulator/layout.h"

#include <errno.h>
#include <execinfo.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

enum { CALLS_MOST = 24, FIXED_ARGUMENTS = 3 };

struct fiber fibers[FIBERS_MOST];
struct fiber *fiber_self = fibers;

static struct fiber *newcomer;
static void (*newcomer_entry)(void);
static jmp_buf way_back;
static bool is_printing;

/* Runs addr2line, which knows of static and inlined functions. */
static void print_own_stack(void)
{
    static char command[] = "addr2line";
    static char options[] = "-fipse";
    char program[32];
    char texts[CALLS_MOST][24];
    char *arguments[FIXED_ARGUMENTS + CALLS_MOST + 1] = {command, options, program};
    void *calls[CALLS_MOST];
    int count = backtrace(calls, CALLS_MOST);
    int used = 0;
    posix_spawn_file_actions_t actions;
    pid_t child = 0;

    snprintf(program, sizeof program, "/proc/%d/exe", (int)getpid());
    for (int i = 2; i < count; i++) {
        if (!layout_is_code(calls[i]))
            continue;
        snprintf(texts[used], sizeof texts[used], "%p", (void *)((char *)calls[i] - 1));
        arguments[FIXED_ARGUMENTS + used] = texts[used];
        used++;
    }
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (used && posix_spawnp(&child, command, &actions, NULL, arguments, environ) == 0)
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
}

static void resume(void)
{
    if (is_printing) {
        print_own_stack();
        _longjmp(way_back, 1);
    }
    os_local = fiber_self->local;
    errno = fiber_self->error_number;
}

static void begin(void)
{
    void (*volatile entry)(void) = newcomer_entry;

    if (!_setjmp(newcomer->registers))
        _longjmp(way_back, 1);
    resume();
    entry();
}

/* swapcontext() makes a system call, so a context serves only to get onto the stack. */
void fiber_prepare(struct fiber *fiber, void (*entry)(void))
{
    static ucontext_t context;

    if (!context.uc_stack.ss_sp)
        getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = layout_stack(fiber->number), .ss_size = LAYOUT_STACK_SIZE};
    makecontext(&context, begin, 0);
    newcomer = fiber;
    newcomer_entry = entry;
    if (!_setjmp(way_back))
        setcontext(&context);
}

void fiber_switch(struct fiber *next)
{
    fiber_self->local = os_local;
    fiber_self->error_number = errno;
    if (!_setjmp(fiber_self->registers)) {
        fiber_self = next;
        _longjmp(next->registers, 1);
    }
    resume();
}

void fiber_print_stack(struct fiber *fiber)
{
    is_printing = true;
    if (fiber == fiber_self)
        print_own_stack();
    else if (!_setjmp(way_back))
        _longjmp(fiber->registers, 1);
}
