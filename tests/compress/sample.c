#include "compress/sample.h"

#include "mapping/mapped.h"

enum { PAGES_AT_ONCE = 24, LZ4_OVERHEAD = 40 };

void sample_fill(void *page, size_t size, enum texture texture, uint64_t index, uint32_t version)
{
    struct rng rng = {index << 32 | version};
    size_t noise = texture == FOURFOLD ? size / 4 - LZ4_OVERHEAD
                   : texture == NOISE  ? size
                                       : rng_below(&rng, size / 8 + 1) * 8;

    memset(page, 0, size);
    for (size_t at = 0; version && at < noise; at += sizeof(uint64_t))
        memcpy((char *)page + at, &(uint64_t){rng_next(&rng)}, sizeof(uint64_t));
}

quire_cache *make_compressing_cache(uint64_t budget, const char *settings)
{
    quire_cache *cache = NULL;
    int error = quire_create(budget, settings, &cache);

    if (error == -ENOENT)
        skip_because("%s", quire_last_error());
    expect_ok(error);
    expect_ok(quire_set(cache, "swap_dir", scratch_dir()));
    return cache;
}

struct sample sample_open(quire_cache *cache, uint64_t size, enum texture texture, bool is_mapped)
{
    struct sample sample = {.cache = cache, .page_size = counter(cache, "page_size"), .texture = texture};
    struct quire_object_options options = window_options(is_mapped ? size : 0);

    sample.pages = size / sample.page_size;
    sample.versions = test_alloc(sample.pages * sizeof *sample.versions);
    expect_ok(quire_open_anonymous(cache, size, &options, &sample.object));
    if (is_mapped) {
        sample.bytes = try_map(sample.object, QUIRE_WRITE);
        expect(sample.bytes);
    }
    return sample;
}

void sample_close(struct sample *sample)
{
    check_cache(sample->cache);
    if (sample->bytes)
        expect_ok(quire_unmap(sample->object));
    expect_ok(quire_close(sample->object));
    free(sample->versions);
}

void sample_end(struct sample *sample)
{
    sample_close(sample);
    end_cache(sample->cache);
}

int sample_try_write(const struct sample *sample, uint64_t index)
{
    size_t size = sample->page_size;
    void *page = test_alloc(size);
    ssize_t result = 0;

    sample_fill(page, size, sample->texture, index, sample->versions[index] + 1);
    if (sample->bytes) {
        mapped_stores_begin();
        memcpy(sample->bytes + index * size, page, size);
        mapped_stores_end();
    } else {
        result = quire_write(sample->object, page, size, index * size);
    }
    free(page);
    sample->versions[index] += result >= 0;
    return result < 0 ? (int)result : 0;
}

void sample_write(const struct sample *sample, uint64_t first, uint64_t end)
{
    for (uint64_t index = first; index < end; index++)
        if (sample_try_write(sample, index))
            fail_because("%s", quire_last_error());
}

void sample_discard(const struct sample *sample, uint64_t first, uint64_t end)
{
    expect_ok(quire_discard(sample->object, first * sample->page_size, (end - first) * sample->page_size));
    memset(sample->versions + first, 0, (end - first) * sizeof *sample->versions);
}

static void expect_run(const struct sample *sample, uint64_t first, uint64_t count)
{
    size_t size = sample->page_size;
    uint8_t *wanted = test_alloc((count + 1) * size);
    const uint8_t *got = sample->bytes ? sample->bytes + first * size : wanted + size;

    if (!sample->bytes)
        expect_equal(quire_read(sample->object, wanted + size, count * size, first * size), count * size);
    for (uint64_t i = 0; i < count; i++) {
        sample_fill(wanted, size, sample->texture, first + i, sample->versions[first + i]);
        if (memcmp(got + i * size, wanted, size) != 0)
            fail_because("page %llu is wrong", (unsigned long long)(first + i));
    }
    free(wanted);
}

void sample_expect(const struct sample *sample, uint64_t first, uint64_t end)
{
    for (; first < end; first += PAGES_AT_ONCE)
        expect_run(sample, first, end - first < PAGES_AT_ONCE ? end - first : PAGES_AT_ONCE);
}

void sample_expect_all(const struct sample *sample)
{
    struct rng rng = rng_start(0);

    sample_expect(sample, 0, sample->pages);
    for (int i = 0; i < 300; i++)
        expect_run(sample, rng_below(&rng, sample->pages), 1);
    check_cache(sample->cache);
}
