#include "access/streams.h"

#include "access/prefetch.h"
#include "object/resident.h"

/* Two misses in a row happen by chance, or for a record that straddles pages. Three rarely do. */
#define MISSES_FOR_STREAM 3

/* A stream may pass over this many cached pages between two misses. */
#define GAP_MOST 64

/* A stream is taken to have ended once the others have moved this often without it. */
#define FORGOTTEN_AFTER (UINT64_C(4) * STREAMS)

unsigned reader_hints(const struct reader *reader)
{
    return (reader->pattern == QUIRE_SEQUENTIAL ? POLICY_SEQUENTIAL : 0U) |
           (reader->no_reuse ? POLICY_NOREUSE : 0U);
}

static bool follows(const struct object *object, uint64_t end, uint64_t index)
{
    return index >= end && index - end <= GAP_MOST &&
           object_next_without(object, end, index, MARK_PRESENT) == index;
}

static struct stream *new_stream(const struct reader *reader, uint64_t end, uint64_t length)
{
    struct streams *table = reader->object->vm->streams;
    struct stream *oldest = table->streams;

    for (struct stream *stream = table->streams; stream < table->streams + STREAMS; stream++)
        if (stream->used < oldest->used)
            oldest = stream;
    *oldest =
        (struct stream){reader->identity, end, end, ++table->clock, (uint32_t)min_u64(length, INT32_MAX)};
    return oldest;
}

struct stream *streams_resume(const struct reader *reader, uint64_t first, uint64_t end)
{
    struct streams *table = reader->object->vm->streams;

    if (reader->pattern == QUIRE_RANDOM)
        return NULL;
    for (struct stream *stream = table->streams; stream < table->streams + STREAMS; stream++) {
        if (stream->identity == reader->identity && follows(reader->object, stream->ahead, first)) {
            stream->next = stream->ahead = end;
            return stream;
        }
    }
    return NULL;
}

struct stream *streams_note_miss(const struct reader *reader, uint64_t first, uint64_t end)
{
    const struct object *object = reader->object;
    struct streams *table = object->vm->streams;
    struct stream *stream = streams_resume(reader, first, end);

    if (stream || reader->pattern == QUIRE_RANDOM)
        return stream;
    if (reader->pattern == QUIRE_SEQUENTIAL)
        return new_stream(reader, end, object->vm->limits.run);

    for (struct candidate *candidate = table->candidates; candidate < table->candidates + STREAMS;
         candidate++) {
        if (candidate->identity != reader->identity)
            continue;
        if (candidate->end == end) /* more of the same request */
            return NULL;
        if (follows(object, candidate->end, first)) {
            candidate->end = end;
            if (++candidate->misses < MISSES_FOR_STREAM)
                return NULL;
            candidate->identity = NULL;
            return new_stream(reader, end, end - candidate->first);
        }
    }
    table->candidates[table->next_candidate++ % STREAMS] =
        (struct candidate){reader->identity, first, end, 1};
    return NULL;
}

/* All streams together stay within an eighth of the cache, in fair shares. */
static uint64_t window_limit(const struct vm *vm, const struct stream *own)
{
    const struct streams *table = vm->streams;
    uint64_t total = vm->frames.count / 8;
    uint64_t outstanding = 0;
    uint64_t active = 1;

    for (const struct stream *stream = table->streams; stream < table->streams + STREAMS; stream++) {
        if (stream != own && stream->identity && table->clock - stream->used < FORGOTTEN_AFTER) {
            outstanding += stream->ahead - stream->next;
            active++;
        }
    }
    return min_u64(min_u64(vm->limits.read_ahead, total / active), total - min_u64(total, outstanding));
}

static void set_marker(struct object *object, uint64_t index)
{
    uint32_t id = object_frame(&object->vm->frames, object, index);

    if (id != NO_FRAME)
        atomic_fetch_or(&page_of(object->vm, id)->state, STATE_MARKER);
}

void stream_advance(const struct reader *reader, struct stream *stream)
{
    struct object *object = reader->object;
    struct vm *vm = object->vm;

    stream->used = ++vm->streams->clock;
    stream->window = (uint32_t)min_u64(UINT64_C(2) * max_u64(stream->window, 1), window_limit(vm, stream));

    /* At least two chunks are under way, and four once they are large enough for a device to like. */
    uint64_t chunk =
        clamp_u64(max_u64(min_u64(stream->window / 2, 32), stream->window / 4), 1, vm->limits.run);
    uint64_t usual = chunk;
    while (stream->ahead < object_pages(object)) {
        uint64_t first = stream->ahead;
        uint64_t span = UINT64_C(1) << vm->frames.extent_shift;
        bool in_spans = stream->window > span && window_run(object, round_down(first, span)) == span;

        /* In a window, whole spans are worth a little overshoot. */
        chunk = in_spans ? window_run(object, first) : usual;
        if (first + (in_spans ? chunk / 2 : chunk) > stream->next + stream->window)
            return;

        stream->ahead += chunk;
        uint64_t reached = prefetch_start(object, first, first + chunk, reader_hints(reader) | POLICY_STREAM);
        if (reached > first)
            set_marker(object, first);

        /* If the lock was dropped, the entry may have moved on, or be another stream's. */
        if (stream->identity != reader->identity || stream->ahead != first + chunk)
            return;
        if (reached < stream->ahead) {
            stream->ahead = max_u64(reached, stream->next);
            return;
        }
    }
}

void streams_note_marker(const struct reader *reader, uint32_t id)
{
    struct vm *vm = reader->object->vm;
    uint64_t index = page_index(vm, id);

    /* A stream meets its markers in order, unless it is a mapping's, which notices only those it waits for.
     */
    uint64_t reach = info_of(vm, id)->flags & PAGE_FILLING ? NO_PAGE : CLAIM_MOST;

    atomic_fetch_and(&page_of(vm, id)->state, ~STATE_MARKER);
    if (reader->pattern == QUIRE_RANDOM)
        return;
    for (struct stream *stream = vm->streams->streams; stream < vm->streams->streams + STREAMS; stream++) {
        if (stream->identity == reader->identity && index >= stream->next && index < stream->ahead &&
            index - stream->next <= reach) {
            stream->next = index;
            stream_advance(reader, stream);
            return;
        }
    }
}

void streams_forget(struct streams *streams, const void *identity)
{
    for (int i = 0; i < STREAMS; i++) {
        if (streams->streams[i].identity == identity)
            streams->streams[i] = (struct stream){0};
        if (streams->candidates[i].identity == identity)
            streams->candidates[i].identity = NULL;
    }
}
