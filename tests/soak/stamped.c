#include "soak/stamped.h"

#include "soak/trouble.h"

#include <inttypes.h>
#include <stdlib.h>

enum { PAGES = 24, BURST = 24, PAGE_SHIFT = 48 };

static const char name[] = "a stamped object";

struct stamped {
    quire_object *handle;
    size_t page_size;
    struct stamped_page {
        atomic_bool writing;
        _Atomic uint64_t begun; /* versions; 0 is a page of zeros */
        _Atomic uint64_t written;
    } pages[PAGES];
};

struct stamped *stamped_create(struct round *round, bool window)
{
    struct stamped *stamped = test_alloc(sizeof *stamped);
    struct quire_object_options options = {.struct_size = sizeof options,
                                           .map_size = window ? QUIRE_TO_END : 0};

    stamped->page_size = round->plan->page_size;
    succeeded(quire_open_anonymous(round->cache, PAGES * stamped->page_size, &options, &stamped->handle),
              "open", name);
    return stamped;
}

void stamped_destroy(struct stamped *stamped)
{
    succeeded(quire_close(stamped->handle), "close", name);
    free(stamped);
}

static uint64_t stamp(uint64_t number, uint64_t version)
{
    return version == 0 ? 0 : (number + 1) << PAGE_SHIFT | version;
}

static void write_page(struct stamped *stamped, uint64_t number, uint64_t *words)
{
    struct stamped_page *page = &stamped->pages[number];

    if (atomic_exchange(&page->writing, true))
        return;

    uint64_t version = ++page->begun;
    for (size_t i = 0; i < stamped->page_size / sizeof *words; i++)
        words[i] = stamp(number, version);
    if (succeeded(quire_write(stamped->handle, words, stamped->page_size, number * stamped->page_size),
                  "write", name))
        page->written = version;
    page->writing = false;
}

static void read_page(struct stamped *stamped, uint64_t number, uint64_t *words)
{
    struct stamped_page *page = &stamped->pages[number];
    uint64_t oldest = page->written;

    if (!succeeded(quire_read(stamped->handle, words, stamped->page_size, number * stamped->page_size),
                   "read", name))
        return;

    uint64_t newest = page->begun;
    if (words[0] < stamp(number, oldest) || words[0] > stamp(number, newest) ||
        words[0] != stamp(number, words[0] % (UINT64_C(1) << PAGE_SHIFT)))
        soak_fail("page %" PRIu64 " of %s read as %#" PRIx64 ", outside versions %#" PRIx64 " to %#" PRIx64,
                  number, name, words[0], oldest, newest);
    for (size_t i = 1; i < stamped->page_size / sizeof *words; i++) {
        if (words[i] != words[0])
            soak_fail("a read of page %" PRIu64 " of %s was torn at word %zu: %#" PRIx64 ", then %#" PRIx64,
                      number, name, i, words[0], words[i]);
    }
}

void op_race(struct step *step)
{
    struct worker *worker = step->worker;
    struct stamped *stamped = worker->round->stamped[one_in(worker, 2)];
    uint64_t number = one_in(worker, 4) ? rng_below(&worker->rng, PAGES) : 0;
    void *words = worker->buffer;

    for (unsigned i = 0; i < BURST; i++) {
        if (one_in(worker, 3))
            write_page(stamped, number, words);
        else
            read_page(stamped, number, words);
    }
}
