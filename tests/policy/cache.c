/* Replacement in the real cache, judged by the bytes that it asks its stores for. --budget=MiB sets the size.
 */
#include "sim/index.h"
#include "sim/model.h"
#include "support/store.h"

#define PIECE (64 * KIB)
#define BUDGET (test_option("budget", 16) * MIB * (PAGE / 4096))

/* Tenths of the budget, in whole pieces. */
#define TENTHS(count) (BUDGET * (count) / 10 / PIECE * PIECE)

/* An object on a store that holds nothing, so that a test costs little more than its page-ins. */
struct file {
    quire_object *object;
    const volatile char *map;
    uint64_t size;
    _Atomic uint64_t fetched;
};

struct scene {
    quire_cache *cache;
    struct file files[4];
    size_t count;
    struct rng rng;
};

static char buffer[MIB];

static int read_nothing(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    struct file *file = context;

    (void)offset;
    for (int i = 0; i < count; i++)
        memset(iov[i].iov_base, 1, iov[i].iov_len);
    file->fetched += vector_length(iov, count);
    return 0;
}

static int write_nothing(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)iov;
    (void)count;
    (void)offset;
    return 0;
}

static struct scene *scene_start(const char *settings)
{
    struct scene *scene = test_alloc(sizeof *scene);

    scene->cache = make_cache(BUDGET, settings);
    scene->rng = rng_start(0);
    return scene;
}

static void scene_end(struct scene *scene)
{
    for (size_t i = 0; i < scene->count; i++) {
        if (scene->files[i].map != NULL)
            expect_ok(quire_unmap(scene->files[i].object));
        expect_ok(quire_close(scene->files[i].object));
    }
    end_cache(scene->cache);
    free(scene);
}

static struct file *add_window(struct scene *scene, uint64_t size, uint64_t map_size)
{
    static const struct quire_pager pager = {
        .struct_size = sizeof pager, .read = read_nothing, .write = write_nothing};
    struct quire_object_options options = window_options(map_size);
    struct file *file = &scene->files[scene->count++];

    file->size = size;
    expect_ok(quire_open_pager(scene->cache, &pager, file, size, &options, &file->object));
    return file;
}

static struct file *add_file(struct scene *scene, uint64_t size)
{
    return add_window(scene, size, 0);
}

static struct file *add_mapping(struct scene *scene, uint64_t size)
{
    struct file *file = add_window(scene, size, size);

    file->map = try_map(file->object, 0);
    if (file->map == NULL) {
        scene_end(scene);
        skip_because("userfaultfd is denied");
    }
    return file;
}

static void advise(const struct file *file, enum quire_advice advice)
{
    expect_ok(quire_advise(file->object, 0, QUIRE_TO_END, advice));
}

static void read_at(const struct file *file, uint64_t offset, uint64_t length)
{
    if (file->map == NULL)
        expect_at_least(quire_read(file->object, buffer, length, offset), 1);
    for (uint64_t at = offset; file->map != NULL && at < offset + length; at += PAGE)
        expect_equal(file->map[at], 1);
}

static void read_any_page(struct scene *scene, const struct file *file)
{
    read_at(file, rng_below(&scene->rng, file->size / PAGE) * PAGE, 64);
}

/* What was fetched since `before`, in thousandths of `passes` times the file. */
static uint64_t per_mille(const struct file *file, uint64_t before, unsigned passes)
{
    uint64_t share = 1000 * (file->fetched - before) / (passes * file->size);
    uint64_t budget = BUDGET;

    if (test_option("verbose", 0))
        print_message("%u pass(es) over %.1f budgets: %.1f%%\n", passes, (double)file->size / (double)budget,
                      (double)share / 10);
    return share;
}

/* These two give the thousandths that were fetched. */
static uint64_t cycle(const struct file *file, unsigned passes, uint64_t piece)
{
    uint64_t before = file->fetched;

    for (unsigned pass = 0; pass < passes; pass++)
        for (uint64_t offset = 0; offset < file->size; offset += piece)
            read_at(file, offset, piece);
    return per_mille(file, before, passes);
}

static uint64_t scatter(struct scene *scene, const struct file *file, unsigned passes)
{
    uint64_t before = file->fetched;

    for (uint64_t i = 0; i < passes * file->size / PAGE; i++)
        read_any_page(scene, file);
    return per_mille(file, before, passes);
}

/* A hot set of half the budget. In a used cache it has to displace what a scan left. */
static struct file *add_hot_set(struct scene *scene, bool used)
{
    if (used)
        cycle(add_file(scene, TENTHS(15)), 1, PIECE);

    struct file *hot = add_file(scene, TENTHS(5));

    cycle(hot, 3, PIECE);
    return hot;
}

TEST(loops_miss_little_more_than_does_not_fit)
{
    static const struct {
        uint64_t tenths, most;
    } loops[] = {{6, 10}, {12, 300}, {16, 500}};

    for (size_t i = 0; i < COUNT_OF(loops); i++) {
        struct scene *scene = scene_start(NULL);
        struct file *file = add_file(scene, TENTHS(loops[i].tenths));

        cycle(file, 2, PIECE);
        expect_at_most(cycle(file, 4, PIECE), loops[i].most);
        scene_end(scene);
    }
}

TEST(an_idle_hot_set_survives_a_scan_in_pieces_of_any_size)
{
    static const uint64_t pieces[] = {100, PIECE, PIECE + 100, MIB};

    for (size_t i = 0; i < 2 * COUNT_OF(pieces); i++) {
        struct scene *scene = scene_start(NULL);
        struct file *hot = add_hot_set(scene, i % 2);

        expect_at_most(cycle(add_file(scene, TENTHS(50)), 1, pieces[i / 2]), 1010);
        expect_at_most(cycle(hot, 1, PIECE), 20);
        scene_end(scene);
    }
}

TEST(an_idle_hot_set_survives_a_written_scan)
{
    static const uint64_t pieces[] = {1000, PIECE, MIB};

    for (size_t i = 0; i < 2 * COUNT_OF(pieces); i++) {
        struct scene *scene = scene_start(NULL);
        struct file *hot = add_hot_set(scene, i % 2);
        struct file *output = add_file(scene, TENTHS(50));
        uint64_t piece = pieces[i / 2];

        for (uint64_t offset = 0; offset + piece <= output->size; offset += piece)
            expect_equal(quire_write(output->object, buffer, piece, offset), piece);
        expect_at_most(cycle(hot, 1, PIECE), 20);
        scene_end(scene);
    }
}

/* Reads as many pages of `hot`, at random, as of `file`, in order. Gives the thousandths of `hot` lost. */
static uint64_t use_beside(struct scene *scene, const struct file *hot, const struct file *file,
                           unsigned passes)
{
    uint64_t before = hot->fetched;

    for (uint64_t offset = 0; offset < passes * file->size; offset += PIECE) {
        read_at(file, offset % file->size, PIECE);
        for (uint64_t i = 0; i < PIECE / PAGE; i++)
            read_any_page(scene, hot);
    }
    cycle(hot, 1, PIECE);
    return per_mille(hot, before, 1);
}

TEST(a_hot_set_in_use_survives_a_loop)
{
    struct scene *scene = scene_start(NULL);
    struct file *hot = add_hot_set(scene, false);

    expect_at_most(use_beside(scene, hot, add_file(scene, TENTHS(15)), 6), 50);
    scene_end(scene);
}

TEST(a_new_working_set_is_learnt_by_its_fourth_pass)
{
    for (unsigned kind = 0; kind < 4; kind++) {
        struct scene *scene = scene_start(NULL);
        struct file *old = add_file(scene, TENTHS(kind & 2 ? 10 : 8));
        struct file *fresh = add_file(scene, TENTHS(8));

        if (kind & 2)
            scatter(scene, old, 10);
        else
            cycle(old, 6, PIECE);
        if (kind & 1) {
            scatter(scene, fresh, 3);
            expect_at_most(scatter(scene, fresh, 1), 100);
        } else {
            cycle(fresh, 3, PIECE);
            expect_at_most(cycle(fresh, 1, PIECE), 100);
        }
        scene_end(scene);
    }
}

TEST(the_cache_misses_as_the_simulator_does)
{
    struct scene *scene = scene_start("read_ahead=0");
    struct file *file = add_file(scene, TENTHS(80));
    uint64_t frames = counter(scene->cache, "frames");
    struct model *model = model_new(MODEL_QUIRE, (uint32_t)frames);
    uint64_t requests = 40 * frames;

    expect(model != NULL);
    for (uint64_t i = 0; i < requests; i++) {
        /* A skewed set that moves halfway through, and a loop. */
        uint64_t skewed = rng_below(&scene->rng, 1 + rng_below(&scene->rng, 2 * frames));
        uint64_t page =
            i % 4 == 0 ? 5 * frames + i / 4 % frames : skewed + (i > requests / 2 ? 2 * frames : 0);
        uint64_t key = mix_key(page);

        read_at(file, page * PAGE, 64);
        expect(model_replay(model, &key, 1));
    }

    int64_t excess = (int64_t)(file->fetched / PAGE) - (int64_t)model_misses(model);

    if (test_option("verbose", 0))
        print_message("%.2f points more\n", 100 * (double)excess / (double)requests);
    expect_at_most(llabs(excess), requests / 50);
    model_free(model);
    scene_end(scene);
}

TEST(a_noreuse_reader_spares_pages_that_its_loop_would_displace)
{
    static const uint64_t pieces[] = {1000, PIECE, MIB};

    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct scene *scene = scene_start(NULL);
        struct file *kept = add_file(scene, TENTHS(8));
        struct file *loop = add_file(scene, TENTHS(7));

        cycle(kept, 1, PIECE);
        advise(loop, QUIRE_NOREUSE);
        expect_at_most(cycle(loop, 4, pieces[i]), 1010);
        expect_at_most(scatter(scene, loop, 4), 1010);
        expect_at_most(cycle(kept, 1, PIECE), 10);

        advise(loop, QUIRE_NORMAL);
        cycle(loop, 4, PIECE);
        expect_at_least(cycle(kept, 1, PIECE), 500);
        scene_end(scene);
    }
}

TEST(what_a_sequential_reader_has_read_leaves_first)
{
    for (int sequential = 0; sequential < 2; sequential++) {
        struct scene *scene = scene_start(NULL);
        struct file *stream = add_file(scene, TENTHS(20));
        struct file *kept = add_file(scene, TENTHS(6));

        advise(stream, sequential ? QUIRE_SEQUENTIAL : QUIRE_NORMAL);
        expect_at_most(cycle(stream, 1, 1000), 1010);
        cycle(kept, 1, PIECE);
        if (sequential)
            expect_at_most(cycle(kept, 1, PIECE), 10);
        else
            expect_at_least(cycle(kept, 1, PIECE), 500);
        scene_end(scene);
    }
}

TEST(dontneed_hands_a_hot_sets_room_to_the_next_file)
{
    struct scene *scene = scene_start(NULL);
    struct file *old = add_file(scene, TENTHS(8));
    struct file *next = add_file(scene, TENTHS(8));

    cycle(old, 4, PIECE);
    advise(old, QUIRE_DONTNEED);
    cycle(next, 1, PIECE);
    expect_equal(cycle(next, 1, PIECE), 0);
    expect_at_least(cycle(old, 1, PIECE), 1000);
    expect_at_most(cycle(next, 1, PIECE), 20); /* the old pages left no history to come back on */
    scene_end(scene);
}

TEST(a_prefetched_range_displaces_a_hot_set_and_waits_for_its_reader)
{
    struct scene *scene = scene_start(NULL);
    struct file *wanted = add_file(scene, TENTHS(6));

    cycle(add_file(scene, TENTHS(9)), 4, PIECE);
    advise(wanted, QUIRE_WILLNEED);
    await(wanted->fetched >= wanted->size);
    expect_equal(cycle(wanted, 1, PIECE), 0);
    scene_end(scene);
}

TEST(a_hot_set_survives_a_scan_while_most_pages_are_pinned)
{
    struct scene *scene = scene_start(NULL);
    struct file *pinned = add_file(scene, TENTHS(7));
    struct file *hot = add_file(scene, TENTHS(1));
    size_t count = pinned->size / PAGE;
    struct quire_span *spans = test_alloc(count * sizeof *spans);

    for (size_t i = 0; i < count; i++)
        spans[i] = pin_whole(pinned->object, i * PAGE, PAGE, 0);
    cycle(hot, 3, PIECE);
    expect_at_most(use_beside(scene, hot, add_file(scene, TENTHS(50)), 1), 50);
    for (size_t i = 0; i < count; i++)
        quire_unpin(&spans[i]);
    free(spans);
    scene_end(scene);
}

TEST(a_mapped_hot_set_survives_a_mapped_scan)
{
    for (int used = 0; used < 2; used++) {
        struct scene *scene = scene_start(NULL);

        if (used)
            cycle(add_mapping(scene, TENTHS(15)), 1, PIECE);

        struct file *hot = add_mapping(scene, TENTHS(5));

        cycle(hot, 5, PIECE);
        /* In a used cache a part is still on probation, and has to come back to show its use. */
        expect_at_most(use_beside(scene, hot, add_mapping(scene, TENTHS(50)), 1), used ? 400 : 50);
        expect_at_most(cycle(hot, 1, PIECE), 50);
        scene_end(scene);
    }
}

TEST(a_mapped_loop_has_no_cliff)
{
    struct scene *scene = scene_start(NULL);
    struct file *file = add_mapping(scene, TENTHS(12));

    cycle(file, 2, PIECE);
    expect_at_most(cycle(file, 4, PIECE), 500);
    scene_end(scene);
}
