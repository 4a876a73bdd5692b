/*
 * Every pointer that a public call takes may lie in a mapping of the same cache. Each call is made with its
 * arguments absent, then clean, and then while another thread keeps cleaning and evicting them.
 */
#include "mapping/mapped.h"

#include <limits.h>

enum { REQUESTS = 150, RACED_ROUNDS = 100 };

/* One page for each argument, so that touching one brings in no other. */
enum { PATH, NAME, VALUE, COUNTER_NAME, SETTINGS, OPTIONS, PAGER, OUT, BUFFER, ARRAY, PAGES = ARRAY + 4 };

enum state { ABSENT, CLEAN, RACED };

struct scene {
    struct mapped mapped;
    struct store *store; /* which `data` is on */
    quire_object *data;
    const char *path;
    enum state state;
    atomic_bool is_over;
};

static void *at(const struct scene *scene, int page)
{
    return scene->mapped.bytes + (uint64_t)page * PAGE;
}

/* Puts the arguments in the state under test. */
static void settle(const struct scene *scene)
{
    if (scene->state == RACED)
        return;
    expect_ok(sync_all(scene->mapped.object, QUIRE_SYNC_WRITTEN));
    expect_ok(quire_advise(scene->mapped.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    for (int page = 0; scene->state == CLEAN && page < PAGES; page++)
        expect(can_load(at(scene, page)));
}

static void call_without_objects(const struct scene *scene)
{
    quire_cache *cache = scene->mapped.cache;
    uint64_t *number = at(scene, OUT);
    size_t length = 0;

    settle(scene);
    expect_ok(quire_parse_size(at(scene, VALUE), number));
    expect_equal(*number, 2 * MIB);
    settle(scene);
    expect(quire_zeros(at(scene, OUT)) == quire_zeros(&length));
    expect_equal(*(size_t *)at(scene, OUT), length);
    settle(scene);
    expect_ok(quire_set(cache, at(scene, NAME), at(scene, VALUE)));
    settle(scene);
    expect_ok(quire_counter(cache, at(scene, COUNTER_NAME), number));
    expect_equal(*number, LEAST_BUDGET);
    settle(scene);
    expect_at_least(quire_report(cache, QUIRE_FORMAT_JSON, at(scene, BUFFER), PAGE), 1);
    expect_text(at(scene, BUFFER), "\"write_cluster\":\"2M\"");
}

static void create(const struct scene *scene)
{
    quire_cache **out = at(scene, OUT);

    settle(scene);
    expect_ok(quire_create(LEAST_BUDGET, at(scene, SETTINGS), out));
    char *report = report_text(*out, QUIRE_FORMAT_JSON);
    expect_text(report, "\"read_ahead\":\"128K\"");
    free(report);
    expect_ok(quire_destroy(*out));
}

static void expect_size_and_close(quire_object *object, uint64_t size)
{
    expect_equal(quire_size(object), size);
    expect_ok(quire_close(object));
}

static void open_each_kind(const struct scene *scene)
{
    quire_cache *cache = scene->mapped.cache;
    quire_object **out = at(scene, OUT);
    int fd = open(scene->path, O_RDONLY | O_CLOEXEC);

    settle(scene);
    expect_ok(quire_open(cache, at(scene, PATH), O_RDWR, at(scene, OPTIONS), out));
    quire_object *first = *out;
    settle(scene);
    expect_ok(quire_open(cache, at(scene, PATH), O_RDONLY, at(scene, OPTIONS), out));
    expect_size_and_close(*out, 100);
    expect_size_and_close(first, 100);
    settle(scene);
    expect_ok(quire_open_fd(cache, fd, at(scene, OPTIONS), out));
    expect_size_and_close(*out, 100);
    expect_ok(close(fd));
    settle(scene);
    expect_ok(quire_open_pager(cache, at(scene, PAGER), scene->store, 200, at(scene, OPTIONS), out));
    expect_size_and_close(*out, 200);
    settle(scene);
    expect_ok(quire_open_anonymous(cache, 300, at(scene, OPTIONS), out));
    quire_object *memory = *out;
    settle(scene);
    expect_ok(quire_map(memory, 0, at(scene, OUT)));
    expect_pattern(*(void **)at(scene, OUT), 300, 0, 0);
    expect_ok(quire_unmap(memory));
    expect_size_and_close(memory, 300);
}

static void transfer(const struct scene *scene)
{
    struct quire_span *span = at(scene, OUT);

    expect_ok(quire_advise(scene->data, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    settle(scene);
    expect_equal(quire_read(scene->data, at(scene, BUFFER), PAGE, 0), PAGE);
    settle(scene);
    expect_equal(quire_write(scene->data, at(scene, BUFFER), PAGE, 0), PAGE);
    for (unsigned flags = 0; flags <= QUIRE_WRITE; flags++) {
        settle(scene);
        expect_ok(quire_pin(scene->data, 0, PAGE, flags, span));
        expect_pattern(span->data, PAGE, 0, OLD);
        settle(scene);
        quire_unpin(span);
        expect(!span->data);
    }
}

static void read_a_batch(const struct scene *scene)
{
    struct quire_request *requests = at(scene, ARRAY);
    uint8_t *buffer = at(scene, BUFFER);

    for (size_t i = 0; i < REQUESTS; i++)
        requests[i] = (struct quire_request){scene->data, buffer + 8 * i, 8, 2 * i * PAGE, 0};
    settle(scene);
    expect_ok(quire_read_batch(requests, REQUESTS, 0));
    for (size_t i = 0; i < REQUESTS; i++) {
        expect_equal(requests[i].result, 8);
        expect_pattern(buffer + 8 * i, 8, 2 * i * PAGE, OLD);
    }
}

static void call_all(const struct scene *scene)
{
    call_without_objects(scene);
    open_each_kind(scene);
    transfer(scene);
    read_a_batch(scene);
}

static int64_t keep_evicting(void *argument)
{
    struct scene *scene = argument;

    while (!scene->is_over) {
        expect_ok(sync_all(scene->mapped.object, QUIRE_SYNC_WRITTEN));
        expect_ok(quire_advise(scene->mapped.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    }
    return 0;
}

static void lay_out(const struct scene *scene)
{
    struct quire_object_options options = window_options(QUIRE_TO_END);
    struct quire_pager pager = {.struct_size = sizeof pager, .read = scene->store->pager.read};
    const char *texts[] = {[PATH] = scene->path,
                           [NAME] = "write_cluster",
                           [VALUE] = "2M",
                           [COUNTER_NAME] = "budget",
                           [SETTINGS] = "io=threads,read_ahead=128K"};

    for (int page = 0; page < (int)COUNT_OF(texts); page++)
        memcpy(at(scene, page), texts[page], strlen(texts[page]) + 1);
    memcpy(at(scene, OPTIONS), &options, sizeof options);
    memcpy(at(scene, PAGER), &pager, sizeof pager);
}

static void pass_mapped_arguments(void *as_nobody)
{
    if (as_nobody)
        drop_privileges();
    struct scene scene = {.mapped = map_store(LEAST_BUDGET, PAGES * PAGE),
                          .store = store_new(2 * PAGE * REQUESTS, OLD),
                          .path = scratch_file("data", 100, OLD)};
    struct task evictor;

    scene.data = store_open(scene.store, scene.mapped.cache, NULL);
    expect_ok(quire_advise(scene.mapped.object, 0, 0, QUIRE_RANDOM));
    lay_out(&scene);
    for (scene.state = ABSENT; scene.state < RACED; scene.state++) {
        create(&scene);
        call_all(&scene);
    }
    task_start(&evictor, keep_evicting, &scene);
    for (int round = 0; round < RACED_ROUNDS; round++)
        call_all(&scene);
    scene.is_over = true;
    expect_ok(task_finish(&evictor));
    expect_ok(quire_close(scene.data));
    store_free(scene.store);
    end_mapped(&scene.mapped);
}

TEST(every_argument_may_lie_in_a_mapping)
{
    pass_mapped_arguments(NULL);
}

TEST(and_so_it_may_for_a_plain_user)
{
    bool as_nobody = true;

    run_in_child(pass_mapped_arguments, &as_nobody);
}

TEST(a_path_too_long_to_copy_is_refused_whole)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *real = scratch_file("data", 100, OLD);
    char path[PATH_MAX + 1];
    size_t padding = PATH_MAX - 1 - strlen(real);
    quire_object *object = NULL;

    memset(path, '/', padding);
    memcpy(path + padding, real, strlen(real) + 1);
    expect_size_and_close(open_file(cache, path, O_RDONLY, 0), 100);
    memcpy(path + PATH_MAX - 1, "x", 2);
    expect_error(quire_open(cache, path, O_RDONLY, NULL, &object), ENAMETOOLONG, "too long");
    end_cache(cache);
}
