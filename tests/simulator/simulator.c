/* Shows that the simulator replays, and that it finds each kind of fault that it is there to find. */
#include "os/file.h"
#include "os/memory.h"
#include "os/ring.h"
#include "os/wait.h"
#include "simulator/descriptor.h"
#include "simulator/device.h"
#include "simulator/failure.h"
#include "simulator/seed.h"
#include "support/support.h"

#include <limits.h>
#include <sys/wait.h>

enum { SEEDS = 24, TRIES = 200, POINTS_MOST = 100000 };

static void run_seeds(void *(*body)(void *))
{
    for (uint64_t seed = 0; seed < TRIES; seed++)
        sim_run(&(struct sim_run){.seed = seed, .points_most = POINTS_MOST}, body, NULL);
}

static void replay_backwards(void *argument)
{
    const uint64_t *hashes = argument;

    for (uint64_t seed = SEEDS; seed-- > 0;)
        expect_equal(seed_run(seed, false).run.hash, hashes[seed]);
}

static const char *hash_of_program(const char *options)
{
    static char line[512];
    char command[PATH_MAX + 64];

    snprintf(command, sizeof command, "\"$(dirname \"$(readlink /proc/%d/exe)\")/simulate\" %s", getpid(),
             options);
    FILE *output = popen(command, "re"); /* NOLINT(cert-env33-c) */
    expect(output && fgets(line, sizeof line, output));
    expect_ok(pclose(output));
    expect_text(line, "; trace ");
    return strstr(line, "; trace ");
}

TEST(a_seed_replays_whatever_ran_before_it)
{
    uint64_t hashes[SEEDS];

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        hashes[seed] = seed_run(seed, false).run.hash;
        expect(seed == 0 || hashes[seed] != hashes[seed - 1]);
    }
    run_in_child(replay_backwards, hashes);
}

TEST(a_seed_replays_in_another_process)
{
    char first[64];

    snprintf(first, sizeof first, "%s", hash_of_program("--seeds 24"));
    expect_text(hash_of_program("--seeds 24 --jobs 3"), first);
}

struct doomed {
    void *(*body)(void *);
    const char *log;
};

static void run_doomed(void *argument)
{
    const struct doomed *doomed = argument;

    expect(freopen(doomed->log, "we", stderr));
    setbuf(stderr, NULL);
    failure_catch(false);
    run_seeds(doomed->body);
}

static void expect_failure(void *(*body)(void *), const char *verdict, const char *detail)
{
    struct doomed doomed = {body, scratch_path("log")};

    expect_equal(child_wait(child_start(run_doomed, &doomed)), W_EXITCODE(EXIT_FAILURE, 0));
    char *text = file_text(doomed.log);
    expect_text(text, verdict);
    expect_text(text, detail);
    free(text);
}

static void beside(void *(*other)(void *), void *(*own)(void *), void *argument)
{
    pthread_t thread;

    expect_ok(os_thread_start(&thread, "other", other, argument));
    own(argument);
    os_thread_join(thread);
}

static void *lock_both(struct os_mutex *first, struct os_mutex *second)
{
    os_mutex_lock(first);
    os_local.locks++;
    os_mutex_lock(second);
    os_mutex_unlock(second);
    os_local.locks--;
    os_mutex_unlock(first);
    return NULL;
}

static void *lock_upwards(void *mutexes)
{
    return lock_both(mutexes, (struct os_mutex *)mutexes + 1);
}

static void *lock_downwards(void *mutexes)
{
    return lock_both((struct os_mutex *)mutexes + 1, mutexes);
}

static void *lock_in_two_orders(void *unused)
{
    beside(lock_upwards, lock_downwards, (struct os_mutex[2]){0});
    return unused;
}

TEST(a_deadlock_names_the_holders)
{
    expect_failure(lock_in_two_orders, "deadlock", "which thread 2 holds");
}

static void *lock_the_second(void *mutexes)
{
    return lock_both(&(struct os_mutex){0}, (struct os_mutex *)mutexes + 1);
}

static void *lock_in_one_order(void *unused)
{
    beside(lock_upwards, lock_the_second, (struct os_mutex[2]){0});
    return unused;
}

TEST(a_contended_mutex_may_be_taken_under_a_lock)
{
    run_seeds(lock_in_one_order);
}

struct signal {
    _Atomic uint32_t is_set, is_awaited;
    uint64_t deadline;
};

/* These two look at each other's flag in the wrong order, through plain uses of atomic variables. */
static void *set_carelessly(void *argument)
{
    struct signal *signal = argument;
    bool is_awaited = signal->is_awaited;

    signal->is_set = true;
    if (is_awaited)
        os_wake(&signal->is_set, true);
    return NULL;
}

static void *await_signal(void *argument)
{
    struct signal *signal = argument;

    signal->is_awaited = true;
    while (!signal->is_set)
        os_wait(&signal->is_set, false, signal->deadline, "the signal");
    return NULL;
}

static void *lose_a_wake(void *unused)
{
    beside(set_carelessly, await_signal, &(struct signal){.deadline = NEVER});
    return unused;
}

static void *lose_a_wake_with_a_timeout(void *unused)
{
    beside(set_carelessly, await_signal, &(struct signal){.deadline = os_now() + 5 * SECOND});
    return unused;
}

TEST(a_lost_wake_is_found_even_behind_a_timeout)
{
    expect_failure(lose_a_wake, "deadlock", "thread 1 (main) waits for the signal");
    expect_failure(lose_a_wake_with_a_timeout, "distant timeout", "thread 1 (main) waits for the signal");
}

static void *poll_for_ever(void *unused)
{
    while (os_now())
        os_sleep(MILLISECOND);
    return unused;
}

TEST(a_livelock_fails)
{
    expect_failure(poll_for_ever, "livelock", "thread 1 (main)");
}

static void *allocate_under_a_lock(void *unused)
{
    os_local.locks++;
    os_free(os_allocate(1));
    os_local.locks--;
    return unused;
}

static void *wake_under_a_lock(void *unused)
{
    _Atomic uint32_t word = 0;

    os_local.locks++;
    os_wake(&word, false);
    os_local.locks--;
    return unused;
}

TEST(a_system_call_under_a_lock_fails)
{
    expect_failure(allocate_under_a_lock, "os_allocate was called under a lock", "locks held: 1");
    expect_failure(wake_under_a_lock, "os_wake was called under a lock", "locks held: 1");
}

static void *write_after_free(void *unused)
{
    char *memory = os_allocate(8);

    os_free(memory);
    memory[3] = 0;
    return unused;
}

static void *leak(void *unused)
{
    (void)unused;
    return os_allocate(8);
}

TEST(misused_memory_fails)
{
    expect_failure(write_after_free, "8 bytes", "written after they were freed");
    expect_failure(leak, "8 bytes", "never freed");
}

static unsigned torn, overtaken, lost;

static void *fill_page(void *page)
{
    return memset(page, 1, DISK_BLOCK);
}

static void *copy_page(void *page)
{
    char copy[DISK_BLOCK];

    memcpy(copy, page, sizeof copy);
    torn += copy[0] != copy[sizeof copy - 1];
    return NULL;
}

static void *copy_beside_a_fill(void *unused)
{
    beside(fill_page, copy_page, (char[DISK_BLOCK]){0});
    return unused;
}

TEST(a_copy_can_be_torn)
{
    torn = 0;
    run_seeds(copy_beside_a_fill);
    expect(torn > 0 && torn < TRIES);
}

static void *reap_two(void *ring)
{
    uint64_t tag = 0;
    ssize_t result = 0;

    expect_ok(os_ring_submit(ring, 2));
    for (int i = 0; i < 2; i++)
        expect(os_ring_reap(ring, &tag, &result) && result == DISK_BLOCK);
    overtaken += tag == 0;
    return NULL;
}

static void *nothing(void *unused)
{
    return unused;
}

static size_t ones_after_cut(const struct disk_file *file)
{
    char left[2 * DISK_BLOCK];
    size_t ones = 0;

    disk_read_after_cut(file, left, sizeof left, 0);
    for (size_t i = 0; i < sizeof left; i++)
        ones += left[i] == 1;
    return ones;
}

static void *write_and_flush(void *unused)
{
    char block[DISK_BLOCK];
    struct iovec iov = {fill_page(block), sizeof block};
    struct disk_file *file = disk_create("file");
    struct os_ring *ring = NULL;
    int fd = descriptor_open(file, O_RDWR);

    device_start();
    expect_ok(os_ring_open(&ring));
    for (uint64_t i = 0; i < 2; i++)
        expect_ok(os_ring_queue(ring, fd, true, &iov, 1, i * DISK_BLOCK, i));
    beside(reap_two, nothing, ring);
    torn += ones_after_cut(file) % DISK_BLOCK != 0;
    lost += !disk_read_after_cut(file, block, 1, 0);
    expect_ok(os_flush(fd));
    expect_equal(ones_after_cut(file), 2 * DISK_BLOCK);
    expect(disk_read_after_cut(file, block, 1, 2 * DISK_BLOCK - 1));
    os_ring_close(ring);
    os_close(fd);
    device_stop();
    return unused;
}

TEST(the_disk_reorders_and_tears_until_a_flush)
{
    torn = overtaken = lost = 0;
    run_seeds(write_and_flush);
    expect(torn > 0 && overtaken > 0 && overtaken < TRIES);
    expect_equal(lost, TRIES);
}

static void *flush_in_vain(void *unused)
{
    char block[DISK_BLOCK];
    struct disk_file *file = disk_create("file");

    disk_write(file, fill_page(block), sizeof block, 0);
    disk_flush_end(file, disk_flush_begin(file), false);
    uint64_t ticket = disk_flush_begin(file);
    disk_write(file, block, sizeof block, DISK_BLOCK);
    disk_flush_end(file, ticket, true);
    lost += ones_after_cut(file) < DISK_BLOCK;
    disk_erase();
    return unused;
}

TEST(a_flush_misses_later_writes_and_those_of_a_failed_one)
{
    lost = 0;
    run_seeds(flush_in_vain);
    expect_at_least(lost, 1);
}
