#include "soak/subject.h"

#include "soak/backing.h"
#include "soak/trouble.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FAR_BOUNDARY (UINT64_C(1) << 34)

static const struct {
    const char *name;
    enum kind kind;
    unsigned traits;
} kinds[SUBJECTS] = {
    {"the file", KIND_FILE, 0},
    {"the file with a window", KIND_FILE, TRAIT_WINDOW},
    {"the transient file", KIND_FILE, TRAIT_TRANSIENT | TRAIT_CALLBACKS},
    {"the transient file with a window", KIND_FILE, TRAIT_TRANSIENT | TRAIT_WINDOW},
    {"the sparse file", KIND_FILE, TRAIT_FAR},
    {"the file with a short window", KIND_FILE, TRAIT_WINDOW | TRAIT_SHORT_WINDOW | TRAIT_CALLBACKS},
    {"the anonymous memory", KIND_ANONYMOUS, 0},
    {"the anonymous memory with a window", KIND_ANONYMOUS, TRAIT_WINDOW | TRAIT_FAR},
    {"the pager", KIND_PAGER, TRAIT_CALLBACKS},
    {"the pager without discard", KIND_PAGER, TRAIT_NO_DISCARD},
    {"the pager with a window", KIND_PAGER, TRAIT_WINDOW},
};

static int visit_page(const struct subject *subject, uint64_t offset, size_t length, int error)
{
    size_t page_size = subject->round->plan->page_size;

    if (offset % page_size != 0 || length == 0 || length > page_size || offset + length > subject->capacity)
        soak_fail("a callback of %s got %#zx bytes at %#" PRIx64, subject->name, length, offset);
    return trouble_visit(error);
}

static int after_read(void *context, uint64_t offset, const void *page, size_t length)
{
    (void)page;
    return visit_page(context, offset, length, -EBADMSG);
}

static int before_write(void *context, uint64_t offset, void *page, size_t length)
{
    (void)page;
    return visit_page(context, offset, length, -EIO);
}

quire_object *subject_open(struct worker *worker, struct subject *subject, int access)
{
    struct quire_object_options options = {.struct_size = sizeof options, .group = subject->group};
    bool inherit = subject->handle && one_in(worker, 2);
    quire_object *handle = NULL;
    int result;

    if (subject->window)
        options.map_size = subject->origin + subject->window;
    if (subject->traits & TRAIT_CALLBACKS) {
        options.context = subject;
        options.after_read = after_read;
        options.before_write = before_write;
    }
    do {
        if (subject->kind == KIND_ANONYMOUS)
            result = quire_open_anonymous(subject->round->cache, subject->origin + subject->size, &options,
                                          &handle);
        else
            result =
                backing_open(subject->store, access, one_in(worker, 2), inherit ? NULL : &options, &handle);
    } while (!succeeded(result, "open", subject->name));
    return handle;
}

void subject_close(struct subject *subject, quire_object *handle)
{
    for (;;) {
        unsigned ended = subject->pins_ended;
        int result = quire_close(handle);

        /* A close writes pages out, so it gives up on another handle's QUIRE_HOLD as a sync does. */
        if (result == -EBUSY && subject_was_pinned(subject, ended))
            continue;
        if (succeeded(result, "close", subject->name))
            return;
    }
}

uint8_t *subject_map(struct subject *subject, quire_object *handle, unsigned flags)
{
    void *address;

    if (!subject->window || !subject->round->can_map ||
        !succeeded(quire_map(handle, flags, &address), "map", subject->name))
        return NULL;
    return (uint8_t *)address + subject->origin;
}

void subject_unmap(struct subject *subject)
{
    while (subject->mapping && !succeeded(quire_unmap(subject->handle), "unmap", subject->name))
        continue;
    subject->mapping = NULL;
}

void subject_read(struct worker *worker, struct subject *subject, quire_object *handle, size_t length,
                  uint64_t offset)
{
    ssize_t got;

    do
        got = quire_read(handle, worker->buffer, length, subject->origin + offset);
    while (!succeeded(got, "read", subject->name));
    if ((size_t)got != length)
        soak_fail("a read of %#zx bytes at %#" PRIx64 " of %s gave %#zx", length, offset, subject->name,
                  (size_t)got);
}

void subject_compare(struct worker *worker, struct subject *subject, const char *source, const uint8_t *bytes,
                     size_t length, uint64_t offset)
{
    const uint8_t *model = subject->model + offset;
    size_t page_size = subject->round->plan->page_size;
    size_t first = 0;
    size_t last = length - 1;

    worker->bytes_compared += length;
    if (memcmp(bytes, model, length) == 0)
        return;
    while (bytes[first] == model[first])
        first++;
    while (bytes[last] == model[last])
        last--;

    uint64_t page = (offset + first) / page_size * page_size;
    claims_print(&subject->claims, page, page + page_size);
    soak_fail("thread %u: %s of %s (size %#" PRIx64 ", %s) differs from %#" PRIx64 " to %#" PRIx64
              ": first %#x for %#x, last %#x for %#x",
              worker->number, source, subject->name, atomic_load(&subject->size),
              subject->mapping ? "mapped" : "no standing mapping", offset + first, offset + last,
              bytes[first], model[first], bytes[last], model[last]);
}

void subject_compare_store(struct worker *worker, struct subject *subject, uint64_t length, uint64_t offset,
                           bool durable)
{
    for (uint64_t at = offset; at < offset + length; at += STEP_MAX_BYTES) {
        size_t piece = lesser(STEP_MAX_BYTES, offset + length - at);

        backing_peek(subject->store, worker->buffer, piece, at, durable);
        subject_compare(worker, subject, durable ? "what a power cut leaves" : "the store", worker->buffer,
                        piece, at);
    }
}

void subject_compare_whole_store(struct worker *worker, struct subject *subject)
{
    uint64_t size = backing_size(subject->store);

    if (size != subject->size)
        soak_fail("the store of %s has %#" PRIx64 " bytes, not %#" PRIx64, subject->name, size,
                  atomic_load(&subject->size));
    subject_compare_store(worker, subject, size, 0, false);
}

bool subject_cut_power(struct worker *worker, struct subject *subject)
{
    struct promises *promises = &subject->promises;

    os_mutex_lock(&promises->lock);
    unsigned count = promises->count;
    for (const struct promise *each = promises->ranges; each < promises->ranges + count; each++)
        subject_compare_store(worker, subject, each->end - each->start, each->start, true);
    os_mutex_unlock(&promises->lock);
    return count > 0;
}

struct parked_pin subject_unpark(struct subject *subject)
{
    os_mutex_lock(&subject->parked_lock);
    struct parked_pin pin = subject->parked;
    subject->parked = (struct parked_pin){0};
    os_mutex_unlock(&subject->parked_lock);
    return pin;
}

void subject_unpin(struct subject *subject, struct quire_span *span)
{
    if (!span->data)
        return;
    quire_unpin(span);
    subject->pins_ended++;
}

bool subject_was_pinned(struct subject *subject, unsigned ended_before)
{
    return subject->pins_begun != ended_before;
}

static void subject_create(struct worker *worker, struct subject *subject, unsigned index)
{
    struct round *round = worker->round;
    /* All together, nearly three budgets. */
    uint64_t nominal =
        round_up(round->budget / 4 * SUBJECTS / round->subject_count, 4 * round->plan->page_size);

    subject->name = kinds[index].name;
    subject->kind = kinds[index].kind;
    subject->traits = kinds[index].traits;
    subject->round = round;
    subject->group = round->groups[index % COUNT_OF(round->groups)];
    subject->capacity = nominal + rng_below(&worker->rng, round->plan->page_size);
    subject->origin = subject->traits & TRAIT_FAR ? FAR_BOUNDARY - nominal / 2 : 0;
    if (subject->traits & TRAIT_WINDOW)
        subject->window = subject->traits & TRAIT_SHORT_WINDOW ? nominal / 4 * 3 : subject->capacity;
    subject->model = test_alloc(subject->capacity);
    subject->size = nominal / 2 + rng_below(&worker->rng, nominal / 2);
    claims_init(&subject->claims);
    if (subject->kind != KIND_ANONYMOUS) {
        subject->store = backing_create(subject);
        pattern_fill(subject->model, subject->size, 0, rng_next(&worker->rng));
        backing_poke(subject->store, subject->model, subject->size, 0);
        promises_add(&subject->promises, 0, subject->size);
    }
    if (!(subject->traits & TRAIT_TRANSIENT)) {
        subject->handle = subject_open(worker, subject, O_RDWR);
        subject->mapping = subject_map(subject, subject->handle, QUIRE_WRITE);
    }
}

void subjects_create(struct worker *worker)
{
    struct round *round = worker->round;
    unsigned made = 0;

    for (unsigned index = 0; index < SUBJECTS; index++) {
        if (rng_below(&worker->rng, SUBJECTS - index) < round->subject_count - made)
            subject_create(worker, &round->subjects[made++], index);
    }
}

void subject_destroy(struct worker *worker, struct subject *subject)
{
    struct parked_pin parked = subject_unpark(subject);
    quire_object *handle = subject->handle ? subject->handle : subject_open(worker, subject, O_RDONLY);

    subject_unpin(subject, &parked.span);
    for (uint64_t at = 0; at < subject->size; at += STEP_MAX_BYTES) {
        size_t piece = lesser(STEP_MAX_BYTES, subject->size - at);

        subject_read(worker, subject, handle, piece, at);
        subject_compare(worker, subject, "the last read", worker->buffer, piece, at);
    }
    subject_unmap(subject);
    subject_close(subject, handle);
    if (subject->store) {
        subject_compare_whole_store(worker, subject);
        subject_cut_power(worker, subject);
        backing_destroy(subject->store);
    }
    claims_destroy(&subject->claims);
    free(subject->model);
}
