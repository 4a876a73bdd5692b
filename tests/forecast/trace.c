/* trace_file, read back as `quire sim` reads it. */
#include "forecast/traffic.h"

#include "sim/index.h"
#include "sim/model.h"
#include "sim/trace.h"
#include "support/faults.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/stat.h>

struct replay {
    uint64_t requests;
    struct model *model; /* or NULL */
    struct trace_result result;
};

static bool replay_pages(void *context, uint64_t first, uint64_t count)
{
    struct replay *replay = context;

    replay->requests += count;
    for (uint64_t page = first; replay->model && page < first + count; page++)
        expect(model_replay(replay->model, &(uint64_t){mix_key(page)}, 1));
    return true;
}

static struct replay replay_file(const char *path, struct model *model, uint64_t page_size)
{
    struct replay replay = {.model = model};
    FILE *file = fopen(path, "re");

    expect(file);
    if (!trace_read(file, &(struct trace_options){.page_size = page_size}, replay_pages, &replay,
                    &replay.result))
        fail_because("%s", replay.result.error);
    expect_ok(fclose(file));
    return replay;
}

static struct site start_tracing(const char *path, const char *settings)
{
    struct site site = site_start(LEAST_BUDGET, settings);

    expect_ok(quire_set(site.cache, "trace_file", path));
    return site;
}

static void expect_in_file(const char *path, const char *part)
{
    char *text = file_text(path);

    expect_text(text, part);
    free(text);
}

TEST(the_simulator_agrees_with_the_counters)
{
    const char *path = scratch_path("trace");
    struct site site = start_tracing(path, "read_ahead=0");
    quire_object *other = open_idle(site.cache);
    struct rng rng = rng_start(0);

    for (int round = 0; round < 50; round++) {
        read_skewed(site.object, 4 * LEAST_BUDGET / PAGE, 1000, &rng);
        read_skewed(other, LEAST_BUDGET / PAGE, 1000, &rng);
    }
    uint64_t all = accesses(site.cache);
    uint64_t misses = counter(site.cache, "misses");
    struct model *model = model_new(MODEL_QUIRE, (uint32_t)counter(site.cache, "resident_pages"));
    expect_equal(reported(site.cache, QUIRE_FORMAT_JSON, "\"trace\":{\"recorded\":"), all);
    expect_ok(quire_close(other));
    site_end(site);

    struct replay replay = replay_file(path, model, PAGE);
    expect_equal(replay.requests, all);
    expect_equal(replay.result.note_count, 0);
    expect_at_most(llabs((int64_t)(model_misses(model) - misses)), all / 100);
    model_free(model);
    expect_text(replay_file(path, NULL, 2 * PAGE).result.notes[0], "give --page-size");
}

static void use_every_call(quire_cache *cache, quire_object *object, struct rng *rng, char *buffer)
{
    uint64_t offset = rng_below(rng, 3 * LEAST_BUDGET);
    size_t length = 1 + rng_below(rng, rng_below(rng, 2) ? 64 : 6 * PAGE);
    struct quire_request request = {.object = object, .buf = buffer, .length = length, .offset = offset};
    struct quire_operation operation = {.object = object, .buf = buffer, .length = length, .offset = offset};
    struct quire_operation *done = NULL;
    static const unsigned pins[] = {0, QUIRE_WRITE, QUIRE_WRITE | QUIRE_OVERWRITE, QUIRE_NOWAIT};
    struct quire_span span = {0};
    quire_queue *queue = NULL;

    switch (rng_below(rng, 5)) {
    case 0:
        expect_equal(quire_read(object, buffer, length, offset), length);
        break;
    case 1:
        expect_equal(quire_write(object, buffer, length, offset), length);
        break;
    case 2:
        expect_ok(quire_read_batch(&request, 1, 0));
        break;
    case 3:
        await(quire_pin(object, offset, length, pins[rng_below(rng, COUNT_OF(pins))], &span) != -EAGAIN);
        quire_unpin(&span);
        break;
    default:
        expect_ok(quire_queue_create(cache, 1, &queue));
        if (quire_submit(queue, &operation) == 0)
            expect_equal(quire_reap(queue, &done, 1, -1), 1);
        expect_ok(quire_queue_destroy(queue));
    }
}

TEST(every_kind_of_access_is_recorded_once)
{
    const char *path = scratch_path("trace");
    struct site site = start_tracing(path, "io=threads");
    quire_object *file =
        open_file(site.cache, scratch_file("data", 4 * LEAST_BUDGET, 1), O_RDWR, QUIRE_TO_END);
    char *buffer = test_alloc(6 * PAGE);
    struct rng rng = rng_start(0);

    for (int i = 0; i < 3000; i++)
        use_every_call(site.cache, file, &rng, buffer);
    expect_ok(quire_close(file));
    expect_ok(quire_set(site.cache, "trace_file", "none"));
    expect_equal(replay_file(path, NULL, PAGE).requests, accesses(site.cache));
    free(buffer);
    site_end(site);
}

TEST(lines_have_the_object_the_kind_and_the_run)
{
    const char *path = scratch_path("trace");
    quire_cache *cache = make_cache(LEAST_BUDGET, "read_ahead=0");
    quire_object *file = open_file(cache, scratch_file("two\nlines", 8 * PAGE, 1), O_RDWR, 0);
    char wanted[200];
    struct stat status;

    expect_ok(quire_set(cache, "trace_file", path));
    read_loop(file, 3, 1);
    expect_equal(quire_write(file, "x", 1, 2 * PAGE), 1);
    snprintf(wanted, sizeof wanted, "/two\\u000alines\n1 read 0 %zu\n1 write %zu %zu\n", (size_t)(3 * PAGE),
             (size_t)(2 * PAGE), (size_t)PAGE);
    await(file_size(path) > 0); /* with no further call */
    end_both(cache, file);
    expect_in_file(path, "\n# 1 is /");
    expect_in_file(path, wanted);
    expect_ok(stat(path, &status));
    expect_equal(status.st_mode & 0077, 0);
}

TEST(a_mapping_shows_its_misses_and_the_report_says_so)
{
    const char *path = scratch_path("trace");
    struct site site = start_tracing(path, "read_ahead=0");
    quire_object *file = open_file(site.cache, scratch_file("data", 64 * PAGE, 1), O_RDWR, QUIRE_TO_END);
    const volatile char *map = try_map(file, 0);

    if (map) {
        expect_ok(quire_advise(file, 0, QUIRE_TO_END, QUIRE_RANDOM));
        for (uint64_t i = 0; i < 100; i++)
            (void)map[i % 10 * PAGE];
        expect_equal(reported(site.cache, QUIRE_FORMAT_PROMETHEUS, "\nquire_trace_recorded_total "), 10);
        expect(report_has(site.cache, QUIRE_FORMAT_TEXT, "a mapping's misses, but not its hits"));
        expect_ok(quire_unmap(file));
    }
    expect_ok(quire_close(file));
    site_end(site);
    if (!map)
        skip_because("there is no userfaultfd");
}

static void expect_trace_to_end(const char *path, const char *cause)
{
    struct site site = start_tracing(path, NULL);
    struct rng rng = rng_start(0);

    read_skewed(site.object, 100, 100000, &rng);
    expect(report_has(site.cache, QUIRE_FORMAT_TEXT, "warning: the trace has ended"));
    expect(report_has(site.cache, QUIRE_FORMAT_JSON, cause));
    expect_ok(quire_set(site.cache, "trace_file", "none"));
    expect(!report_has(site.cache, QUIRE_FORMAT_TEXT, "the trace has ended"));
    site_end(site);
    expect_at_least(replay_file(path, NULL, PAGE).requests, 1);

    char *text = file_text(path);
    expect_equal(text[strlen(text) - 1], '\n');
    free(text);
}

static _Atomic uint64_t room_on_disk;

static int fill_disk(enum os_call call, size_t *length)
{
    if (call != OS_WRITE)
        return 0;
    if (!room_on_disk)
        return -ENOSPC;
    *length = *length < room_on_disk ? *length : room_on_disk;
    room_on_disk -= *length;
    return 0;
}

TEST(a_full_disk_ends_the_trace_at_a_whole_line_and_fails_no_call)
{
    for (uint64_t room = 50000; room < 50003; room++) {
        room_on_disk = room;
        os_fault_set(fill_disk);
        expect_trace_to_end(scratch_path("trace"), "No space left");
    }
}

static void trace_under_a_limit(void *unused)
{
    (void)unused;
    expect_ok(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, 100000}));
    expect_trace_to_end(scratch_path("trace"), "File too large");
}

TEST(so_does_a_limit_on_the_size_of_files)
{
    scratch_dir();
    run_in_child(trace_under_a_limit, NULL);
}

static atomic_bool disk_is_stalled;

static int stall_disk(enum os_call call, size_t *length)
{
    (void)length;
    if (call == OS_WRITE)
        await(!disk_is_stalled);
    return 0;
}

static void hit_without_waiting(quire_queue *queue, quire_object *object, int way)
{
    char byte;
    struct quire_request request = {.object = object, .buf = &byte, .length = 1};
    struct quire_operation operation = {.object = object, .buf = &byte, .length = 1};
    struct quire_span span = {0};

    if (way == 0)
        expect_equal(quire_submit(queue, &operation), 1);
    else if (way == 1)
        expect_ok(quire_read_batch(&request, 1, QUIRE_NOWAIT));
    else
        expect_ok(quire_pin(object, 0, 1, QUIRE_NOWAIT, &span));
    quire_unpin(&span);
}

TEST(calls_that_must_not_wait_lose_their_accesses_and_that_is_told)
{
    const char *path = scratch_path("trace");
    struct site site = start_tracing(path, NULL);
    quire_queue *queue = NULL;

    expect_ok(quire_queue_create(site.cache, 1, &queue));
    read_page(site.object, 0);
    disk_is_stalled = true;
    os_fault_set(stall_disk);
    for (int i = 0; i < 90000; i++)
        hit_without_waiting(queue, site.object, i % 3);
    uint64_t lost = reported(site.cache, QUIRE_FORMAT_PROMETHEUS, "\nquire_trace_lost_total ");
    expect_at_least(lost, 1);
    expect_equal(reported(site.cache, QUIRE_FORMAT_TEXT, "warning: the trace lacks "), lost);
    disk_is_stalled = false;
    expect_ok(quire_queue_destroy(queue));
    site_end(site);

    struct replay replay = replay_file(path, NULL, PAGE);
    expect_equal(replay.requests + lost, 90001);
    expect_equal(strtoull(replay.result.notes[0] + strlen("the trace lacks "), NULL, 10), lost);
}

TEST(a_bad_path_is_refused_and_changes_nothing)
{
    const char *path = scratch_path("trace");
    struct site site = start_tracing(path, NULL);
    char settings[PATH_MAX];
    quire_cache *cache = NULL;

    read_page(site.object, 0);
    expect_ok(mkfifo(scratch_path("fifo"), 0600));
    expect_error(quire_set(site.cache, "trace_file", scratch_path("no/trace")), EINVAL, "No such file");
    expect_error(quire_set(site.cache, "trace_file", scratch_dir()), EINVAL, "Is a directory");
    expect_error(quire_set(site.cache, "trace_file", scratch_path("fifo")), EINVAL, "a pipe");
    int reader = open(scratch_path("fifo"), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    expect_error(quire_set(site.cache, "trace_file", scratch_path("fifo")), EINVAL, "a pipe");
    expect_ok(close(reader));
    expect_ok(quire_set(site.cache, "trace_file", path));
    read_page(site.object, 0);
    site_end(site);
    expect_equal(replay_file(path, NULL, PAGE).requests, 2);

    snprintf(settings, sizeof settings, "forecast=on,trace_file=%s", scratch_path("no/trace"));
    expect_error(quire_create(LEAST_BUDGET, settings, &cache), EINVAL, "for trace_file");
}

static void go_on_in_child(void *argument)
{
    struct site *site = argument;
    double ratio = 0;

    expect_error(quire_forecast(site->cache, LEAST_BUDGET, &ratio), EAGAIN, "too little traffic");
    expect(!report_has(site->cache, QUIRE_FORMAT_JSON, "\"trace\":"));
    read_loop(site->object, 10, 1000);
    expect_ok(quire_forecast(site->cache, LEAST_BUDGET, &ratio));
    expect_ok(quire_set(site->cache, "trace_file", scratch_path("child")));
    read_loop(site->object, 10, 1);
    site_end(*site);
}

TEST(a_forked_child_starts_afresh_and_leaves_the_file_alone)
{
    if (instrumentation() && strcmp(instrumentation(), "ASan") != 0)
        skip_because("a forked child cannot start threads under %s", instrumentation());

    const char *path = scratch_path("trace");
    struct site site = {make_cache(LEAST_BUDGET, "fork=copy,faults=signal,forecast=on"), NULL};

    expect_ok(quire_open_anonymous(site.cache, GIB, NULL, &site.object));
    object_write(site.object, 0, 10 * PAGE, 1);
    expect_ok(quire_set(site.cache, "trace_file", path));
    read_loop(site.object, 10, 1000);
    run_in_child(go_on_in_child, &site);
    read_loop(site.object, 10, 1);
    site_end(site);
    expect_equal(replay_file(path, NULL, PAGE).requests, 10010);
    expect_equal(replay_file(scratch_path("child"), NULL, PAGE).requests, 10);
}
