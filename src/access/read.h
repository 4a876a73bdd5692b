/* Copying out. */
#ifndef QUIRE_ACCESS_READ_H
#define QUIRE_ACCESS_READ_H

#include "access/demand.h"

/*
 * Copies as much as it can without a lock, from pages and from known zeros, and returns how much. Pages
 * before `served` are not counted. With no buffer, it only passes over what is there.
 */
size_t read_cached(const struct handle *handle, uint32_t lane, char *buffer, size_t length, uint64_t offset,
                   uint64_t served);

/* A whole read, with its misses. Once it has ended well, `done` is its result. */
struct reading {
    struct demand demand;
    const struct handle *handle;
    char *buffer;
    size_t length, done;
    uint64_t offset;
    unsigned setbacks;
    bool has_missed; /* the caller has just found its first page absent */
};

void read_start(struct reading *reading, const struct handle *handle, char *buffer, size_t length,
                uint64_t offset);

/* Drives it in this thread. */
ssize_t read_run(struct reading *reading, bool no_wait);

#endif
