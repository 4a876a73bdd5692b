#include "access/streams.h"

#include "access/prefetch.h"
#include "object/window.h"

/* Two misses in a row happen by chance, or for a record that straddles pages. Three rarely do. */
#define MISSES_FOR_STREAM 3

/* A stream may pass over this many cached pages between two misses. */
#define GAP_MOST 64

/* A stream is taken to have ended once the others have moved this often without it. */
#define FORGOTTEN_AFTER (UINT64_C(4) * STREAMS)

/* A thread's own candidate is stale after this many more of its misses. */
#define CANDIDATE_LIFE 32

/* A candidate as it is stored. Its end and its time are kept modulo the sizes of their fields. */
union candidate {
    uint64_t word;
    struct {
        uint16_t end, length;
        unsigned misses : 2, tag : 14, stash : 4, time : 12;
    };
};

_Static_assert(sizeof(union candidate) == sizeof(uint64_t) && STASHES == 16, "a candidate is one word");

static ALWAYS_INLINE bool follows(struct object *object, uint64_t end, uint64_t index)
{
    return index == end ||
           (index - end <= GAP_MOST && object_next_without(object, end, index, MARK_PRESENT) == index);
}

static struct stream *new_stream(const struct reader *reader, uint64_t end, uint64_t length)
{
    struct streams *table = reader->object->vm->streams;
    struct stream *oldest = table->streams;

    lock_acquire(&table->lock);
    for (int i = 1; i < STREAMS; i++)
        if (table->streams[i].used < oldest->used)
            oldest = &table->streams[i];
    oldest->identity = reader->identity;
    oldest->ahead = oldest->next = end;
    oldest->used = ++table->clock;
    oldest->lead = (uint32_t)min_u64(length, INT32_MAX);
    table->live |= UINT32_C(1) << (oldest - table->streams);
    lock_release(&table->lock);
    return oldest;
}

/* An entry that is being given to another stream may get these stores, which costs that one a chunk. */
static bool resumes(const struct reader *reader, struct stream *stream, uint64_t first, uint64_t end)
{
    if (load_relaxed(&stream->identity) != reader->identity ||
        !follows(reader->object, load_relaxed(&stream->ahead), first))
        return false;
    store_relaxed(&stream->ahead, end);
    store_relaxed(&stream->next, end);
    return true;
}

/* This thread's last stream comes first, which spares it a look at those of other threads. */
static bool streams_resume(const struct reader *reader, uint64_t first, uint64_t end, struct stream **out)
{
    struct streams *table = reader->object->vm->streams;
    _Atomic uint32_t *last = &table->threads[os_local.lane % STASHES].last_stream;
    uint32_t live = load_relaxed(&table->live);

    for (uint32_t number = load_relaxed(last); live; number = live ? (uint32_t)__builtin_ctz(live) : 0) {
        if ((live >> number & 1) && resumes(reader, &table->streams[number], first, end)) {
            store_relaxed(last, number);
            *out = &table->streams[number];
            return true;
        }
        live &= ~(UINT32_C(1) << number);
    }
    return false;
}

static uint64_t mix(const struct reader *reader, uint64_t value)
{
    return (reader->object->id + value * UINT64_C(0x632BE59BD9B4E019)) * UINT64_C(0x9E3779B97F4A7C15);
}

/* A candidate lies in the bucket of the section in which it ends. */
static _Atomic uint64_t *bucket_of(const struct reader *reader, uint64_t index)
{
    return reader->object->vm->streams
        ->candidates[(mix(reader, index >> SECTION_BITS) >> 32) % CANDIDATE_BUCKETS];
}

void streams_expect(const struct reader *reader, uint64_t index)
{
    __builtin_prefetch(bucket_of(reader, index), 1);
}

/* Removes and gives a candidate that a miss at `first` follows. Otherwise it gives one with no misses. */
static union candidate take_candidate(const struct reader *reader, _Atomic uint64_t *bucket,
                                      union candidate own, uint64_t first)
{
    for (int way = 0; way < CANDIDATE_WAYS; way++) {
        union candidate other = {load_relaxed(&bucket[way])};
        uint16_t gap = (uint16_t)(first - other.end);

        if (gap <= GAP_MOST && gap <= first && other.misses && other.tag == own.tag &&
            (other.stash != own.stash || ((own.time - other.time) & 0xFFF) <= CANDIDATE_LIFE) &&
            follows(reader->object, first - gap, first)) {
            store_relaxed(&bucket[way], 0);
            return other;
        }
    }
    return (union candidate){0};
}

/* A way by chance, unless that has one of the latest candidates; then the next. */
static void put_candidate(_Atomic uint64_t *bucket, union candidate own)
{
    unsigned way = own.time % CANDIDATE_WAYS;

    for (int tries = 1; tries < CANDIDATE_WAYS; tries++, way = (way + 1) % CANDIDATE_WAYS) {
        union candidate other = {load_relaxed(&bucket[way])};

        if (!other.misses || other.stash != own.stash || ((own.time - other.time) & 0xFFF) >= CANDIDATE_WAYS)
            break;
    }
    store_relaxed(&bucket[way], own.word);
}

struct stream *streams_note_miss(const struct reader *reader, uint64_t first, uint64_t end)
{
    struct vm *vm = reader->object->vm;
    struct stream *stream = NULL;

    if (reader->pattern == QUIRE_RANDOM)
        return NULL;
    if (streams_resume(reader, first, end, &stream))
        return stream;
    if (reader->pattern == QUIRE_SEQUENTIAL)
        return new_stream(reader, end, vm->limits.run);

    uint32_t stash = os_local.lane % STASHES;
    uint32_t time = load_relaxed(&vm->streams->threads[stash].misses) + 1;
    union candidate own = {.end = (uint16_t)end,
                           .tag = mix(reader, 0) >> 50 & 0x3FFF,
                           .stash = stash & 0xF,
                           .time = time & 0xFFF};
    union candidate last = take_candidate(reader, bucket_of(reader, first), own, first);

    store_relaxed(&vm->streams->threads[stash].misses, time);
    if (!last.misses && first >= SECTION_PAGES && first % SECTION_PAGES < GAP_MOST)
        last = take_candidate(reader, bucket_of(reader, first - SECTION_PAGES), own, first);
    uint64_t length = end - first + (last.misses ? last.length + (uint16_t)(first - last.end) : 0U);
    if (last.misses + 1 == MISSES_FOR_STREAM)
        return new_stream(reader, end, length);
    own.misses = (last.misses + 1U) & 3;
    own.length = (uint16_t)min_u64(length, UINT16_MAX);
    put_candidate(bucket_of(reader, end), own);
    return NULL;
}

/* All streams together stay within an eighth of the cache, in fair shares. */
static uint64_t lead_limit(const struct object *object, const struct stream *own)
{
    const struct vm *vm = object->vm;
    const struct streams *table = vm->streams;
    uint64_t total = vm->frames.count / 8;
    uint64_t outstanding = 0;
    uint64_t active = 1;

    ASSERT_LOCKED(&table->lock);
    for (const struct stream *stream = table->streams; stream < table->streams + STREAMS; stream++) {
        if (stream != own && stream->identity && table->clock - stream->used < FORGOTTEN_AFTER) {
            outstanding += min_u64(stream->ahead - stream->next, total);
            active++;
        }
    }
    return min_u64(min_u64(min_u64(vm->limits.read_ahead, object_frames(object) / 8), total / active),
                   total - min_u64(total, outstanding));
}

/* The end of the stream's next chunk, or its start if that would go too far ahead. */
static uint64_t chunk_end(const struct object *object, const struct stream *stream)
{
    const struct vm *vm = object->vm;
    uint64_t first = stream->ahead;
    uint64_t huge = UINT64_C(1) << vm->frames.huge_shift;

    if (first >= object_pages(object))
        return first;

    /* In a window, whole huge pages are worth a little overshoot. */
    if (stream->lead > huge && window_run(object, round_down(first, huge)) == huge) {
        uint64_t chunk = window_run(object, first);

        return first + chunk / 2 > stream->next + stream->lead ? first : first + chunk;
    }

    /* At least two chunks are under way, and four once they are large enough for a device to like. */
    uint64_t chunk = clamp_u64(max_u64(min_u64(stream->lead / 2, 32), stream->lead / 4), 1, vm->limits.run);
    uint64_t end = min_u64(first + chunk, section_end_of(first));
    return end > stream->next + stream->lead ? first : end;
}

void stream_advance(const struct reader *reader, struct stream *stream)
{
    struct object *object = reader->object;
    struct streams *table = object->vm->streams;

    if (!object->vm->limits.read_ahead)
        return;
    lock_acquire(&table->lock);
    stream->used = ++table->clock;
    stream->lead = (uint32_t)min_u64(UINT64_C(2) * max_u64(stream->lead, 1), lead_limit(object, stream));
    for (uint64_t first = stream->ahead, end = 0;
         stream->identity == reader->identity && stream->ahead == first &&
         (end = chunk_end(object, stream)) > first;
         first = end) {
        stream->ahead = end;
        lock_release(&table->lock);
        uint64_t reached = prefetch_start(object, first, end, reader_hints(reader) | POLICY_STREAM);
        lock_acquire(&table->lock);

        /* The entry may have moved on meanwhile, or be another stream's. */
        if (reached < end && stream->identity == reader->identity && stream->ahead == end)
            stream->ahead = max_u64(reached, stream->next);
    }
    lock_release(&table->lock);
}

void streams_note_trigger(const struct reader *reader, uint64_t index)
{
    struct streams *table = reader->object->vm->streams;
    struct stream *found = NULL;

    if (reader->pattern == QUIRE_RANDOM)
        return;
    lock_acquire(&table->lock);
    for (struct stream *stream = table->streams; !found && stream < table->streams + STREAMS; stream++)
        if (stream->identity == reader->identity && index >= stream->next && index < stream->ahead &&
            index - stream->next <= CLAIM_MOST)
            found = stream;
    if (found)
        found->next = index;
    lock_release(&table->lock);
    if (found)
        stream_advance(reader, found);
}

void streams_forget(struct streams *streams, const void *identity)
{
    lock_acquire(&streams->lock);
    for (int i = 0; i < STREAMS; i++) {
        if (streams->streams[i].identity == identity) {
            streams->streams[i].identity = NULL;
            streams->streams[i].used = 0;
            streams->live &= ~(UINT32_C(1) << i);
        }
    }
    lock_release(&streams->lock);
}
