/*
 * Read-ahead. Misses that follow one another make a stream, which is then read ahead in chunks. The first
 * page of each chunk has STATE_TRIGGER, so the reader's arrival there extends the stream; all its other hits
 * stay lock-free. A miss that belongs to no stream takes no lock here.
 */
#ifndef QUIRE_ACCESS_STREAMS_H
#define QUIRE_ACCESS_STREAMS_H

#include "object/object.h"

#include <quire.h>

#define STREAMS 32
#define CANDIDATE_BUCKETS 64
#define CANDIDATE_WAYS 8

/* Whose access this is, and what it has said about itself. */
struct reader {
    struct object *object;
    const void *identity; /* a handle */
    enum quire_advice pattern;
    bool no_reuse;
};

struct stream {
    _Alignas(CACHE_LINE) _Atomic(const void *) identity; /* (R) */
    _Atomic uint64_t ahead;                              /* (A) the end of what has been read for it */
    _Atomic uint64_t next;                               /* (A) where the reader was last seen */
    uint64_t used;                                       /* (L) the table's clock at that time */
    uint32_t lead;                                       /* (L) how far it may be ahead */
};

/* All zeros is an empty table. */
struct streams {
    _Alignas(CACHE_LINE) _Atomic uint32_t live; /* (R) a bit for each stream that has an identity */
    _Alignas(CACHE_LINE) struct lock lock;
    uint64_t clock; /* (L) */
    struct stream streams[STREAMS];

    /* Misses that may be the start of a stream. They are hints, so a race can only lose one. */
    _Alignas(CACHE_LINE) _Atomic uint64_t candidates[CANDIDATE_BUCKETS][CANDIDATE_WAYS];
    struct {
        _Alignas(CACHE_LINE) _Atomic uint32_t misses;
        _Atomic uint32_t last_stream;
    } threads[STASHES];
};

/* The policy's hints for the pages that this reader brings in. */
static inline unsigned reader_hints(const struct reader *reader)
{
    return (reader->pattern == QUIRE_SEQUENTIAL ? POLICY_SEQUENTIAL : 0U) |
           (reader->no_reuse ? POLICY_NOREUSE : 0U);
}

/* Starts fetching what a miss at this page will look at. */
void streams_expect(const struct reader *reader, uint64_t index);

/* A request missed at `first`, and runs to `end`. Gives its stream, if it belongs to one. */
struct stream *streams_note_miss(const struct reader *reader, uint64_t first, uint64_t end);

/* Reads ahead of a stream. It never waits. */
void stream_advance(const struct reader *reader, struct stream *stream);

/* The reader has come to a page that had STATE_TRIGGER. It never waits. */
void streams_note_trigger(const struct reader *reader, uint64_t index);

void streams_forget(struct streams *streams, const void *identity);

#endif
