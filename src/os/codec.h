/* lz4 and zstd. They are loaded on demand, so that Quire needs neither to be built or to run. */
#ifndef QUIRE_OS_CODEC_H
#define QUIRE_OS_CODEC_H

#include <stdbool.h>
#include <stddef.h>

/* Only load() may allocate or take a lock, so a signal handler can call the rest. */
struct os_codec {
    const char *library; /* its file */
    const char *package; /* Debian's */

    /* Gives the bytes of state that blocks of `block_size` need, or 0 if the library is missing. */
    size_t (*load)(size_t block_size);

    /* `state` is aligned to a cache line. One thread at a time uses it. */
    bool (*prepare)(void *state, size_t block_size);

    /* Gives the length, or 0 if it would be more than `room`. */
    size_t (*compress)(void *state, const void *block, size_t block_size, void *out, size_t room);

    /* False unless exactly a block came out. */
    bool (*expand)(void *state, const void *bytes, size_t length, void *block, size_t block_size);
};

const struct os_codec *os_lz4(void);
const struct os_codec *os_zstd(void);

#endif
