/* A program that has closed its standard descriptors or Quire's, and a file that someone has leased. */
#include "support/support.h"

#include <signal.h>

enum { NUMBERS = 40 }; /* more than a cache has here */

/* A cache with a descriptor of every kind. */
struct tenant {
    quire_cache *cache;
    quire_object *file, *memory;
};

static struct tenant move_in(const char *path, const char *settings)
{
    struct quire_object_options options = window_options(MIB);
    struct tenant tenant = {.cache = make_cache(LEAST_BUDGET, settings)};

    expect_ok(quire_set(tenant.cache, "stats_file", scratch_path("stats")));
    tenant.file = open_file(tenant.cache, path, O_RDWR, 0);
    expect_ok(quire_open_anonymous(tenant.cache, 0, &options, &tenant.memory));
    object_write(tenant.memory, 0, 2 * LEAST_BUDGET, 3);
    expect_at_least(counter(tenant.cache, "swapped_pages"), 1);
    if (try_map(tenant.memory, 0))
        expect_ok(quire_unmap(tenant.memory));
    return tenant;
}

static void move_out(const struct tenant *tenant)
{
    expect_ok(quire_close(tenant->memory));
    end_both(tenant->cache, tenant->file);
}

/* Gives the number of warnings that went anywhere. */
static int64_t warn_until_over(void *is_over)
{
    int64_t delivered = 0;

    while (!*(atomic_bool *)is_over)
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            delivered += write(fd, "warning!", 8) >= 0 || errno != EBADF;
    return delivered;
}

static void find_file_locked(void *path)
{
    struct flock lock = {.l_type = F_WRLCK};

    expect_ok(fcntl(open(path, O_RDWR), F_GETLK, &lock));
    expect_equal(lock.l_type, F_WRLCK);
}

static void work_with_standard_descriptors_closed(void *settings)
{
    const char *path = scratch_file("data", MIB, 1);
    int terminal = dup(STDERR_FILENO);
    atomic_bool is_over = false;
    struct task warner;
    int taken = 0;

    expect_ok(fcntl(open(path, O_RDWR), F_SETLK, &(struct flock){.l_type = F_WRLCK}));
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        close(fd);
    task_start(&warner, warn_until_over, &is_over);
    struct tenant tenant = move_in(path, settings);

    is_over = true;
    int64_t delivered = task_finish(&warner);

    expect_ok(quire_set(tenant.cache, "stats_file", ""));
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        int flags = fcntl(fd, F_GETFL);

        taken += flags >= 0 && !(flags & O_PATH); /* a placeholder, while a thread is being started */
    }
    await(fcntl(STDIN_FILENO, F_GETFD) < 0 || taken);
    dup2(terminal, STDERR_FILENO);
    expect_equal(taken, 0);
    expect_equal(delivered, 0);
    run_in_child(find_file_locked, (void *)path);
    move_out(&tenant);
    expect_file(path, 0, MIB, 1);
}

TEST(no_descriptor_is_ever_below_three)
{
    run_in_child(work_with_standard_descriptors_closed, (void *)"direct=off");
    run_in_child(work_with_standard_descriptors_closed, (void *)"direct=auto");
}

static void lose_descriptors(void *reuses_numbers)
{
    const char *path = scratch_file("data", MIB, 1);
    const char *other = scratch_file("other", MIB, 5);
    char byte;

    close_all_from(STDERR_FILENO + 1);
    struct tenant tenant = move_in(path, NULL);

    expect_ok(quire_set(tenant.cache, "stats_file", ""));
    expect_ok(quire_discard(tenant.memory, 0, QUIRE_TO_END)); /* which leaves no transfer in flight */
    close_all_from(STDERR_FILENO + 1);
    for (int fd = STDERR_FILENO + 1; reuses_numbers && fd < NUMBERS; fd++)
        expect_equal(open(other, O_RDWR), fd);

    object_write(tenant.file, 0, PAGE, 2);
    object_write(tenant.file, 2 * PAGE, PAGE, 2);
    expect_error(quire_read(tenant.file, &byte, 1, MIB / 2), EBADF, "has closed");
    expect_equal(sync_all(tenant.file, QUIRE_SYNC_DURABLE), -EBADF);
    expect_equal(quire_truncate(tenant.file, 0), -EBADF);
    expect_ok(quire_abandon(tenant.file));
    expect_ok(quire_close(tenant.memory));
    expect_ok(quire_destroy(tenant.cache));

    for (int fd = STDERR_FILENO + 1; reuses_numbers && fd < NUMBERS; fd++)
        expect_equal(lseek(fd, 0, SEEK_CUR), 0);
    expect_equal(file_size(other), MIB);
    expect_file(other, 0, MIB, 5);
    expect_file(path, 0, MIB, 1);
}

TEST(a_cache_whose_descriptors_were_closed_fails_and_can_be_destroyed)
{
    run_in_child(lose_descriptors, NULL);
}

TEST(numbers_that_the_program_has_reused_are_left_alone)
{
    run_in_child(lose_descriptors, (void *)"yes");
}

static void reuse_a_number_for_another_object(void *unused)
{
    const char *other = scratch_file("other", PAGE, 5);

    (void)unused;
    close_all_from(STDERR_FILENO + 1);
    quire_cache *cache = make_cache(LEAST_BUDGET, "io=threads");
    quire_object *first = open_file(cache, scratch_file("data", PAGE, 1), O_RDWR, 0);

    close_all_from(STDERR_FILENO + 1);
    quire_object *second = open_file(cache, other, O_RDWR, 0);

    object_write(first, 0, PAGE, 2);
    expect_equal(sync_all(first, QUIRE_SYNC_WRITTEN), -EBADF);
    expect_ok(quire_abandon(first));
    expect_object(second, 0, PAGE, 5);
    end_both(cache, second);
}

TEST(so_are_numbers_that_quire_has_reused)
{
    run_in_child(reuse_a_number_for_another_object, NULL);
}

static int64_t yield_lease_when_asked(void *argument)
{
    int fd = *(int *)argument;

    await(fcntl(fd, F_GETLEASE) == F_UNLCK);
    return fcntl(fd, F_SETLEASE, F_UNLCK);
}

static void open_a_leased_file(void *unused)
{
    const char *path = scratch_file("data", PAGE, 1);
    int fd = open(path, O_RDONLY);
    struct task holder;

    (void)unused;
    expect(signal(SIGIO, SIG_IGN) != SIG_ERR);
    if (fcntl(fd, F_SETLEASE, F_RDLCK) != 0)
        skip_because("no lease can be had: %s", strerror(errno));
    task_start(&holder, yield_lease_when_asked, &fd);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDWR, 0);

    expect_ok(task_finish(&holder));
    expect_object(object, 0, PAGE, 1);
    end_both(cache, object);
}

TEST(an_open_waits_for_a_lease_to_be_given_up)
{
    run_in_child(open_a_leased_file, NULL);
}
