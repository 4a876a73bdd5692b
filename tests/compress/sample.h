/* Pages that compress as far as a test wants, and anonymous objects that are full of them. */
#ifndef QUIRE_TEST_SAMPLE_H
#define QUIRE_TEST_SAMPLE_H

#include "support/faults.h"
#include "support/support.h"

/* How much of a page is noise. The rest is zeros. */
enum texture {
    FOURFOLD, /* a quarter, less what lz4 adds */
    NOISE,
    MIXED, /* anything from none to all */
};

/* A page's bytes depend on its number and its version. Version 0 is zeros. */
void sample_fill(void *page, size_t size, enum texture texture, uint64_t index, uint32_t version);

struct sample {
    quire_cache *cache;
    quire_object *object;
    uint64_t page_size, pages;
    enum texture texture;
    uint32_t *versions; /* what each page should hold */
    uint8_t *bytes;     /* its mapping, through which pages are then written and read; or NULL */
};

/* Skips the test if the library that `settings` needs is missing. */
quire_cache *make_compressing_cache(uint64_t budget, const char *settings);

struct sample sample_open(quire_cache *cache, uint64_t size, enum texture texture, bool is_mapped);
void sample_close(struct sample *sample);

/* That, and the end of its cache. */
void sample_end(struct sample *sample);

/* Writes a page's next version. 0 or the error. Threads may use different pages at once. */
int sample_try_write(const struct sample *sample, uint64_t index);
void sample_write(const struct sample *sample, uint64_t first, uint64_t end);
void sample_discard(const struct sample *sample, uint64_t first, uint64_t end);

/* Reads pages, some at a time, and compares them. */
void sample_expect(const struct sample *sample, uint64_t first, uint64_t end);

/* That for all pages, in order and at random, and then the invariant checker. */
void sample_expect_all(const struct sample *sample);

#endif
