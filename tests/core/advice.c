/* Read-ahead, and advice. */
#include "support/store.h"

static struct rig start_reader(uint64_t budget, const char *settings)
{
    struct rig rig = {.cache = make_cache(budget, settings), .store = store_new_computed(4 * GIB, 1)};

    rig.object = store_open(rig.store, rig.cache, NULL);
    return rig;
}

static void read_in_steps(quire_object *object, uint64_t offset, uint64_t length, uint64_t step)
{
    for (uint64_t done = 0; done < length; done += step)
        expect_object(object, offset + done, step, 1);
}

/* Ends the rig, which waits for reads in flight, and gives the bytes that it fetched. */
static uint64_t fetched_in_all(struct rig *rig)
{
    end_both(rig->cache, rig->object);
    uint64_t bytes = rig->store->tap[STORE_READ].bytes;

    store_free(rig->store);
    return bytes;
}

TEST(a_stream_ramps_up_and_is_fetched_once)
{
    const uint64_t steps[] = {512, PAGE, 8 * PAGE};
    const uint64_t length = 24 * MIB;

    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct rig rig = start_reader(16 * MIB, NULL);
        const struct store_tap *reads = &rig.store->tap[STORE_READ];

        read_in_steps(rig.object, GIB, 16 * PAGE, steps[i]);
        expect_at_most(reads->bytes, 256 * PAGE);
        read_in_steps(rig.object, GIB + 16 * PAGE, length - 16 * PAGE, steps[i]);
        await(reads->bytes > length);
        expect_at_most(reads->calls, length / PAGE / 16);
        expect_at_most(fetched_in_all(&rig), length + 16 * MIB / 8);
    }
}

TEST(read_ahead_stays_within_its_setting)
{
    struct rig rig = start_reader(64 * MIB, "read_ahead=256k");

    read_in_steps(rig.object, 0, 8 * MIB, PAGE);
    await(rig.store->tap[STORE_READ].bytes > 8 * MIB);
    expect_at_most(fetched_in_all(&rig), 8 * MIB + 256 * KIB);

    rig = start_reader(64 * MIB, "read_ahead=0");
    expect_ok(quire_advise(rig.object, 0, 0, QUIRE_SEQUENTIAL));
    read_in_steps(rig.object, 0, MIB, PAGE);
    expect_equal(fetched_in_all(&rig), MIB);
}

TEST(all_streams_stay_within_an_eighth_of_the_budget)
{
    enum { STREAMS = 8 };
    quire_cache *cache = make_cache(16 * MIB, NULL);
    struct store *stores[STREAMS];
    quire_object *objects[STREAMS];
    uint64_t fetched = 0;

    for (int i = 0; i < STREAMS; i++) {
        stores[i] = store_new_computed(GIB, 1);
        objects[i] = store_open(stores[i], cache, NULL);
    }
    for (uint64_t offset = 0; offset < 4 * MIB; offset += PAGE)
        for (int i = 0; i < STREAMS; i++)
            expect_object(objects[i], offset, PAGE, 1);
    for (int i = 0; i < STREAMS; i++) {
        expect_ok(quire_close(objects[i]));
        fetched += stores[i]->tap[STORE_READ].bytes;
        store_free(stores[i]);
    }
    expect_at_least(fetched, STREAMS * 4 * MIB + PAGE);
    expect_at_most(fetched, STREAMS * 4 * MIB + 16 * MIB / 8);
    end_cache(cache);
}

TEST(random_reads_fetch_only_what_they_ask_for)
{
    const uint64_t reads = 2000;
    struct rng rng = rng_start(0);

    for (uint64_t pages = 1; pages <= 8; pages *= 2) {
        struct rig rig = start_reader(16 * MIB, NULL);

        for (uint64_t i = 0; i < reads; i++)
            expect_object(rig.object, rng_below(&rng, GIB / PAGE) * PAGE, pages * PAGE, 1);
        expect_at_most(fetched_in_all(&rig), reads * pages * PAGE * 105 / 100);
    }
}

TEST(random_advice_stops_read_ahead_until_normal)
{
    struct rig rig = start_reader(16 * MIB, NULL);

    expect_ok(quire_advise(rig.object, 0, 0, QUIRE_RANDOM));
    expect_ok(quire_advise(rig.object, 0, 0, QUIRE_NOREUSE));
    read_in_steps(rig.object, 0, MIB, PAGE);
    expect_equal(counter(rig.cache, "backing_read_bytes"), MIB);
    expect_ok(quire_advise(rig.object, 0, 0, QUIRE_NORMAL));
    read_in_steps(rig.object, MIB, MIB, PAGE);
    await(rig.store->tap[STORE_READ].bytes > 2 * MIB);
    rig_end(&rig);
}

TEST(sequential_advice_reads_ahead_at_once_for_its_own_handle)
{
    quire_cache *cache = make_cache(16 * MIB, NULL);
    const char *path = scratch_file("data", 4 * MIB, 1);
    quire_object *stream = open_file(cache, path, O_RDONLY, 0);
    quire_object *other = open_file(cache, path, O_RDONLY, 0);

    expect_ok(quire_advise(stream, 0, 0, QUIRE_SEQUENTIAL));
    expect_object(other, MIB, 1, 1);
    expect_equal(counter(cache, "resident_pages"), 1);
    expect_object(stream, 2 * MIB, 1, 1);
    await_counter(cache, "resident_pages", 4, UINT64_MAX);
    expect_ok(quire_close(other));
    end_both(cache, stream);
}

TEST(a_failed_read_ahead_troubles_only_who_asks_for_the_page)
{
    struct rig rig = start_reader(16 * MIB, NULL);
    char byte;

    store_aim(rig.store, STORE_READ, 2 * MIB + 5 * PAGE, PAGE);
    rig.store->tap[STORE_READ].error = EIO;
    read_in_steps(rig.object, 0, 2 * MIB + 5 * PAGE, PAGE);
    expect_equal(quire_read(rig.object, &byte, 1, 2 * MIB + 5 * PAGE), -EIO);
    read_in_steps(rig.object, 2 * MIB + 6 * PAGE, MIB, PAGE);
    rig_end(&rig);
}

TEST(willneed_fetches_without_waiting)
{
    struct rig rig = rig_start("read_ahead=0", MIB, NULL);

    rig.store->tap[STORE_READ].held = true;
    expect_ok(quire_advise(rig.object, PAGE + 1, 3 * PAGE, QUIRE_WILLNEED));
    expect_ok(quire_advise(rig.object, GIB, PAGE, QUIRE_WILLNEED));
    await(rig.store->tap[STORE_READ].bytes == 4 * PAGE);
    rig.store->tap[STORE_READ].held = false;
    expect_object(rig.object, PAGE, 4 * PAGE, 1);
    expect_equal(fetched_in_all(&rig), 4 * PAGE);
}

TEST(willneed_of_many_budgets_does_not_wait_either)
{
    struct rig rig = start_reader(LEAST_BUDGET, NULL);
    quire_object *other = open_file(rig.cache, scratch_file("data", MIB, 1), O_RDONLY, 0);

    rig.store->tap[STORE_READ].held = true;
    expect_ok(quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_WILLNEED));
    expect_object(other, 0, MIB, 1);
    rig.store->tap[STORE_READ].held = false;
    expect_ok(quire_close(other));
    rig_end(&rig);
}

TEST(dontneed_skips_pinned_and_partly_covered_pages)
{
    struct rig rig = rig_start("read_ahead=0", 8 * PAGE, NULL);
    struct quire_span span = pin_whole(rig.object, 3 * PAGE, 1, 0);

    expect_object(rig.object, 0, 8 * PAGE, 1);
    expect_ok(quire_advise(rig.object, 1, 7 * PAGE, QUIRE_DONTNEED));
    expect_equal(counter(rig.cache, "resident_pages"), 3);
    expect_object(rig.object, 0, PAGE, 1);
    expect_object(rig.object, 7 * PAGE, PAGE, 1);
    expect_pattern(span.data, 1, 3 * PAGE, 1);
    quire_unpin(&span);
    expect_equal(fetched_in_all(&rig), 8 * PAGE);
}

TEST(dontneed_loses_no_dirty_page)
{
    struct rig rig = rig_start("dirty_age=off", 8 * PAGE, NULL);

    object_write(rig.object, 0, 8 * PAGE, 2);
    rig.store->tap[STORE_WRITE].error = EIO;
    (void)quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_DONTNEED);
    expect_object(rig.object, 0, 8 * PAGE, 2);
    rig.store->tap[STORE_WRITE].error = 0;
    expect_ok(quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    expect_object(rig.object, 0, 8 * PAGE, 2);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_store(rig.store, 0, 8 * PAGE, 2);
    rig_end(&rig);
}

TEST(noreuse_leaves_others_pages_alone)
{
    struct rig scan = start_reader(16 * MIB, NULL);
    struct store *store = store_new_computed(8 * MIB, 1);
    quire_object *kept = store_open(store, scan.cache, NULL);

    expect_object(kept, 0, 8 * MIB, 1);
    expect_ok(quire_advise(scan.object, 0, 0, QUIRE_NOREUSE));
    expect_ok(quire_advise(scan.object, 0, 0, QUIRE_SEQUENTIAL));
    read_in_steps(scan.object, 0, 48 * MIB, 8 * PAGE);
    expect_object(kept, 0, 8 * MIB, 1);
    expect_at_most(store->tap[STORE_READ].bytes, 8 * MIB * 105 / 100);
    expect_ok(quire_close(kept));
    store_free(store);
    rig_end(&scan);
}
