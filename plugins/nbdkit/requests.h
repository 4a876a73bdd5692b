/* NBD's commands, as nbdkit's callbacks. Every connection's handle is the one `struct disk`. */
#ifndef QUIRE_NBDKIT_REQUESTS_H
#define QUIRE_NBDKIT_REQUESTS_H

#include <nbdkit-plugin.h>

int serve_read(void *handle, void *buf, uint32_t count, uint64_t offset, uint32_t flags);
int serve_write(void *handle, const void *buf, uint32_t count, uint64_t offset, uint32_t flags);
int serve_flush(void *handle, uint32_t flags);
int serve_trim(void *handle, uint32_t count, uint64_t offset, uint32_t flags);
int serve_zero(void *handle, uint32_t count, uint64_t offset, uint32_t flags);
int serve_extents(void *handle, uint32_t count, uint64_t offset, uint32_t flags,
                  struct nbdkit_extents *extents);
int serve_cache(void *handle, uint32_t count, uint64_t offset, uint32_t flags);

#endif
