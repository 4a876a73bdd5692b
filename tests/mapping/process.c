/* Mappings in a process that forks, has no privileges, or may not use userfaultfd. */
#include "mapping/mapped.h"
#include "object/directory.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static void load_from_parents_mapping(void *argument)
{
    const struct mapped *mapped = argument;
    void *address;

    forbid_core_files();
    expect_equal(quire_map(mapped->object, 0, &address), -ECHILD);
    expect_equal(quire_unmap(mapped->object), -ECHILD);
    can_load(mapped->bytes + 40 * PAGE);
}

static void use_a_mapping(void *unused)
{
    (void)unused;
    struct mapped mapped = map_anonymous(LEAST_BUDGET, 2 * LEAST_BUDGET);

    fill_mapped(mapped, 0, 2 * LEAST_BUDGET, NEWER);
    expect_mapped(mapped, 0, 2 * LEAST_BUDGET, NEWER);
    end_mapped(&mapped);
}

TEST(a_child_gets_no_wrong_bytes_and_the_parent_is_unaffected)
{
    require_true_faults();
    struct mapped mapped = map_file(LEAST_BUDGET, 64 * PAGE, QUIRE_TO_END);

    expect_mapped(mapped, 0, PAGE, OLD);
    fill_mapped(mapped, 10 * PAGE, PAGE, NEW);
    expect_death_by(SIGSEGV, load_from_parents_mapping, &mapped);
    run_in_child(use_a_mapping, NULL);

    expect_equal(counter(mapped.cache, "dirty_pages"), 1);
    fill_mapped(mapped, 0, PAGE, NEW);
    expect_mapped(mapped, 11 * PAGE, 53 * PAGE, OLD);
    end_mapped(&mapped);
    expect_file(mapped.path, 0, PAGE, NEW);
    expect_file(mapped.path, 10 * PAGE, PAGE, NEW);
}

static void ask_for_address_then_load(void *address)
{
    forbid_core_files();
    expect(mmap(address, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != address);
    can_load(address);
}

static void pass_address_to_a_grandchild(void *address)
{
    expect_death_by(SIGSEGV, ask_for_address_then_load, address);
}

TEST(a_child_is_not_given_the_addresses_of_a_mapping_or_a_pin)
{
    require_true_faults();
    struct mapped mapped = map_file(LEAST_BUDGET, 64 * PAGE, QUIRE_TO_END);
    quire_object *plain = open_file(mapped.cache, scratch_file("plain", PAGE, OLD), O_RDONLY, 0);
    struct quire_span span = pin_whole(plain, 0, PAGE, 0);

    expect_death_by(SIGSEGV, ask_for_address_then_load, mapped.bytes + 8 * PAGE);
    expect_death_by(SIGSEGV, ask_for_address_then_load, span.data);
    run_in_child(pass_address_to_a_grandchild, mapped.bytes);
    quire_unpin(&span);
    expect_ok(quire_close(plain));
    end_mapped(&mapped);
}

static void store_after_unmap(void *unused)
{
    (void)unused;
    struct mapped mapped = map_file(LEAST_BUDGET, PAGE, QUIRE_TO_END);

    forbid_core_files();
    expect(signal(SIGSEGV, SIG_DFL) != SIG_ERR);
    expect_mapped(mapped, 0, PAGE, OLD);
    expect_ok(quire_unmap(mapped.object));
    touch_copy(mapped.bytes, "x", 1);
}

TEST(an_access_after_unmap_gets_the_right_bytes_or_a_signal)
{
    require_true_faults();
    struct mapped mapped = map_file(LEAST_BUDGET, 2 * LEAST_BUDGET, QUIRE_TO_END);

    fill_mapped(mapped, 0, PAGE, NEW);
    expect_ok(quire_unmap(mapped.object));
    expect_mapped(mapped, PAGE, 2 * LEAST_BUDGET - PAGE, OLD);
    expect_mapped(mapped, 0, PAGE, NEW);
    end_both(mapped.cache, mapped.object);
    expect_death_by(SIGSEGV, store_after_unmap, NULL);
}

static void store_to_a_read_only_mapping(void *unused)
{
    (void)unused;
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_path("data"), O_RDWR, QUIRE_TO_END);
    uint8_t *bytes = try_map(object, 0);

    forbid_core_files();
    object_write(object, PAGE, 10, NEW);
    expect_pattern(bytes + PAGE, 10, PAGE, NEW);
    expect_pattern(bytes, PAGE, 0, OLD);
    touch_copy(bytes, "x", 1);
}

TEST(a_store_to_a_read_only_mapping_is_sigsegv)
{
    require_true_faults();
    const char *path = scratch_file("data", 4 * PAGE, OLD);

    require_mappings();
    expect_death_by(SIGSEGV, store_to_a_read_only_mapping, NULL);
    expect_file(path, 0, PAGE, OLD);
}

TEST(a_system_call_that_stores_to_a_read_only_mapping_gets_efault)
{
    require_mappings();
    struct mapped mapped = map_computed(make_cache(LEAST_BUDGET, NULL), MIB);
    int zeros = open("/dev/zero", O_RDONLY);

    expect_mapped(mapped, 0, PAGE, OLD);
    for (uint64_t at = 0; at < MIB; at += MIB / 2) {
        expect_equal(read(zeros, mapped.bytes + at, 100), -1);
        expect_equal(errno, EFAULT);
    }
    expect_mapped(mapped, 0, MIB, OLD);
    close(zeros);
    end_mapped(&mapped);
}

TEST(memory_between_two_mappings_is_not_taken_for_one)
{
    struct mapped one = map_anonymous(LEAST_BUDGET, MIB);
    struct mapped other = map_anonymous(LEAST_BUDGET, MIB);
    uint8_t *low = one.bytes < other.bytes ? one.bytes : other.bytes;
    uint8_t *high = one.bytes < other.bytes ? other.bytes : one.bytes;

    expect(may_fault(low + MIB - 1, 1) && may_fault(high - 1, 2));
    expect(!may_fault(high - PAGE, PAGE));
    end_mapped(&one);
    end_mapped(&other);
    expect(!may_fault(low, (size_t)(high - low) + MIB));
}

static void load_past_the_end(void *unused)
{
    (void)unused;
    struct mapped mapped = map_file(LEAST_BUDGET, PAGE, 4 * PAGE);

    forbid_core_files();
    expect(signal(SIGBUS, SIG_DFL) != SIG_ERR);
    can_load(mapped.bytes + 2 * PAGE);
}

TEST(sigbus_ends_a_process_that_has_no_handler)
{
    require_true_faults();
    require_mappings();
    expect_death_by(SIGBUS, load_past_the_end, NULL);
}

static uint8_t *map_without_swap(void)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "swap_limit=0");

    forbid_core_files();
    return try_map(open_anonymous_window(cache, 4 * LEAST_BUDGET), QUIRE_WRITE);
}

static void overfill(void *ignores)
{
    expect(signal(SIGBUS, *(bool *)ignores ? SIG_IGN : SIG_DFL) != SIG_ERR);
    pattern_fill(map_without_swap(), 4 * LEAST_BUDGET, 0, NEW);
}

static void enter_pid_namespace(void)
{
    if (unshare(CLONE_NEWPID) != 0 && unshare(CLONE_NEWPID | CLONE_NEWUSER) != 0)
        skip_because("no PID namespace can be made: %s", strerror(errno));
}

static void overfill_as_init(void *ignores)
{
    enter_pid_namespace();
    int status = child_wait(child_start(overfill, ignores));
    expect_equal(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), 128 + SIGBUS);
}

TEST(sigbus_ends_the_first_process_of_a_pid_namespace)
{
    require_plain_process();
    require_mappings();
    run_in_child(overfill_as_init, &(bool){false});
    run_in_child(overfill_as_init, &(bool){true});
}

static void fault_after_sent_signals(void *unused)
{
    uint8_t *bytes = map_without_swap();

    (void)unused;
    expect_ok(raise(SIGSEGV) | raise(SIGBUS));
    pattern_fill(bytes, PAGE, 0, NEW);
}

static void send_signals_as_init(void *unused)
{
    enter_pid_namespace();
    run_in_child(fault_after_sent_signals, unused);
}

TEST(that_process_ignores_a_sent_signal_and_goes_on_faulting)
{
    require_plain_process();
    require_mappings();
    run_in_child(send_signals_as_init, NULL);
}

static void map_without_privileges(void *unused)
{
    const uint64_t size = 2 * LEAST_BUDGET;
    struct quire_span span;
    int ends[2];

    drop_privileges();
    use_a_mapping(unused);

    /* The library's own I/O must not depend on faults in the kernel. */
    struct mapped mapped = map_file(LEAST_BUDGET, size, QUIRE_TO_END);
    expect_equal(quire_read(mapped.object, mapped.bytes + size / 2, size / 2, 0), size / 2);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_DURABLE));
    expect_pattern(mapped.bytes + size / 2, size / 2, 0, OLD);

    /* A pin makes mapped memory fit for a system call, even if a sync cleans the page meanwhile. */
    expect_ok(pipe(ends));
    expect_ok(quire_pin(mapped.object, 0, 100, 0, &span));
    expect_equal(write(ends[1], mapped.bytes, 100), 100);
    quire_unpin(&span);
    expect_ok(quire_pin(mapped.object, 3 * PAGE - 50, 100, QUIRE_WRITE, &span));
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_equal(read(ends[0], span.data, 100), 100);
    quire_unpin(&span);
    expect_ok(sync_all(mapped.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_refresh(mapped.object, 0, QUIRE_TO_END));
    expect_pattern(mapped.bytes + 3 * PAGE - 50, 100, 0, OLD);
    end_mapped(&mapped);
}

TEST(an_unprivileged_user_can_map)
{
    run_in_child(map_without_privileges, NULL);
}

static void work_without_userfaultfd(void *unused)
{
    (void)unused;
    unsetenv("QUIRE_SETTINGS");
    drop_privileges(); /* as in a container, /dev/userfaultfd is out of reach too */
    deny_system_call(SYS_userfaultfd, EPERM);

    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *path = scratch_file("data", 2 * LEAST_BUDGET, OLD);
    quire_object *object = open_file(cache, path, O_RDWR, QUIRE_TO_END);
    struct quire_span span;
    void *address;

    expect_error(quire_map(object, 0, &address), ENOTSUP, "userfaultfd");
    expect_text(quire_last_error(), "seccomp");
    expect_text(quire_last_error(), "faults=signal");
    for (uint64_t offset = 0; offset < 2 * LEAST_BUDGET; offset += MIB) {
        expect_ok(quire_pin(object, offset, MIB, QUIRE_WRITE, &span));
        expect_pattern(span.data, MIB, offset, OLD);
        pattern_fill(span.data, MIB, offset, NEW);
        quire_unpin(&span);
    }
    end_both(cache, object);
    expect_file(path, 0, 2 * LEAST_BUDGET, NEW);
}

TEST(where_userfaultfd_is_denied_only_mapping_fails)
{
    run_in_child(work_without_userfaultfd, NULL);
}
