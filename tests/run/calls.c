/* System calls on memory that is not resident. */
#include <aio.h>
#include <elf.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "paged.h"
#include "run/layout.h"

#define LARGE (2 * RUN_BUDGET + 12345)

TEST(one_call_moves_more_than_the_budget)
{
    char *out = paged_block(LARGE, 1);
    char *in = paged_block(LARGE, 2);
    int fd = open(scratch_path("large"), O_RDWR | O_CREAT, 0600);

    expect_equal(write(fd, out, LARGE), LARGE);
    expect_file(scratch_path("large"), 0, LARGE, 1);
    expect_equal(pread(fd, in, LARGE, 8), LARGE - 8);
    expect_pattern(in, LARGE - 8, 8, 1);
    expect_equal(preadv(fd, (struct iovec[]){{in, 5}, {in + 5, 0}, {in + 5, LARGE - 5}}, 3, 0), LARGE);
    expect_pattern(in, LARGE, 0, 1);
    close(fd);
    free(in);
    free(out);
}

TEST(paths_and_structures_may_be_absent)
{
    const char *file = scratch_file("small", 777, 1);
    char *path = paged_string(file);
    struct stat *status = (struct stat *)(void *)paged_block(sizeof *status, 3);

    push_out(status);
    expect_ok(stat(path, status));
    expect_equal(status->st_size, 777);
    push_out(path);
    expect_ok(syscall(SYS_unlink, path));
    expect_equal(access(path, F_OK), -1);
    expect_equal(errno, ENOENT);
    free(status);
    free(path);
}

static int64_t send_large(void *fd)
{
    char *out = paged_block(LARGE, 4);
    ssize_t sent =
        sendmsg(*(int *)fd, &(struct msghdr){.msg_iov = &(struct iovec){out, LARGE}, .msg_iovlen = 1}, 0);

    free(out);
    return sent;
}

TEST(a_stream_carries_more_than_the_budget_between_threads)
{
    char *in = paged_block(LARGE, 0);
    struct task sender;
    int pair[2];

    expect_ok(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    task_start(&sender, send_large, &pair[0]);
    expect_equal(recv(pair[1], in, LARGE, MSG_WAITALL), LARGE);
    expect_equal(task_finish(&sender), LARGE);
    expect_pattern(in, LARGE, 0, 4);
    close(pair[0]);
    close(pair[1]);
    free(in);
}

TEST(a_large_read_of_a_datagram_takes_one_and_does_not_wait)
{
    char *in = paged_block(2 * MIB, 5);
    int pair[2];

    expect_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
    expect_equal(writev(pair[0], (struct iovec[]){{in, 100}, {in + 100, 100}}, 2), 200);
    expect_equal(write(pair[0], "next", 4), 4);
    expect_equal(read(pair[1], in + 200, 2 * MIB - 200), 200);
    expect_pattern(in + 200, 200, 0, 5);
    close(pair[0]);
    close(pair[1]);
    free(in);
}

#define MESSAGE (MIB + 4 * KIB) /* what libfuse reads */

static atomic_int device_reader;

static int64_t read_message(void *fd)
{
    char *in = paged_block(MESSAGE, 0);

    device_reader = gettid();
    ssize_t got = read(*(int *)fd, in, MESSAGE);
    free(in);
    return got;
}

/* The third argument of the system call in which a thread is blocked, or 0 if /proc does not tell. */
static uint64_t length_asked_by(pid_t thread)
{
    char path[64];
    uint64_t word = 0;

    (void)snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread);
    char *text = file_text(path);
    char *rest = text;
    for (int i = 0; text && i < 4; i++)
        word = strtoull(rest, &rest, 0);
    free(text);
    return word;
}

TEST(a_character_device_is_offered_the_whole_buffer)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    struct task reader;

    if (terminal < 0 || unlockpt(terminal) != 0 || !length_asked_by(gettid()))
        skip_because("there is no pseudo-terminal, or /proc does not show system calls");
    int other_end = open(ptsname(terminal), O_RDWR | O_NOCTTY);
    task_start(&reader, read_message, &terminal);
    await(device_reader && is_in_system_call(device_reader, SYS_read));
    uint64_t asked = length_asked_by(device_reader);
    expect_equal(write(other_end, "x", 1), 1);
    expect_equal(task_finish(&reader), 1);
    expect_equal(asked, MESSAGE);
    close(other_end);
    close(terminal);
}

TEST(a_large_read_of_dev_zero_stays_within_the_budget)
{
    char *in = paged_block(6 * RUN_BUDGET, 1);
    int fd = open("/dev/zero", O_RDONLY);
    uint64_t before = footprint_start();

    expect_equal(read(fd, in, 6 * RUN_BUDGET), 6 * RUN_BUDGET);
    expect_at_most(footprint_peak(), before + 2 * RUN_BUDGET);
    close(fd);
    free(in);
}

static int waiting_pipe[2];
static atomic_int readers_ready;

static int64_t read_into_own_block(void *unused)
{
    char *in = paged_block(MIB, 0);

    (void)unused;
    readers_ready++;
    ssize_t got = read(waiting_pipe[0], in, MIB);
    free(in);
    return got;
}

TEST(blocked_reads_may_pin_more_than_the_budget)
{
    struct task readers[12];

    expect_ok(pipe(waiting_pipe));
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        task_start(&readers[i], read_into_own_block, NULL);
    await(readers_ready == COUNT_OF(readers));
    churn();
    close(waiting_pipe[1]);
    for (size_t i = 0; i < COUNT_OF(readers); i++)
        expect_equal(task_finish(&readers[i]), 0);
    close(waiting_pipe[0]);
}

static int64_t pass_barrier(void *barrier)
{
    return pthread_barrier_wait(barrier) > 0;
}

TEST(a_futex_may_leave_memory_under_its_waiter)
{
    pthread_barrier_t *barrier = (pthread_barrier_t *)(void *)paged_block(sizeof *barrier, 0);
    struct task waiter;

    expect_ok(pthread_barrier_init(barrier, NULL, 2));
    task_start(&waiter, pass_barrier, barrier);
    push_out(barrier);
    expect_ok(pass_barrier(barrier));
    expect_ok(task_finish(&waiter));
    free(barrier);
}

TEST(an_asynchronous_read_keeps_its_buffer)
{
    char *in = paged_block(64 * KIB, 0);
    int fd = open(scratch_file("aio", 64 * KIB, 7), O_RDONLY);
    struct iocb block = {.aio_fildes = (uint32_t)fd, .aio_buf = (uintptr_t)in, .aio_nbytes = 64 * KIB};
    aio_context_t context = 0;
    struct io_event event;

    if (syscall(SYS_io_setup, 1, &context))
        skip_because("the kernel refuses AIO: %s", strerror(errno));
    push_out(in);
    expect_equal(syscall(SYS_io_submit, context, 1L, (struct iocb *[]){&block}), 1);
    expect_equal(syscall(SYS_io_getevents, context, 1L, 1L, &event, NULL), 1);
    expect_equal(event.res, 64 * KIB);
    expect_pattern(in, 64 * KIB, 0, 7);
    expect_ok(syscall(SYS_io_destroy, context));
    close(fd);
    free(in);
}

static atomic_int notices;

static void count_notice(union sigval value)
{
    notices += value.sival_int;
}

static void await_request(struct aiocb *request, ssize_t result)
{
    await(aio_error(request) != EINPROGRESS);
    expect_ok(aio_error(request));
    expect_equal(aio_return(request), result);
}

TEST(posix_aio_takes_paged_requests_and_buffers)
{
    struct aiocb *request = (struct aiocb *)(void *)paged_block(sizeof *request, 0);
    char *block = paged_block(2 * MIB, 8);
    int fd = open(scratch_path("posix"), O_RDWR | O_CREAT, 0600);

    *request = (struct aiocb){.aio_fildes = fd, .aio_buf = block, .aio_nbytes = 2 * MIB};
    request->aio_sigevent.sigev_notify = SIGEV_THREAD;
    request->aio_sigevent.sigev_notify_function = count_notice;
    request->aio_sigevent.sigev_value.sival_int = 1;
    push_out(block);
    expect_ok(aio_write(request));
    await_request(request, 2 * MIB);
    expect_ok(aio_fsync(O_DSYNC, request));
    await_request(request, 0);
    request->aio_offset = MIB;
    request->aio_lio_opcode = LIO_READ;
    expect_ok(lio_listio(LIO_WAIT, (struct aiocb *[]){NULL, request}, 2, NULL));
    await_request(request, MIB);
    expect_pattern(block, MIB, MIB, 8);
    await(notices == 3);
    close(fd);
    free(block);
    free(request);
}

TEST(a_stale_address_in_an_unused_register_does_no_harm)
{
    uint32_t *word = (uint32_t *)(void *)paged_block(sizeof *word, 0);
    int fd = open("/dev/null", O_RDONLY);

    expect_ok(syscall(SYS_futex, word, FUTEX_WAKE, 1, FILES_BASE, FILES_BASE, 0));
    expect_ok(ioctl(fd, FIOCLEX, FILES_BASE));
    expect_equal(fstat(fd, (struct stat *)FILES_BASE), -1);
    expect_equal(errno, EFAULT);
    close(fd);
    free(word);
}

/* A page that was never touched is certain to be absent. */
static void *untouched(void)
{
    free(paged_block(1, 0));
    return mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

TEST(a_private_wake_up_needs_no_memory)
{
    char *word = (char *)untouched() + MIB / 2;

    expect(!is_accessible(word));
    expect_ok(syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0));
    expect_ok(syscall(SYS_futex, word, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, FUTEX_BITSET_MATCH_ANY));
    expect_ok(syscall(SYS_futex, word, FUTEX_REQUEUE_PRIVATE, 1, 1L, word + 4, 0));
    expect(!is_accessible(word));
    expect_ok(munmap(word - MIB / 2, MIB));
}

/* Each instruction but the last is zeros, which loads a constant. */
static struct sock_fprog *absent_filter(struct sock_fprog *program)
{
    struct sock_filter *end = (struct sock_filter *)untouched() + MIB / 2 / sizeof *end;

    *end = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    *program = (struct sock_fprog){2, end - 1};
    return program;
}

static void pass_nested_buffers(void *unused)
{
    struct ifconf list = {.ifc_len = 4096, .ifc_buf = untouched()};
    struct sock_fprog program;
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

    (void)unused;
    expect_ok(ioctl(fd, SIOCGIFCONF, &list));
    expect_ok(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, absent_filter(&program), sizeof program));
    expect_ok(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, absent_filter(&program)));
    expect_ok(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, absent_filter(&program)));
    expect(setgroups(1, untouched()) == 0 || errno == EPERM);
}

TEST(a_structure_may_point_to_an_absent_buffer)
{
    run_in_child(pass_nested_buffers, NULL);
}

static void stop_for_tracer(void *unused)
{
    (void)unused;
    if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        (void)raise(SIGSTOP);
    _exit(0);
}

TEST(a_tracer_reads_registers_into_absent_memory)
{
    pid_t child = child_start(stop_for_tracer, NULL);
    int status = 0;

    expect_equal(waitpid(child, &status, 0), child);
    if (!WIFSTOPPED(status))
        skip_because("ptrace is refused");
    long flat = ptrace(PTRACE_GETREGS, child, NULL, untouched());
    long nested = ptrace(PTRACE_GETREGSET, child, (uintptr_t)NT_PRSTATUS, &(struct iovec){untouched(), PAGE});
    expect_ok(kill(child, SIGKILL));
    expect_equal(waitpid(child, &status, 0), child);
    expect_ok(flat);
    expect_ok(nested);
}

static void close_everything(void *block)
{
    churn();
    closefrom(3);
    expect_ok(syscall(SYS_close_range, 3, ~0U, 0));
    for (int fd = 3; fd < 1024; fd++) {
        dup2(STDERR_FILENO, fd);
        close(fd);
    }
    expect_pattern(block, LARGE, 0, 6);
}

TEST(closing_every_descriptor_loses_nothing)
{
    char *block = paged_block(LARGE, 6);

    run_in_child(close_everything, block);
    free(block);
}
