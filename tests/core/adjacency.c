/* Long transfers have few pieces of memory, however long the cache has been in use. */
#include "frame/free_set.h"
#include "support/inside.h"
#include "support/support.h"

#include <inttypes.h>

#define BUDGET (16384 * PAGE)
#define RUN (256 * PAGE)

enum { FRAMES = 1 << 17, STEPS = 200000 };

static bool is_whole(const bool *is_free, uint32_t id)
{
    return !memchr(is_free + round_down(id, BUNDLE), false, BUNDLE);
}

/* Frames are freed near a few places, so that bundles form, and far enough apart to end a search. */
TEST(the_free_set_agrees_with_a_model)
{
    static uint64_t bits[FRAMES / 64];
    static bool is_free[FRAMES];
    struct free_set set = {.bits = bits};
    struct rng rng = rng_start(0);
    uint32_t count = 0;
    uint32_t bundles = 0;
    uint32_t bundles_found = 0;

    for (int step = 0; step < STEPS; step++) {
        uint32_t id = (uint32_t)(rng_below(&rng, 2) * (FRAMES - 64) + rng_below(&rng, 64));
        bool frees = rng_below(&rng, 16) < (step / 1000 % 2 ? 15 : 4);

        if (frees && !is_free[id]) {
            free_set_put(&set, id);
            is_free[id] = true;
            bundles += is_whole(is_free, id);
            count++;
        } else if (!frees && count) {
            if (bundles && id % 2) {
                id = free_set_find_bundle(&set);
                expect(id % BUNDLE == 0 && is_whole(is_free, id));
                bundles_found++;
                free_set_remove(&set, id);
            } else {
                id = free_set_take(&set);
            }
            expect(is_free[id]);
            bundles -= is_whole(is_free, id);
            is_free[id] = false;
            count--;
        }
        expect_equal(free_set_has(&set, id), is_free[id]);
        expect_equal(set.count, count);
        expect_equal(set.bundles, bundles);
    }
    expect_at_least(bundles_found, 100);
}

TEST(a_single_page_leaves_a_bundle_whole)
{
    uint64_t bits[2] = {0};
    struct free_set set = {.bits = bits};

    for (uint32_t id = 0; id < BUNDLE; id++)
        free_set_put(&set, id);
    free_set_put(&set, 100);
    expect_equal(free_set_take(&set), 100);
    expect_equal(set.bundles, 1);
}

static int count_pieces(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)iov;
    (void)offset;
    *(_Atomic uint64_t *)context += (uint64_t)count;
    return 0;
}

/* Only the reader evicts and takes frames, so the count does not depend on timing. */
TEST(a_stream_gathers_frames_that_single_pages_have_scattered)
{
    static const struct quire_pager pager = {.struct_size = sizeof pager, .read = count_pieces};
    const uint64_t size = 16 * BUDGET;
    quire_cache *cache = make_cache(BUDGET, "read_ahead=0,free_target=0");
    quire_object *object = NULL;
    _Atomic uint64_t pieces = 0;
    char *buffer = test_alloc(RUN);

    expect_ok(quire_open_pager(cache, &pager, (void *)&pieces, size, NULL, &object));
    for (uint64_t offset = 0; offset < size; offset += RUN) {
        if (offset == size / 2)
            pieces = 0;
        expect_equal(quire_read(object, buffer, RUN, offset), RUN);
        expect_equal(quire_read(object, buffer, 1, offset * 40009 / 256 % size), 1);
    }
    print_message("%" PRIu64 " pieces in %" PRIu64 " runs\n", (uint64_t)pieces, size / 2 / RUN);
    expect_at_most(pieces, size / 2 / RUN * 32);
    free(buffer);
    end_both(cache, object);
}

TEST(scattered_victims_go_to_swap_in_the_order_of_their_frames)
{
    const uint64_t pages = 3 * BUDGET / PAGE;
    const uint64_t stride = 40009; /* a prime, so that no page comes twice */
    quire_cache *cache = make_cache(BUDGET, NULL);
    quire_object *object = NULL;
    uint64_t swapped = 0;
    uint64_t in_a_row = 0;
    uint32_t last = 0;

    expect_ok(quire_open_anonymous(cache, 8 * pages * PAGE, NULL, &object));
    for (uint64_t i = 0; i < pages; i++)
        object_write(object, i * stride % (8 * pages) * PAGE, PAGE, 1);
    for (uint64_t i = 0; i < pages; i++) {
        uint32_t slot = slot_in_swap(object, i * stride % (8 * pages) * PAGE);

        swapped += slot != 0;
        in_a_row += slot && slot == last + 1;
        last = slot;
    }
    print_message("%" PRIu64 " of %" PRIu64 " in a row\n", in_a_row, swapped);
    expect_at_least(swapped, pages / 2);
    expect_at_least(in_a_row, swapped / 2);
    for (uint64_t i = 0; i < pages; i += 7)
        expect_object(object, i * stride % (8 * pages) * PAGE, PAGE, 1);
    end_both(cache, object);
}
