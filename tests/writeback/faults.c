/*
 * Fails the Nth system call or allocation of a script, for every N. A step that fails must explain itself and
 * leave the invariants whole; it is then tried again, and the script must end with every byte in place and
 * nothing leaked. Heap leaks are LeakSanitizer's to find.
 *
 * --verbose=1 prints each N, and --from=N starts there.
 */
#include "support/faults.h"
#include "support/store.h"

#include <inttypes.h>
#include <signal.h>

#define SIZE (12 * PAGE + 100)

enum { FILE_OBJECT, SECOND_HANDLE, WINDOW, MEMORY, PAGER, OBJECTS };

struct script {
    const char *settings;
    const char *path, *window_path;
    int fd;
    struct store *store;
    quire_cache *cache;
    quire_object *objects[OBJECTS];
    unsigned char *mapped[OBJECTS];
    unsigned char *buf;
};

static int create(struct script *script, int unused)
{
    (void)unused;
    return quire_create(LEAST_BUDGET, script->settings, &script->cache);
}

static int place_swap(struct script *script, int unused)
{
    (void)unused;
    return quire_set(script->cache, "swap_dir", scratch_dir());
}

static int open_object(struct script *script, int which)
{
    struct quire_object_options options = window_options(MIB);
    quire_object **out = &script->objects[which];

    switch (which) {
    case FILE_OBJECT:
        return quire_open(script->cache, script->path, O_RDONLY, NULL, out);
    case SECOND_HANDLE:
        return quire_open_fd(script->cache, script->fd, NULL, out);
    case WINDOW:
        return quire_open(script->cache, script->window_path, O_RDWR | O_CREAT | O_TRUNC, &options, out);
    case MEMORY:
        return quire_open_anonymous(script->cache, 0, &options, out);
    default:
        return quire_open_pager(script->cache, &script->store->pager, script->store, SIZE, NULL, out);
    }
}

static int write_all(struct script *script, int which)
{
    pattern_fill(script->buf, SIZE, 0, 2);
    for (size_t done = 1; done < SIZE;) {
        ssize_t put = quire_write(script->objects[which], script->buf + done, SIZE - done, done);

        if (put < 0)
            return (int)put;
        done += (size_t)put;
    }
    ssize_t put = quire_write(script->objects[which], script->buf, 1, 0);

    return put < 0 ? (int)put : 0;
}

static int read_all(struct script *script, int which)
{
    ssize_t got = quire_read(script->objects[which], script->buf, SIZE, 0);

    if (got < 0)
        return (int)got;
    expect_equal(got, SIZE);
    expect_pattern(script->buf, SIZE, 0, 2);
    return 0;
}

static int read_batch(struct script *script, int which)
{
    struct quire_request requests[3];

    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] =
            (struct quire_request){script->objects[which], script->buf + i * 100, 100, 4 * i * PAGE, 0};
    int result = quire_read_batch(requests, COUNT_OF(requests), 0);

    for (size_t i = 0; i < COUNT_OF(requests); i++)
        if (result == 0 || requests[i].result >= 0)
            expect_pattern(requests[i].buf, 100, requests[i].offset, 2);
    return result;
}

static int write_out(struct script *script, int which)
{
    return sync_all(script->objects[which], QUIRE_SYNC_WRITTEN);
}

static int flush(struct script *script, int which)
{
    int result = sync_all(script->objects[which], QUIRE_SYNC_DURABLE);

    /* A failed flush is final, so there is no trying again. */
    if (result < 0 && fault_calls(OS_FLUSH) > 0)
        return write_out(script, which);
    return result;
}

static int let_go(struct script *script, int which)
{
    return quire_advise(script->objects[which], 0, QUIRE_TO_END, QUIRE_DONTNEED);
}

static int prefetch(struct script *script, int which)
{
    return quire_advise(script->objects[which], 0, QUIRE_TO_END, QUIRE_WILLNEED);
}

static int refresh(struct script *script, int which)
{
    return quire_refresh(script->objects[which], 0, QUIRE_TO_END);
}

static int allocate(struct script *script, int which)
{
    int result = quire_allocate(script->objects[which], 0, 2 * SIZE);

    return result == -ENOTSUP ? 0 : result;
}

static int seek(struct script *script, int which)
{
    int64_t found = quire_seek(script->objects[which], 5, 0);

    expect(found < 0 || found == 5);
    return found < 0 ? (int)found : 0;
}

static int discard(struct script *script, int which)
{
    return quire_discard(script->objects[which], PAGE + 1, 3 * PAGE);
}

static int cut(struct script *script, int which)
{
    return quire_truncate(script->objects[which], 7 * PAGE + 5);
}

static int pin_across(struct script *script, int which)
{
    struct quire_span span;
    int result = quire_pin(script->objects[which], 10, 5 * PAGE, QUIRE_WRITE, &span);

    if (result == 0)
        expect_pattern(span.data, span.length, 10, 2);
    quire_unpin(&span);
    return result;
}

static int map(struct script *script, int which)
{
    void *address = NULL;
    int result = quire_map(script->objects[which], QUIRE_WRITE, &address);

    script->mapped[which] = result == 0 ? address : NULL;
    return result == -ENOTSUP ? 0 : result;
}

static sigjmp_buf bus_error;

static void leave_fault(int number)
{
    siglongjmp(bus_error, number);
}

/* Loads and stores through the mapping. SIGBUS is its way of failing. */
static int touch(struct script *script, int which)
{
    if (!script->mapped[which])
        return 0;
    if (sigsetjmp(bus_error, 1))
        return SIGBUS;
    expect_pattern(script->mapped[which], SIZE, 0, 2);
    pattern_fill(script->mapped[which] + 6 * PAGE, 2 * PAGE, 6 * PAGE, 2);
    return 0;
}

static int unmap(struct script *script, int which)
{
    return script->mapped[which] ? quire_unmap(script->objects[which]) : 0;
}

static int close_object(struct script *script, int which)
{
    return quire_close(script->objects[which]);
}

static const struct step {
    int (*run)(struct script *script, int which);
    int which;
} steps[] = {
    {create, 0},
    {place_swap, 0},
    {open_object, FILE_OBJECT},
    {open_object, SECOND_HANDLE},
    {allocate, SECOND_HANDLE},
    {write_all, SECOND_HANDLE},
    {flush, FILE_OBJECT},
    {refresh, FILE_OBJECT},
    {read_batch, FILE_OBJECT},
    {prefetch, FILE_OBJECT},
    {read_all, FILE_OBJECT},
    {seek, FILE_OBJECT},
    {let_go, FILE_OBJECT},
    {discard, SECOND_HANDLE},
    {cut, SECOND_HANDLE},
    {close_object, SECOND_HANDLE},

    {open_object, WINDOW},
    {write_all, WINDOW},
    {write_out, WINDOW},
    {let_go, WINDOW},
    {pin_across, WINDOW},
    {map, WINDOW},
    {touch, WINDOW},
    {write_out, WINDOW},
    {let_go, WINDOW},
    {touch, WINDOW},
    {unmap, WINDOW},

    {open_object, MEMORY},
    {write_all, MEMORY},
    {allocate, MEMORY},
    {let_go, MEMORY},
    {pin_across, MEMORY},
    {map, MEMORY},
    {let_go, MEMORY},
    {touch, MEMORY},
    {read_all, MEMORY},
    {discard, MEMORY},
    {cut, MEMORY},
    {unmap, MEMORY},

    {open_object, PAGER},
    {write_all, PAGER},
    {write_out, PAGER},
    {let_go, PAGER},
    {read_batch, PAGER},

    {close_object, PAGER},
    {close_object, MEMORY},
    {close_object, WINDOW},
    {close_object, FILE_OBJECT},
};

/* Runs a step until it succeeds, and says whether it failed first. */
static bool run_step(struct script *script, size_t index)
{
    const struct step *step = &steps[index];

    expect_error(quire_parse_size("stale", &(uint64_t){0}), EINVAL, "stale");
    int result = step->run(script, step->which);

    if (result == 0)
        return false;
    if (fault_hits() == 0 || (result != SIGBUS && (result > 0 || strstr(quire_last_error(), "stale"))))
        fail_because("step %zu gave %d, with no cause or no message", index, result);
    fault_clear();
    if (index > 0)
        check_cache(script->cache);
    await(step->run(script, step->which) == 0);
    return true;
}

/* Descriptors, and mappings that are kept from children, as Quire's are. */
static uint64_t count_resources(void)
{
    uint64_t count = each_entry("/proc/self/fd", NULL, NULL);
    char *maps = instrumentation() ? NULL : file_text("/proc/self/smaps");

    for (const char *at = maps; at && (at = strstr(at, " dc ")); at++)
        count++;
    free(maps);
    return count;
}

/* Gives the number of steps that failed. */
static uint64_t run_script(const char *settings, int error, uint64_t after, uint64_t times)
{
    struct script script = {.settings = settings,
                            .path = scratch_file("data", 3 * PAGE, 1),
                            .window_path = scratch_path("window"),
                            .store = store_new(SIZE, 1),
                            .buf = test_alloc(SIZE)};
    uint64_t failures = 0;

    script.fd = open(script.path, O_RDWR);
    fault_inject(OS_CALLS, error, after, times);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        failures += run_step(&script, i);
    expect_equal(counter(script.cache, "resident_pages"), 0);
    expect_equal(counter(script.cache, "swapped_pages"), 0);
    end_cache(script.cache);
    fault_clear();
    close(script.fd);

    expect_equal(file_size(script.path), 7 * PAGE + 5);
    expect_file(script.path, 0, PAGE + 1, 2);
    expect_file(script.path, PAGE + 1, 3 * PAGE, 0);
    expect_file(script.path, 4 * PAGE + 1, 3 * PAGE + 4, 2);
    expect_equal(file_size(script.window_path), SIZE);
    expect_file(script.window_path, 0, SIZE, 2);
    expect_store(script.store, 0, SIZE, 2);
    expect_equal(script.store->tap[STORE_CLOSE].calls, 1);
    expect_equal(each_entry(scratch_dir(), NULL, NULL), 2);
    store_free(script.store);
    free(script.buf);
    scratch_remove();
    return failures;
}

static void fail_every_call(const char *settings, int error, uint64_t times)
{
    struct sigaction action = {.sa_handler = leave_fault};
    uint64_t failures = 0;
    uint64_t after = test_option("from", 0);

    expect_ok(sigaction(SIGBUS, &action, NULL));
    expect_equal(run_script(settings, 0, 0, 0), 0);
    if (!instrumentation())
        await(count_own_threads() == 1);
    const uint64_t resources = count_resources();

    do {
        if (test_option("verbose", 0))
            print_error("failing call %" PRIu64 "\n", after);
        failures += run_script(settings, error, after++, times);
        await(count_resources() == resources); /* a plain user's arena may outlast quire_destroy() */
    } while (fault_hits() > 0);
    print_message("%" PRIu64 " calls failed in turn; %" PRIu64 " errors came back\n", after - 1, failures);
    expect_at_least(failures, after / 4);
    if (!instrumentation())
        await(count_own_threads() == 1);
}

TEST(each_call_fails_once)
{
    fail_every_call("io=auto", EIO, 1);
}

TEST(each_call_fails_once_with_threads_and_buffered_files)
{
    fail_every_call("io=threads,direct=off", ENOMEM, 1);
}

TEST(every_call_fails_from_each_on_until_an_error_comes_back)
{
    fail_every_call("io=auto", ENOSPC, FAULT_FOREVER);
}
