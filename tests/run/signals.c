/* The program's own handlers and masks. Each test runs in a child, to leave the others theirs. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "paged.h"

static sigjmp_buf way_out;
static void *volatile fault_address;
static char *watched;
static volatile sig_atomic_t arrivals;

static void leave(int number, siginfo_t *info, void *context)
{
    (void)context;
    fault_address = info->si_addr;
    siglongjmp(way_out, number);
}

static void catch_own_fault(void *unused)
{
    char *guard = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t stack = {.ss_sp = paged_block(64 * KIB, 0), .ss_size = 64 * KIB};
    struct sigaction action = {.sa_sigaction = leave, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    (void)unused;
    expect_ok(sigaltstack(&stack, NULL));
    expect_ok(sigaction(SIGSEGV, &action, NULL));
    expect_ok(sigaction(SIGSEGV, NULL, &action));
    expect(action.sa_sigaction == leave);
    if (!sigsetjmp(way_out, 1)) {
        churn();
        *(volatile char *)guard = 1;
    }
    expect(fault_address == guard);
}

TEST(a_handler_gets_only_the_programs_own_faults)
{
    run_in_child(catch_own_fault, NULL);
}

enum manner { FAULTS, FAULTS_WITH_NODEFER, UNBLOCKS_AND_FAULTS, JUMPS, RESUMES, RAISES };
enum { REENTERED = 3 };

static enum manner manner;
static ucontext_t resumption;

static void crash(void)
{
    *(volatile char *)mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
}

/* It pages, and saves and restores its mask, before it does what `manner` says. */
static void handle_crash(int number)
{
    static volatile sig_atomic_t is_inside;
    sigset_t mask;

    if (is_inside)
        _exit(REENTERED);
    is_inside = true;
    churn();
    expect_ok(sigprocmask(SIG_BLOCK, NULL, &mask));
    if (manner == UNBLOCKS_AND_FAULTS)
        sigdelset(&mask, number);
    expect_ok(sigprocmask(SIG_SETMASK, &mask, NULL));
    if (manner <= UNBLOCKS_AND_FAULTS)
        crash();
    if (++arrivals == 1 && manner == RAISES)
        expect_ok(raise(number));
    is_inside = false;
    if (manner == JUMPS)
        siglongjmp(way_out, 1);
    if (manner == RESUMES)
        setcontext(&resumption);
}

static void crash_twice(void *unused)
{
    struct sigaction action = {.sa_handler = handle_crash,
                               .sa_flags = manner == FAULTS_WITH_NODEFER ? SA_NODEFER : 0};
    sigset_t mask;

    (void)unused;
    expect_ok(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    expect_ok(sigaction(SIGSEGV, &action, NULL));
    arrivals = 0;
    (void)sigsetjmp(way_out, 1);
    expect_ok(getcontext(&resumption));
    if (manner == RAISES)
        expect_ok(raise(SIGSEGV));
    if (arrivals < 2)
        crash();
    expect_ok(sigprocmask(SIG_BLOCK, NULL, &mask));
    expect(!sigismember(&mask, SIGSEGV));
}

static int status_after(enum manner chosen)
{
    manner = chosen;
    return child_wait(child_start(crash_twice, NULL));
}

TEST(a_handler_that_crashes_is_entered_again_only_if_its_signal_is_unblocked)
{
    expect_equal(WTERMSIG(status_after(FAULTS)), SIGSEGV);
    expect_equal(WEXITSTATUS(status_after(FAULTS_WITH_NODEFER)), REENTERED);
    expect_equal(WEXITSTATUS(status_after(UNBLOCKS_AND_FAULTS)), REENTERED);
}

TEST(a_handler_that_was_left_by_a_jump_gets_the_next_crash)
{
    expect_ok(status_after(JUMPS));
    expect_ok(status_after(RESUMES));
}

TEST(a_signal_that_its_handler_raises_waits_for_the_return)
{
    expect_ok(status_after(RAISES));
}

static void count_arrival(int number)
{
    arrivals += number > 0;
}

static void block_everything(void *unused)
{
    sigset_t all;
    sigset_t present;

    (void)unused;
    sigfillset(&all);
    expect(signal(SIGSYS, count_arrival) != SIG_ERR);
    expect_ok(sigprocmask(SIG_SETMASK, &all, NULL));
    churn();
    expect_ok(access(paged_string("/"), F_OK));
    expect_ok(raise(SIGSYS));
    expect_equal(arrivals, 0);
    expect_ok(sigprocmask(SIG_UNBLOCK, &all, &present));
    expect(sigismember(&present, SIGSEGV) && sigismember(&present, SIGSYS));
    expect_equal(arrivals, 1);
}

TEST(paging_goes_on_with_every_signal_blocked)
{
    run_in_child(block_everything, NULL);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
static void use_old_and_raw_calls(void *unused)
{
    const uint64_t ignoring[4] = {(uintptr_t)SIG_IGN};
    uint64_t present[4];

    (void)unused;
    sigblock(~0);
    expect_ok(sighold(SIGSYS));
    expect(sigset(SIGSEGV, count_arrival) == SIG_HOLD);
    expect_ok(syscall(SYS_rt_sigaction, SIGSEGV, ignoring, present, sizeof *present));
    expect_equal(present[0], (uintptr_t)count_arrival);
    expect_ok(sigignore(SIGSYS));
    churn();
    expect_ok(access(paged_string("/"), F_OK));
    expect(sigsetmask(0) & 1 << (SIGSYS - 1));
    expect_equal(arrivals, 0);
}

TEST(old_and_raw_calls_leave_the_real_handlers_and_mask_alone)
{
    run_in_child(use_old_and_raw_calls, NULL);
}

static void touch_watched(int number)
{
    watched[(size_t)arrivals * 64 * KIB % RUN_BUDGET]++;
    arrivals += number > 0;
}

static void touch_from_handlers(void *unused)
{
    struct sigaction action = {.sa_handler = touch_watched, .sa_flags = SA_RESTART};
    uint64_t sum = 0;

    (void)unused;
    watched = paged_block(RUN_BUDGET, 0);
    sigfillset(&action.sa_mask);
    expect_ok(sigaction(SIGPROF, &action, NULL));
    expect_ok(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    while (arrivals < 50)
        churn();
    expect(signal(SIGPROF, SIG_IGN) != SIG_ERR);
    for (size_t at = 0; at < RUN_BUDGET; at += 64 * KIB)
        sum += (unsigned char)watched[at];
    expect_equal(sum, arrivals);
}

TEST(a_handler_may_fault_whatever_it_interrupts)
{
    run_in_child(touch_from_handlers, NULL);
}

/* Pins that stayed behind would keep all of this in memory. */
static void jump_out_of_reads(void *unused)
{
    enum { READS = 32 };
    char *block = paged_block(READS * MIB, 0);
    uint64_t before = footprint_start();
    int never[2];

    (void)unused;
    expect_ok(pipe(never));
    expect_ok(sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = leave, .sa_flags = SA_SIGINFO}, NULL));
    for (volatile size_t i = 0; i < READS; i++) {
        if (sigsetjmp(way_out, 1))
            continue;
        expect_ok(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 5000}}, NULL));
        fail_because("the read gave %zd", read(never[0], block + i * MIB, MIB));
    }
    expect_at_most(footprint_peak(), before + 2 * RUN_BUDGET);
}

TEST(a_jump_out_of_a_call_ends_its_pins)
{
    run_in_child(jump_out_of_reads, NULL);
}

static void *read_for_ever(void *fd)
{
    return (void *)read(*(int *)fd, watched, PAGE);
}

TEST(a_blocked_call_can_be_cancelled)
{
    pthread_t thread;
    void *result = NULL;
    int never[2];

    watched = paged_block(PAGE, 0);
    expect_ok(pipe(never));
    expect_ok(pthread_create(&thread, NULL, read_for_ever, never));
    churn();
    expect_ok(pthread_cancel(thread));
    expect_ok(pthread_join(thread, &result));
    expect(result == PTHREAD_CANCELED);
    close(never[0]);
    close(never[1]);
    free(watched);
}

static atomic_int reader_id;

static void *read_stream(void *stream)
{
    reader_id = gettid();
    return (void *)fread(watched, 1, MIB, stream);
}

/* stdio releases its lock as a C++ destructor would. */
TEST(cancellation_unwinds_through_a_trapped_call)
{
    pthread_t thread;
    int never[2];

    watched = paged_block(MIB, 0);
    expect_ok(pipe(never));
    FILE *stream = fdopen(never[0], "r");
    expect_ok(pthread_create(&thread, NULL, read_stream, stream));
    await(reader_id && is_in_system_call(reader_id, SYS_read));
    expect_ok(pthread_cancel(thread));
    expect_ok(pthread_join(thread, NULL));
    expect_ok(ftrylockfile(stream));
    funlockfile(stream);
    expect_ok(fclose(stream));
    close(never[1]);
    free(watched);
}

/* Queues the signal of a fault that came just before another thread held its page. */
static void fault_late(void *unused)
{
    char *base = paged_mapping(2 * PAGE, 0);
    siginfo_t info = {.si_signo = SIGSEGV, .si_code = SEGV_ACCERR};

    (void)unused;
    info.si_addr = base;
    expect(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
    expect_ok(mprotect(base + PAGE, PAGE, PROT_NONE));
    expect_ok(syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGSEGV, &info));
}

TEST(a_fault_that_is_overtaken_by_a_hold_is_not_the_programs)
{
    run_in_child(fault_late, NULL);
}

static void churn_in_handler(int number)
{
    churn();
    arrivals += number > 0;
}

/* This runs before the preloaded library's constructor, as the constructors of other libraries do. */
static void set_early_handler(void)
{
    struct sigaction action = {.sa_handler = churn_in_handler};

    sigfillset(&action.sa_mask);
    sigaction(SIGURG, &action, NULL);
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(void) = set_early_handler;

static void raise_for_early_handler(void *unused)
{
    (void)unused;
    expect_ok(raise(SIGURG));
    expect_equal(arrivals, 1);
}

TEST(a_handler_that_a_constructor_set_may_fault)
{
    run_in_child(raise_for_early_handler, NULL);
}

static void switch_to_full_mask(void *unused)
{
    static char stack[256 * KIB];
    static ucontext_t outer;
    static ucontext_t inner;

    (void)unused;
    expect_ok(getcontext(&inner));
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, churn, 0);
    sigfillset(&inner.uc_sigmask);
    expect_ok(swapcontext(&outer, &inner));
}

TEST(a_context_may_block_every_signal)
{
    run_in_child(switch_to_full_mask, NULL);
}

static void reuse_signal_stack(void *unused)
{
    char *block = paged_block(64 * KIB, 1);

    (void)unused;
    expect(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
    expect_ok(sigaltstack(&(stack_t){.ss_sp = block, .ss_size = 64 * KIB}, NULL));
    churn();
    expect_pattern(block, 64 * KIB, 0, 1);
}

TEST(faults_leave_alone_a_signal_stack_that_is_not_for_them)
{
    run_in_child(reuse_signal_stack, NULL);
}
