/* Copying in. */
#ifndef QUIRE_ACCESS_WRITE_H
#define QUIRE_ACCESS_WRITE_H

#include "access/demand.h"
#include "access/reshape.h"

/* A write from a buffer that cannot fault into a cache. However it ends, `done` bytes were written. */
struct writing {
    struct demand demand;
    const struct handle *handle;
    const char *buffer;
    size_t length, done;
    uint64_t offset;
    uint64_t old_size;
    size_t piece_end; /* the bytes up to this are all pages of zeros, or have none */
    bool is_zeros, is_tail_ready, has_barrier;
    struct clearing clearing;
};

void write_start(struct writing *writing, const struct handle *handle, const char *buffer, size_t length,
                 uint64_t offset);

/* Follows the operation, however it ended. */
void write_end(struct writing *writing);

/* A whole write, in this thread and from any buffer. If it stops short, `*error` says why. */
size_t write_range(const struct handle *handle, const char *buffer, size_t length, uint64_t offset,
                   int *error);

#endif
