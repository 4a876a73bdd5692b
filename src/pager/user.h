/* The caller's own backing store. */
#ifndef QUIRE_PAGER_USER_H
#define QUIRE_PAGER_USER_H

#include "pager/pager.h"

#include <quire.h>

struct user_pager {
    struct pager pager;
    struct quire_pager table;
    void *context;
    const void *cache;     /* what its callbacks may not use */
    struct os_mutex lock;  /* keeps resizes in order */
    _Atomic uint64_t size; /* as the store was last told */
};

void user_pager_init(struct user_pager *user, const struct quire_pager *table, void *context, uint64_t size,
                     const void *cache);

/* What a callback returned, as 0 or a negative errno. A count of bytes is success only if it is all of them.
 */
int callback_result(int result, size_t length);

#endif
