#include "simulator/failure.h"

#include "simulator/scheduler.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TAKERS = 1021 };

static bool with_stacks;
static struct taker {
    const void *word;
    const struct fiber *fiber;
} takers[TAKERS];

void failure_note_taker(const void *word)
{
    takers[(uintptr_t)word % TAKERS] = (struct taker){word, fiber_self};
}

static void describe_wait(const struct fiber *fiber)
{
    const struct taker *taker = &takers[(uintptr_t)fiber->word % TAKERS];

    fprintf(stderr, "waits for %s", fiber->what);
    if (fiber->word)
        fprintf(stderr, " at %p", fiber->word);
    if (fiber->word && fiber->word == fiber->exchanged && fiber->word == taker->word)
        fprintf(stderr, ", which thread %u holds", taker->fiber->number);
    if (fiber->deadline != NEVER)
        fprintf(stderr, ", for %" PRIu64 " us more",
                (fiber->deadline - min_u64(fiber->deadline, sim_now())) / MICROSECOND);
}

static void describe(const struct fiber *fiber)
{
    uint32_t locks = fiber == fiber_self ? os_local.locks : fiber->local.locks;

    fprintf(stderr, "-- thread %u (%s) ", fiber->number, fiber->name);
    if (fiber->state == FIBER_WAITING)
        describe_wait(fiber);
    else
        fputs(fiber == fiber_self ? "is running" : "can run", stderr);
    if (locks)
        fprintf(stderr, "; locks held: %u", locks);
    fputc('\n', stderr);
}

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): the process ends here, and has one real thread */
static void report(int number)
{
    if (number == SIGALRM)
        fputs("simulator: FAILED: livelock: a thread loops without passing a point\n", stderr);
    else if (number != SIGABRT)
        fprintf(stderr, "simulator: FAILED: %s\n", strsignal(number));
    for (struct fiber *fiber = fibers + 1; fiber < fibers + FIBERS_MOST; fiber++) {
        if (fiber->state != FIBER_READY && fiber->state != FIBER_WAITING)
            continue;
        describe(fiber);
        if (with_stacks)
            fiber_print_stack(fiber);
    }
    _exit(EXIT_FAILURE);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

void failure_catch(bool prints_stacks)
{
    static const int numbers[] = {SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    static char stack[256 << 10];
    struct sigaction action = {.sa_handler = report, .sa_flags = SA_ONSTACK};

    with_stacks = prints_stacks;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaction(numbers[i], &action, NULL);
}

void sim_fail(const char *format, ...)
{
    va_list arguments;

    fputs("simulator: FAILED: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    abort();
}
