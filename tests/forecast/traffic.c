#include "forecast/traffic.h"

static int do_nothing(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)iov;
    (void)count;
    (void)offset;
    return 0;
}

quire_object *open_idle(quire_cache *cache)
{
    static const struct quire_pager pager = {
        .struct_size = sizeof pager, .read = do_nothing, .write = do_nothing};
    quire_object *object = NULL;

    expect_ok(quire_open_pager(cache, &pager, NULL, TIB, NULL, &object));
    return object;
}

struct site site_start(uint64_t budget, const char *settings)
{
    quire_cache *cache = make_cache(budget, settings);

    return (struct site){cache, open_idle(cache)};
}

void site_end(struct site site)
{
    end_both(site.cache, site.object);
}

void read_page(quire_object *object, uint64_t page)
{
    char byte;

    expect_equal(quire_read(object, &byte, 1, page * PAGE), 1);
}

void read_loop(quire_object *object, uint64_t pages, unsigned passes)
{
    for (uint64_t i = 0; i < pages * passes; i++)
        read_page(object, i % pages);
}

void read_skewed(quire_object *object, uint64_t pages, uint64_t count, struct rng *rng)
{
    for (uint64_t i = 0; i < count; i++)
        read_page(object, rng_below(rng, 1 + rng_below(rng, 1 + rng_below(rng, pages))));
}

uint64_t accesses(quire_cache *cache)
{
    return counter(cache, "hits") + counter(cache, "misses");
}

uint64_t reported(quire_cache *cache, enum quire_format format, const char *key)
{
    char *report = report_text(cache, format);

    expect_text(report, key);
    uint64_t number = strtoull(strstr(report, key) + strlen(key), NULL, 10);
    free(report);
    return number;
}

bool report_has(quire_cache *cache, enum quire_format format, const char *part)
{
    char *report = report_text(cache, format);
    bool has = strstr(report, part) != NULL;

    free(report);
    return has;
}
