#include "access/batch.h"

#include "access/hit.h"
#include "access/read.h"

/* The table's entries are fetched first, all at once, and then what they lead to. */
static void prefetch_hits(const struct quire_request *requests, size_t count)
{
    for (const struct quire_request *request = requests; request < requests + count; request++) {
        const struct handle *handle = handle_of(request->object);

        if (request->result == BATCH_PENDING)
            __builtin_prefetch(lookaside_entry(handle, request->offset >> handle->shift));
    }
    for (const struct quire_request *request = requests; request < requests + count; request++) {
        const struct handle *handle = handle_of(request->object);

        if (request->result != BATCH_PENDING)
            continue;
        uint32_t id = guess_frame(handle, request->offset >> handle->shift);
        const char *source = pool_address(handle, spot_in(handle, id, request->length, request->offset));
        __builtin_prefetch(&handle->pages[id]);
        __builtin_prefetch(source);
        __builtin_prefetch(source + CACHE_LINE - 1);
    }
}

static ALWAYS_INLINE bool serve_hit(const struct quire_request *request, uint32_t lane)
{
    const struct handle *handle = handle_of(request->object);
    uint64_t index = request->offset >> handle->shift;
    size_t length = request->length;

    if (likely(request->buf && within_page(handle, length, request->offset))) {
        uint32_t id = guess_frame(handle, index);

        if (unlikely(!frame_has(&handle->pages[id], handle->owner, index)))
            id = find_frame(handle, index);
        if (likely(id != NO_FRAME && copy_out(handle, &handle->pages[id],
                                              spot_in(handle, id, length, request->offset), request->buf))) {
            handle_hit(handle, lane, index, id, 0);
            return true;
        }
        find_frame(handle, index);
    }

    /* Look before copying, so that the pages before a miss are not counted twice. */
    return read_cached(handle, lane, NULL, length, request->offset, NO_PAGE) == length &&
           read_cached(handle, lane, request->buf, length, request->offset, 0) == length;
}

bool batch_serve_hits(struct quire_request *requests, size_t count, uint32_t lane)
{
    bool served_all = true;

    prefetch_hits(requests, count);
    for (struct quire_request *request = requests; request < requests + count; request++) {
        if (request->result != BATCH_PENDING)
            continue;
        if (serve_hit(request, lane))
            request->result = (ssize_t)request->length;
        else
            served_all = false;
    }
    return served_all;
}

/* Whether a set's misses are adjacent pages of one handle. They then count as one miss towards a stream. */
static bool is_one_run(const struct fill_set *set, struct quire_request *const *owners)
{
    for (uint32_t i = 1; i < set->count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each fill of the set has an owner */
        if (owners[i]->object != owners[0]->object ||
            set->fills[i].first != set->fills[i - 1].first + set->fills[i - 1].count)
            return false;
    return true;
}

/* Reads the misses of as many requests from the first on as one set holds. Returns how many requests that is.
 */
static size_t read_misses(struct quire_request *requests, size_t count, uint64_t *served)
{
    struct vm *vm = handle_of(requests[0].object)->vm;
    struct quire_request *owners[FILLS_MOST];
    struct fill_set set;
    size_t taken = 0;

    fill_set_clear(&set);
    for (; taken < count; taken++) {
        struct quire_request *request = &requests[taken];

        if (request->result != BATCH_PENDING)
            continue;
        if (taken && (handle_of(request->object)->vm != vm ||
                      !fill_set_room(handle_of(request->object)->object, &set)))
            break;
        struct demand demand;
        uint32_t first_fill = set.count;

        demand_init(&demand, NULL, reader_of(handle_of(request->object)),
                    pages_in(vm, request->offset + request->length), false);
        demand_gather(&demand, request->offset >> vm->frames.shift, &set);
        served[taken] = demand.served;
        while (first_fill < set.count)
            owners[first_fill++] = request;
    }
    if (set.count && is_one_run(&set, owners)) {
        struct reader reader = reader_of(handle_of(owners[0]->object));

        fills_follow(set.fills, set.count, &reader,
                     set.fills[set.count - 1].first + set.fills[set.count - 1].count);
    }
    fills_read(set.fills, set.count);
    for (uint32_t i = 0; i < set.count; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): each fill of the set has an owner */
        if (set.fills[i].error && owners[i]->result == BATCH_PENDING)
            owners[i]->result = set.fills[i].error;
    return taken;
}

void batch_serve_misses(struct quire_request *requests, size_t count, bool no_wait)
{
    uint64_t served[BATCH_GROUP] = {0};
    size_t fetched = no_wait ? count : 0;

    for (size_t i = 0; i < count; i++) {
        struct quire_request *request = &requests[i];

        if (request->result == BATCH_PENDING && i >= fetched)
            fetched = i + read_misses(request, count - i, &served[i]);
        if (request->result == BATCH_PENDING) {
            struct reading reading;

            read_start(&reading, handle_of(request->object), request->buf, request->length, request->offset);
            reading.demand.served = served[i];
            request->result = read_run(&reading, no_wait);
        }
    }
}
