/* The caller's own pagers, and after_read. */
#include "support/store.h"

TEST(a_pager_is_resized_before_it_is_written_and_closed_once)
{
    struct rig rig = rig_start(NULL, PAGE + 7, NULL);

    /* The table was copied. The store itself checks each range against its size. */
    memset(&rig.store->pager, 0, sizeof rig.store->pager);
    expect_object(rig.object, 0, PAGE + 7, 1);
    object_write(rig.object, 3 * PAGE, 9, 2);
    expect_object(rig.object, PAGE + 7, 2 * PAGE - 7, 0);
    end_both(rig.cache, rig.object);
    expect_equal(rig.store->size, 3 * PAGE + 9);
    expect_store(rig.store, 3 * PAGE, 9, 2);
    expect_equal(rig.store->tap[STORE_CLOSE].calls, 1);
    store_free(rig.store);
}

TEST(a_pager_without_write_is_read_only)
{
    struct rig rig = {make_cache(LEAST_BUDGET, NULL), store_new_computed(PAGE, 1), NULL};
    struct quire_span span;

    rig.store->pager.close = NULL;
    rig.object = store_open(rig.store, rig.cache, NULL);
    expect_equal(quire_write(rig.object, "x", 1, 0), -EBADF);
    expect_equal(quire_pin(rig.object, 0, 1, QUIRE_WRITE, &span), -EBADF);
    expect_equal(quire_discard(rig.object, 0, 1), -EBADF);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_object(rig.object, 0, PAGE, 1);
    rig_end(&rig);
}

TEST(a_pager_without_resize_has_a_fixed_size)
{
    struct rig rig = {make_cache(LEAST_BUDGET, NULL), store_new(PAGE + 10, 1), NULL};

    rig.store->pager.resize = NULL;
    rig.store->pager.flush = NULL;
    rig.object = store_open(rig.store, rig.cache, NULL);
    expect_equal(quire_write(rig.object, "x", 1, PAGE + 10), -ENOSPC);
    expect_equal(quire_truncate(rig.object, 0), -ENOTSUP);
    expect_equal(quire_truncate(rig.object, MIB), -ENOTSUP);
    object_write(rig.object, PAGE, 10, 2);
    expect_equal(quire_size(rig.object), PAGE + 10);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_DURABLE));
    expect_store(rig.store, PAGE, 10, 2);
    rig_end(&rig);
}

TEST(zeros_are_written_where_a_pager_cannot_discard)
{
    const uint64_t size = 2 * LEAST_BUDGET + 50;

    for (int missing = 0; missing < 2; missing++) {
        struct rig rig = {make_cache(LEAST_BUDGET, NULL), store_new(size, 1), NULL};

        rig.store->tap[STORE_DISCARD].error = ENOTSUP;
        if (missing)
            rig.store->pager.discard = NULL;
        rig.object = store_open(rig.store, rig.cache, NULL);
        expect_ok(quire_discard(rig.object, 9, GIB));
        expect_object(rig.object, 9, size - 9, 0);
        expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
        expect_store(rig.store, 0, 9, 1);
        expect_store(rig.store, 9, size - 9, 0);
        rig_end(&rig);
    }
}

struct verifier {
    _Atomic uint64_t bytes;
    _Atomic uint64_t bad_offset;
    atomic_bool held;
    atomic_bool waiting;
};

static int verify(void *context, uint64_t offset, const void *page, size_t length)
{
    struct verifier *verifier = context;

    expect_equal(offset % PAGE, 0);
    expect_at_most(length, PAGE);
    expect_pattern(page, length, offset, 1);
    verifier->bytes += length;
    verifier->waiting = true;
    await(!verifier->held);
    return offset == verifier->bad_offset ? -EBADMSG : 0;
}

static quire_object *open_verified(quire_cache *cache, uint64_t size, uint64_t map_size,
                                   struct verifier *verifier)
{
    struct quire_object_options options = {
        .struct_size = sizeof options, .map_size = map_size, .context = verifier, .after_read = verify};
    quire_object *object;

    expect_ok(quire_open(cache, scratch_file("data", size, 1), O_RDWR, &options, &object));
    return object;
}

TEST(after_read_sees_each_page_once_with_its_true_length)
{
    for (uint64_t map_size = 0; map_size <= GIB; map_size += GIB) {
        struct verifier verifier = {.bad_offset = UINT64_MAX};
        quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
        quire_object *object = open_verified(cache, MIB + 10, map_size, &verifier);

        expect_object(object, 0, MIB + 10, 1);
        expect_object(object, 0, MIB + 10, 1);
        expect_equal(verifier.bytes, MIB + 10);
        end_both(cache, object);
    }
}

TEST(an_after_read_error_reaches_every_kind_of_reader_and_is_not_cached)
{
    for (uint64_t map_size = 0; map_size <= GIB; map_size += GIB) {
        struct verifier verifier = {.bad_offset = 3 * PAGE};
        quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
        quire_object *object = open_verified(cache, 8 * PAGE, map_size, &verifier);
        char *buf = test_alloc(8 * PAGE);
        struct quire_request request = {object, buf, 1, 3 * PAGE, 0};
        struct quire_span span;

        expect_error(quire_read(object, buf, 8 * PAGE, 0), EBADMSG, scratch_path("data"));
        expect_pattern(buf + 3 * PAGE, PAGE, 0, 0);
        expect_equal(quire_pin(object, 3 * PAGE, 1, 0, &span), -EBADMSG);
        expect_equal(quire_read_batch(&request, 1, 0), -EBADMSG);
        expect_equal(quire_write(object, "x", 1, 3 * PAGE), -EBADMSG);
        expect_object(object, 0, 3 * PAGE, 1);
        expect_object(object, 4 * PAGE, 4 * PAGE, 1);
        expect_equal(counter(cache, "resident_pages"), 7);
        verifier.bad_offset = UINT64_MAX;
        expect_object(object, 0, 8 * PAGE, 1);
        free(buf);
        end_both(cache, object);
    }
}

TEST(nobody_sees_a_page_before_after_read_returns)
{
    struct verifier verifier = {.bad_offset = 0, .held = true};
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    struct call call = {.object = open_verified(cache, PAGE, 0, &verifier), .length = PAGE};
    struct quire_span span;

    task_start(&call.task, call_read, &call);
    await(verifier.waiting);
    expect_equal(quire_pin(call.object, 0, 1, QUIRE_NOWAIT, &span), -EAGAIN);
    verifier.held = false;
    expect_equal(task_finish(&call.task), -EBADMSG);
    end_both(cache, call.object);
}

/* A pager and callbacks that call into their own cache, and into another. */
struct meddler {
    quire_cache *cache;
    quire_object *sibling;
    quire_object *elsewhere;
    atomic_int calls;
};

static int meddle(void *context)
{
    struct meddler *meddler = context;
    struct quire_request request = {.object = meddler->sibling, .length = 1};
    struct quire_span span;
    quire_object *object;
    char byte = 0;

    /* First the other cache, whose own callbacks must not clear the guard on this one. */
    expect_ok(quire_refresh(meddler->elsewhere, 0, QUIRE_TO_END));
    expect_object(meddler->elsewhere, 0, PAGE, 1);
    expect_equal(quire_read(meddler->sibling, &byte, 1, 0), -EDEADLK);
    expect_equal(quire_read(meddler->sibling, &byte, 1, 4 * PAGE), -EDEADLK);
    expect_equal(quire_write(meddler->sibling, &byte, 1, 0), -EDEADLK);
    expect_equal(quire_read_batch(&request, 1, 0), -EDEADLK);
    expect_equal(quire_pin(meddler->sibling, 0, 1, 0, &span), -EDEADLK);
    expect_equal(sync_all(meddler->sibling, QUIRE_SYNC_WRITTEN), -EDEADLK);
    expect_equal(quire_truncate(meddler->sibling, 0), -EDEADLK);
    expect_equal(quire_close(meddler->sibling), -EDEADLK);
    expect_equal(quire_open_anonymous(meddler->cache, PAGE, NULL, &object), -EDEADLK);
    meddler->calls++;
    return 0;
}

static int meddle_in_transfer(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    for (int i = 0; i < count; offset += iov[i++].iov_len)
        expect_at_most(offset, PAGE);
    return meddle(context);
}

static int meddle_after_read(void *context, uint64_t offset, const void *page, size_t length)
{
    return meddle_in_transfer(context, &(struct iovec){(void *)page, length}, 1, offset);
}

static int meddle_before_write(void *context, uint64_t offset, void *page, size_t length)
{
    return meddle_after_read(context, offset, page, length);
}

static int meddle_in_resize(void *context, uint64_t size)
{
    expect_equal(size, 0);
    return meddle(context);
}

static void meddle_in_close(void *context)
{
    meddle(context);
}

TEST(callbacks_may_use_another_cache_but_not_their_own)
{
    struct rig own = rig_start("read_ahead=0", 8 * PAGE, NULL);
    struct rig other = rig_start(NULL, PAGE, NULL);
    struct meddler meddler = {own.cache, own.object, other.object, 0};
    struct quire_pager pager = {sizeof pager,   meddle_in_transfer, meddle_in_transfer,
                                meddle,         meddle_in_resize,   NULL,
                                meddle_in_close};
    struct quire_object_options options = {.struct_size = sizeof options,
                                           .context = &meddler,
                                           .after_read = meddle_after_read,
                                           .before_write = meddle_before_write};
    quire_object *object;

    expect_object(own.object, 0, PAGE, 1);
    expect_ok(quire_open_pager(own.cache, &pager, &meddler, PAGE, &options, &object));
    object_write(object, 0, 1, 2);
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    expect_ok(quire_truncate(object, 0));
    expect_ok(quire_close(object));
    expect_equal(meddler.calls, 7);
    expect_object(own.object, 0, 8 * PAGE, 1);
    rig_end(&own);
    rig_end(&other);
}

static int give_a_count(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)offset;
    return (int)vector_length(iov, count) / 2;
}

TEST(a_positive_result_from_a_pager_is_no_success)
{
    struct quire_pager pager = {.struct_size = sizeof pager, .read = give_a_count, .write = give_a_count};
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object;
    char byte;

    expect_ok(quire_open_pager(cache, &pager, NULL, PAGE, NULL, &object));
    expect_at_most(quire_read(object, &byte, 1, 0), -1);
    object_write(object, 0, PAGE, 2);
    expect_at_most(sync_all(object, QUIRE_SYNC_WRITTEN), -1);
    expect_ok(quire_abandon(object));
    end_cache(cache);
}
