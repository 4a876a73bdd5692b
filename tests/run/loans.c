/* Blocks that are lent to the kernel, or run on, lie outside the budget until they are freed. */
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "paged.h"

/* Enough blocks that the middle one has no neighbour of another test's. */
#define LENT (2 * MIB)
#define SMALLEST (2 * KIB)

struct loan {
    void (*lend)(char *block, size_t size);
    size_t size;
    const char *middle;
};

static void lend_as_stack(char *block, size_t size)
{
    ucontext_t context;

    expect_ok(getcontext(&context));
    context.uc_stack = (stack_t){.ss_sp = block, .ss_size = size};
    makecontext(&context, churn, 0);
}

static void lend_as_signal_stack(char *block, size_t size)
{
    expect_ok(sigaltstack(&(stack_t){.ss_sp = block, .ss_size = size}, NULL));
    expect_ok(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

static int64_t lend_and_free(void *argument)
{
    struct loan *loan = argument;
    char *blocks[LENT / SMALLEST] = {0};
    size_t count = LENT / loan->size;

    for (size_t i = 0; i < count; i++) {
        blocks[i] = paged_block(loan->size, 1);
        loan->lend(blocks[i], loan->size);
    }
    loan->middle = blocks[count / 2];
    expect(stays_in(loan->middle));
    for (size_t i = 0; i < count; i++)
        free(blocks[i]);
    return 0;
}

static void expect_given_back(void (*lend)(char *block, size_t size), size_t size)
{
    struct loan loan = {lend, size, NULL};

    lend_and_free(&loan);
    await(!stays_in(loan.middle));
}

TEST(a_freed_stack_returns_to_the_budget)
{
    expect_given_back(lend_as_stack, 32 * KIB);
    expect_given_back(lend_as_stack, 256 * KIB);
    expect_given_back(lend_as_signal_stack, 64 * KIB);
}

static aio_context_t aio;
static int aio_file;

static void lend_to_aio(char *block, size_t size)
{
    struct iocb request = {.aio_fildes = (uint32_t)aio_file, .aio_buf = (uintptr_t)block, .aio_nbytes = size};
    struct io_event event;

    expect_equal(syscall(SYS_io_submit, aio, 1L, (struct iocb *[]){&request}), 1);
    expect_equal(syscall(SYS_io_getevents, aio, 1L, 1L, &event, NULL), 1);
}

TEST(so_does_a_freed_aio_buffer)
{
    if (syscall(SYS_io_setup, 1, &aio))
        skip_because("the kernel refuses AIO: %s", strerror(errno));
    aio_file = open(scratch_file("aio", PAGE, 7), O_RDONLY);
    expect_given_back(lend_to_aio, 4 * KIB);
    expect_given_back(lend_to_aio, MIB);
    expect_ok(syscall(SYS_io_destroy, aio));
    close(aio_file);
}

/* jemalloc purges an arena when its last thread ends. */
static void free_small_loans(void *unused)
{
    struct loan loan = {lend_as_stack, SMALLEST, NULL};
    struct task task;

    (void)unused;
    free(paged_block(1, 0));
    task_start(&task, lend_and_free, &loan);
    expect_ok(task_finish(&task));
    await(!stays_in(loan.middle));
}

TEST(blocks_that_share_pages_return_when_all_are_freed)
{
    run_in_child(free_small_loans, NULL);
}

static char *own_stack;

static void free_own_stack(void)
{
    const char *frame = __builtin_frame_address(0);

    free(own_stack);
    expect(stays_in(frame));
}

static void run_on_freed_stack(void *unused)
{
    static ucontext_t outer;
    static ucontext_t inner;

    (void)unused;
    own_stack = paged_block(32 * KIB, 0); /* small enough to stay in the thread's cache */
    expect_ok(getcontext(&inner));
    inner.uc_stack = (stack_t){.ss_sp = own_stack, .ss_size = 32 * KIB};
    inner.uc_link = &outer;
    makecontext(&inner, free_own_stack, 0);
    expect_ok(swapcontext(&outer, &inner));
}

TEST(a_coroutine_may_free_its_own_stack_before_it_ends)
{
    run_in_child(run_on_freed_stack, NULL);
}

TEST(a_pipe_keeps_the_bytes_of_a_freed_block_that_was_spliced)
{
    char *block = paged_block(MIB, 2);
    const char *volatile middle = block + MIB / 2;
    char got[4 * KIB];
    int ends[2];

    expect_ok(pipe(ends));
    expect_equal(vmsplice(ends[1], &(struct iovec){block + MIB / 2, sizeof got}, 1, 0), sizeof got);
    free(block);
    await(!stays_in(middle));
    free(paged_block(MIB, 3));
    expect_equal(read(ends[0], got, sizeof got), sizeof got);
    expect_pattern(got, sizeof got, MIB / 2, 2);
    close(ends[0]);
    close(ends[1]);
}
