/* Giving swap back costs what the object holds, whatever the budget. */
#include "anonymous/anonymous.h"

TEST(an_object_with_no_swap_builds_no_map_of_it_to_shrink_or_close)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *file = open_file(cache, scratch_file("empty", 0, 0), O_RDWR, 0);
    quire_object *memory = open_anonymous(cache, GIB);

    fault_watch();
    expect_ok(quire_truncate(memory, PAGE));
    expect_ok(quire_close(memory));
    expect_ok(quire_close(file));
    expect_equal(fault_calls(OS_ALLOCATE), 0);
    end_cache(cache);
}

TEST(releasing_many_places_spares_those_before_and_between_them)
{
    enum { LEAF_PAGES = 64, LEAVES = 40 };
    const uint64_t leaf = LEAF_PAGES * PAGE;
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *kept = open_anonymous(cache, LEAVES * leaf);
    quire_object *closed = open_anonymous(cache, LEAVES * leaf);

    for (uint64_t i = 0; i < LEAVES; i++) {
        if (i % 10 == 0) {
            expect_ok(quire_allocate(kept, i * leaf, PAGE));
            object_write(kept, i * leaf, PAGE, FIRST);
        }
        expect_ok(quire_allocate(closed, i * leaf, PAGE));
    }
    expect_ok(quire_advise(kept, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    await_counter(cache, "resident_pages", 0, 0);
    fault_watch();
    expect_ok(quire_close(closed));
    expect_equal(fault_calls(OS_FALLOCATE), LEAVES / 10);
    expect_equal(counter(cache, "swap_held_pages"), LEAVES / 10);
    for (uint64_t i = 0; i < LEAVES; i += 10)
        expect_object(kept, i * leaf, PAGE, FIRST);
    end_both(cache, kept);
}
