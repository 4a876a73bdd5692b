/* A fork handler that is older than the library's runs first in the child, and may be given any free address.
 */
#include "mapping/mapped.h"
#include "support/inside.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#define BUDGET (64 * MIB) /* enough for huge pages and their spares */
#define SIZE (2 * BUDGET)
#define STEP (2 * MIB)
#define WANTED_MOST 128

static struct {
    char *wanted[WANTED_MOST];
    char *given[WANTED_MOST];
    size_t count;
    const struct mapped *touched;
} older;

/* Without MAP_FIXED, so it gets only what any allocation could. */
static void take_addresses(void)
{
    for (size_t i = 0; i < older.count; i++) {
        older.given[i] =
            mmap(older.wanted[i], PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        expect(older.given[i] != MAP_FAILED);
        *older.given[i] = 1;
    }
}

/* Stands for a signal that arrives during the system call, when the library's handlers have their locks. */
static void raise_one(void)
{
    if (older.touched)
        expect_ok(raise(SIGUSR1));
}

__attribute__((constructor)) static void register_first(void)
{
    if (pthread_atfork(raise_one, NULL, take_addresses))
        abort();
}

static void want(void *address)
{
    expect(older.count < WANTED_MOST);
    older.wanted[older.count++] = address;
}

static struct mapped start(const char *settings)
{
    require_plain_process();
    require_mappings();
    older.count = 0;

    struct mapped mapped = {.cache = make_cache(BUDGET, settings)};
    mapped.object = open_anonymous_window(mapped.cache, SIZE);
    mapped.bytes = try_map(mapped.object, QUIRE_WRITE);
    fill_mapped(mapped, 0, SIZE, OLD);
    want(arena_address(mapped.object));
    for (uint64_t offset = 0; offset <= SIZE; offset += STEP)
        want(mapped.bytes + offset);
    for (uint32_t slot = 0; spare_address(mapped.object, slot); slot++)
        want(spare_address(mapped.object, slot));
    return mapped;
}

static void expect_kept(void *unused)
{
    (void)unused;
    forbid_core_files();
    for (size_t i = 0; i < older.count; i++)
        expect_equal(*older.given[i], 1);
}

static void load_beside_what_was_given(void *argument)
{
    uint8_t *address = ((struct mapped *)argument)->bytes + SIZE - PAGE;

    forbid_core_files();
    expect(mmap(address, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != address);
    can_load(address);
}

TEST(a_child_keeps_what_an_older_handler_has_mapped)
{
    struct mapped mapped = start(NULL);

    run_in_child(expect_kept, NULL);
    expect_death_by(SIGSEGV, load_beside_what_was_given, &mapped);
    older.count = 0;
    end_mapped(&mapped);
}

static void use_the_copy(void *argument)
{
    const struct mapped *mapped = argument;

    expect_object(mapped->object, 0, SIZE, OLD);
    check_cache(mapped->cache);
    expect_kept(NULL);
}

TEST(so_does_one_with_a_copy_of_the_cache)
{
    struct mapped mapped = start("fork=copy,faults=signal");

    run_in_child(use_the_copy, &mapped);
    older.count = 0;
    end_mapped(&mapped);
}

static void touch_in_order(int number)
{
    (void)number;
    expect_mapped(*older.touched, 0, MIB, OLD);
    older.touched = NULL;
}

TEST(a_signal_that_interrupts_a_fork_may_touch_a_mapping)
{
    require_plain_process();
    struct mapped mapped = map_file(LEAST_BUDGET, MIB, QUIRE_TO_END);

    older.count = 0;
    older.touched = &mapped;
    expect_ok(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = touch_in_order}, NULL));
    run_in_child(expect_kept, NULL);
    expect(!older.touched);
    expect(signal(SIGUSR1, SIG_DFL) != SIG_ERR);
    end_mapped(&mapped);
}
