/*
 * Read-ahead. Misses that follow one another make a stream, which is then read ahead in chunks. The first
 * page of each chunk has STATE_MARKER, so the reader's arrival there extends the stream; all its other hits
 * stay lock-free.
 */
#ifndef QUIRE_ACCESS_STREAMS_H
#define QUIRE_ACCESS_STREAMS_H

#include "object/object.h"

#include <quire.h>

#define STREAMS 32

/* Whose access this is, and what it has said about itself. */
struct reader {
    struct object *object;
    const void *identity; /* a handle, or a window */
    enum quire_advice pattern;
    bool no_reuse;
};

struct stream {
    const void *identity;
    uint64_t next;  /* where the reader was last seen */
    uint64_t ahead; /* the end of what has been read for it */
    uint64_t used;  /* the table's clock at that time */
    uint32_t window;
};

/* Misses that may be the start of a stream. They are kept apart, so that random ones displace no stream. */
struct candidate {
    const void *identity;
    uint64_t first, end;
    uint32_t misses;
};

struct streams {
    struct stream streams[STREAMS];
    struct candidate candidates[STREAMS];
    uint64_t clock;
    uint32_t next_candidate;
};

/* The policy's hints for the pages that this reader brings in. */
unsigned reader_hints(const struct reader *reader);

/* A request missed at `first`, and runs to `end`. Gives its stream, if it belongs to one. */
struct stream *streams_note_miss(const struct reader *reader, uint64_t first, uint64_t end);

/* The same, for a stream that is already known. */
struct stream *streams_resume(const struct reader *reader, uint64_t first, uint64_t end);

/* Reads ahead of a stream. May drop the lock, but never waits. */
void stream_advance(const struct reader *reader, struct stream *stream);

/* The reader has come to a page with STATE_MARKER. May drop the lock, but never waits. */
void streams_note_marker(const struct reader *reader, uint32_t id);

void streams_forget(struct streams *streams, const void *identity);

#endif
