/* A pin that is only posted in its thread's lane is as good as one that is counted in its page. */
#include "support/inside.h"
#include "support/store.h"

#define SIZE (3 * LEAST_BUDGET)

/* A page's first pins are counted. */
static struct quire_span post(quire_object *object, uint64_t offset)
{
    struct quire_span span = {0};

    for (int tries = 0; tries < 4 && !is_posted(&span); tries++) {
        quire_unpin(&span);
        span = pin_whole(object, offset, PAGE, 0);
    }
    expect(is_posted(&span));
    return span;
}

static int cut_off(quire_object *object)
{
    return quire_truncate(object, 0);
}

static int discard_all(quire_object *object)
{
    return quire_discard(object, 0, QUIRE_TO_END);
}

static int refresh_all(quire_object *object)
{
    return quire_refresh(object, 0, QUIRE_TO_END);
}

TEST(a_post_keeps_its_page_and_its_handle_busy)
{
    int (*const calls[])(quire_object * object) = {cut_off, discard_all, refresh_all, quire_close,
                                                   quire_abandon};

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct rig rig = rig_start(NULL, SIZE, NULL);
        struct quire_span span = post(rig.object, PAGE);

        expect_error(calls[i](rig.object), EBUSY, "unpin");
        expect_pattern(span.data, PAGE, PAGE, 1);
        quire_unpin(&span);
        expect_ok(cut_off(rig.object));
        rig_end(&rig);
    }
}

TEST(a_posted_page_outlasts_advice_and_a_scan)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    struct quire_span span = post(rig.object, 0);

    expect_ok(quire_advise(rig.object, 0, QUIRE_TO_END, QUIRE_DONTNEED));
    expect_equal(counter(rig.cache, "resident_pages"), 1);
    quire_unpin(&span);
    span = post(rig.object, 0);
    for (int pass = 0; pass < 3; pass++)
        expect_object(rig.object, PAGE, SIZE - PAGE, 1);
    expect_pattern(span.data, PAGE, 0, 1);
    quire_unpin(&span);
    expect_equal(counter(rig.cache, "pinned_pages"), 0);
    rig_end(&rig);
}

TEST(a_post_counts_towards_pin_limit)
{
    struct rig rig = rig_start(NULL, SIZE, NULL);
    const uint64_t limit = counter(rig.cache, "pin_limit");
    struct quire_span *spans = test_alloc(limit * sizeof *spans);
    struct quire_span extra;

    spans[0] = post(rig.object, 0);
    for (uint64_t i = 1; i < limit; i++)
        spans[i] = pin_whole(rig.object, i * PAGE, PAGE, 0);
    expect_error(quire_pin(rig.object, limit * PAGE, PAGE, 0, &extra), ENOBUFS, "pin_limit");
    expect_equal(counter(rig.cache, "pinned_pages"), limit);

    /* Its end makes room for one page, and the page that it leaves cannot be posted past the limit. */
    quire_unpin(&spans[0]);
    spans[0] = pin_whole(rig.object, limit * PAGE, PAGE, 0);
    expect_error(quire_pin(rig.object, 0, PAGE, 0, &extra), ENOBUFS, "pin_limit");
    for (uint64_t i = 0; i < limit; i++)
        quire_unpin(&spans[i]);
    free(spans);
    rig_end(&rig);
}

struct handover {
    quire_object *object;
    struct quire_span span;
};

static int64_t post_and_exit(void *argument)
{
    struct handover *handover = argument;

    handover->span = post(handover->object, 0);
    return 0;
}

TEST(another_thread_may_end_a_post_whether_or_not_it_was_counted)
{
    for (int is_counted = 0; is_counted < 2; is_counted++) {
        struct rig rig = rig_start(NULL, SIZE, NULL);
        struct handover handover = {.object = rig.object};
        struct task poster;

        expect_object(rig.object, 0, PAGE, 1); /* so that this thread has a lane of its own */
        task_start(&poster, post_and_exit, &handover);
        task_finish(&poster);
        expect_error(quire_close(rig.object), EBUSY, "1 pins");
        if (is_counted)
            expect_equal(counter(rig.cache, "pinned_pages"), 1);
        quire_unpin(&handover.span);
        expect_equal(counter(rig.cache, "pinned_pages"), 0);
        expect_ok(cut_off(rig.object));
        rig_end(&rig);
    }
}
