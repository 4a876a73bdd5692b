/* Short forms of the calls that every test makes. */
#include "support/support.h"

#include <inttypes.h>

#include "api/check.h"
#include "support/inside.h"
#include "support/store.h"

enum { CHUNK = 256 * 1024 };

quire_cache *make_cache(uint64_t budget, const char *settings)
{
    quire_cache *cache = NULL;

    expect_ok(quire_create(budget, settings, &cache));
    if (!settings || !strstr(settings, "swap_dir"))
        expect_ok(quire_set(cache, "swap_dir", scratch_dir()));
    return cache;
}

void check_cache(quire_cache *cache)
{
    const char *broken = cache_check(cache);

    if (broken)
        fail_because("broken invariant: %s", broken);
}

void end_cache(quire_cache *cache)
{
    check_cache(cache);
    expect_ok(quire_destroy(cache));
}

void end_both(quire_cache *cache, quire_object *object)
{
    check_cache(cache);
    expect_ok(quire_close(object));
    end_cache(cache);
}

uint64_t counter(quire_cache *cache, const char *name)
{
    uint64_t value = 0;

    expect_ok(quire_counter(cache, name, &value));
    return value;
}

void await_counter(quire_cache *cache, const char *name, uint64_t least, uint64_t most)
{
    for (uint64_t start = now_ms();; sleep_ms(1)) {
        uint64_t value = counter(cache, name);

        if (value >= least && value <= most)
            return;
        if (now_ms() - start > PATIENCE_MS)
            fail_because("%s stays at %" PRIu64 ", outside %" PRIu64 "..%" PRIu64, name, value, least, most);
    }
}

char *report_text(quire_cache *cache, enum quire_format format)
{
    for (size_t size = 16 * KIB;; size *= 2) {
        char *text = test_alloc(size);
        ssize_t length = quire_report(cache, format, text, size);

        expect_at_least(length, 1);
        if ((size_t)length < size)
            return text;
        free(text);
    }
}

struct quire_object_options window_options(uint64_t map_size)
{
    return (struct quire_object_options){.struct_size = sizeof(struct quire_object_options),
                                         .map_size = map_size};
}

quire_object *open_file(quire_cache *cache, const char *path, int flags, uint64_t map_size)
{
    struct quire_object_options options = window_options(map_size);
    quire_object *object = NULL;

    expect_ok(quire_open(cache, path, flags, map_size ? &options : NULL, &object));
    return object;
}

void *try_map(quire_object *object, unsigned flags)
{
    void *address = NULL;
    int result = quire_map(object, flags, &address);

    if (result == -ENOTSUP)
        return NULL;
    expect_ok(result);
    return address;
}

void object_write(quire_object *object, uint64_t offset, uint64_t length, uint64_t tag)
{
    void *buf = test_alloc(length < CHUNK ? length : CHUNK);

    for (uint64_t done = 0; done < length; done += CHUNK) {
        size_t step = length - done < CHUNK ? length - done : CHUNK;

        pattern_fill(buf, step, offset + done, tag);
        expect_equal(quire_write(object, buf, step, offset + done), step);
    }
    free(buf);
}

uint64_t object_match(quire_object *object, uint64_t offset, uint64_t length, uint64_t tag)
{
    void *buf = test_alloc(length < CHUNK ? length : CHUNK);
    uint64_t done = 0;

    for (size_t matched = CHUNK; matched == CHUNK && done < length; done += matched) {
        ssize_t got = quire_read(object, buf, length - done < CHUNK ? length - done : CHUNK, offset + done);

        expect_at_least(got, 0);
        matched = pattern_match(buf, (size_t)got, offset + done, tag);
    }
    free(buf);
    return done;
}

struct quire_span pin_whole(quire_object *object, uint64_t offset, size_t length, unsigned flags)
{
    struct quire_span span;

    expect_ok(quire_pin(object, offset, length, flags, &span));
    expect_equal(span.length, length);
    return span;
}

int sync_all(quire_object *object, enum quire_sync_level level)
{
    return quire_sync(object, 0, QUIRE_TO_END, level);
}

int64_t call_read(void *call)
{
    const struct call *asked = call;
    void *buf = test_alloc(asked->length);
    ssize_t got = quire_read(asked->object, buf, asked->length, asked->offset);

    if (got > 0)
        expect_pattern(buf, (size_t)got, asked->offset, asked->tag);
    free(buf);
    return got;
}

int64_t call_write(void *call)
{
    const struct call *asked = call;
    void *buf = test_alloc(asked->length);

    pattern_fill(buf, asked->length, asked->offset, asked->tag);
    ssize_t put = quire_write(asked->object, buf, asked->length, asked->offset);

    free(buf);
    return put;
}

int64_t call_overwrite(void *call)
{
    const struct call *asked = call;
    struct quire_span span;
    int error = quire_pin(asked->object, asked->offset, asked->length, QUIRE_WRITE | QUIRE_OVERWRITE, &span);

    quire_unpin(&span);
    return error;
}

int64_t call_sync(void *call)
{
    const struct call *asked = call;

    return quire_sync(asked->object, asked->offset, asked->length, asked->level);
}

void expect_store_gets_cached(struct store *store, quire_object *object, quire_object *rival)
{
    enum { MOST_PASSES = 12 };
    uint64_t missed = store->size;

    for (int pass = 0; pass < MOST_PASSES && missed > store->size / 10; pass++) {
        uint64_t before = store->tap[STORE_READ].bytes;

        expect_object(object, 0, store->size, store->tag);
        missed = store->tap[STORE_READ].bytes - before;
        /* A reader does not wait for another's slow store, so any number of passes could fit in one write. */
        await(!is_cleaning(rival));
    }
    expect_at_most(missed, store->size / 10);
}
