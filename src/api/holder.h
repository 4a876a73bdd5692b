/* A holder: an object with its pager and its name, in one allocation that lasts as long as any handle on it.
 */
#ifndef QUIRE_API_HOLDER_H
#define QUIRE_API_HOLDER_H

#include "api/cache.h"
#include "pager/file.h"
#include "pager/user.h"

enum holder_kind { HOLDER_FILE, HOLDER_PAGER, HOLDER_ANONYMOUS };

struct file_identity {
    uint64_t device, inode;
};

struct holder {
    struct object object;
    enum holder_kind kind;
    _Atomic uint32_t handles; /* changes under the open mutex */
    struct link handle_list;
    uint64_t map_size; /* as it was asked for */
    struct file_identity identity;
    union {
        struct file_pager file;
        struct user_pager user;
    };
    char name[];
};

static inline struct holder *holder_of(struct object *object)
{
    return container_of(object, struct holder, object);
}

/* The open mutex is held for those that say so. */

/* A holder that is not yet an object of the cache. */
struct holder *holder_allocate(quire_cache *cache, enum holder_kind kind, const char *name, int *error);
void holder_free(quire_cache *cache, struct holder *holder);

/* Makes the holder an object, and gives its first handle. Its pager is set up. Open mutex, for a file. */
int holder_start(quire_cache *cache, struct holder *holder, uint64_t size,
                 const struct quire_object_options *options, int access_mode, quire_object **out);

/* Another handle. Open mutex. */
int holder_add_handle(struct holder *holder, int access_mode, quire_object **out);

/* The holder of an open file, or NULL. Open mutex. */
struct holder *holder_find(quire_cache *cache, struct file_identity identity);

/* For a forked child: makes its handles the child's, or ends it if it was on its way in or out. */
void holder_inherit(struct holder *holder);

/* Ends a handle. The last takes the object with it. */
int holder_close(struct handle *handle, bool writes_out);

#endif
