/*
 * libquire-nbd: an NBD export as a Quire object. Link with `pkg-config --libs quire-nbd`.
 *
 * Read this first:
 * - The cache takes itself for the export's only writer.
 * - A page counts as written only once the server has called it durable, by FUA or by a flush on the same
 *   connection. So a lost connection holds nothing that a later sync could wrongly vouch for, and
 *   QUIRE_SYNC_WRITTEN is as strong as QUIRE_SYNC_DURABLE.
 * - A lost server is dialled again whenever there is work for it. Calls that need it wait for `timeout_ms`,
 *   then fail with -ENOTCONN, or with -ETIMEDOUT if it is silent. Dirty pages stay dirty, and the next call
 *   tries again. An export that comes back with another size or a larger block, or read-only, is -ESTALE.
 * - A write that timed out may still land. The object sends no other until that connection has ended.
 * - Each request in progress may hold a buffer of its own size outside the cache's budget.
 * - A URI may name local files to read, with tls-psk-file= or tls-certificates=. Every connection reads them
 *   again, so give absolute paths, and check a URI that comes from a stranger.
 * - If descriptor 0, 1 or 2 is closed, a placeholder takes its number, so that no socket can. It gives EBADF.
 */
#ifndef QUIRE_NBD_H
#define QUIRE_NBD_H

#include <quire.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most bytes in a URI. More is -EINVAL. */
#define QUIRE_NBD_MAX_URI 8192

/* How to reach an export. Zero the struct, then set struct_size and the fields that you need. */
struct quire_nbd_options {
    size_t struct_size;                        /* sizeof this struct, so that it can grow */
    const struct quire_object_options *object; /* as for quire_open_pager(); may be NULL */
    uint32_t timeout_ms;                       /* for one answer, or to get a connection; 0 means 30,000 */
};

/*
 * Opens the export at `uri`, such as "nbd://host/name" or "nbd+unix:///?socket=PATH", with O_RDONLY or
 * O_RDWR. `options` may be NULL. O_RDWR on a read-only export is -EROFS. The object has the export's size,
 * which is fixed, and quire_close() or quire_abandon() ends the connection.
 */
QUIRE_API int quire_nbd_open(quire_cache *cache, const char *uri, int open_flags,
                             const struct quire_nbd_options *options, quire_object **out);

/* Why this thread's last quire_nbd_open() failed. quire_last_error() explains all other calls. */
QUIRE_API const char *quire_nbd_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
