#include "wal_index.h"

#include <stdlib.h>

#define ALL_LOCKS ((1U << SQLITE_SHM_NLOCK) - 1)

static int grow(struct qvfs_wal_index *index, size_t count, size_t size)
{
    void **regions = realloc(index->regions, count * sizeof *regions);
    if (!regions)
        return SQLITE_IOERR_NOMEM;
    index->regions = regions;
    for (; index->region_count < count; index->region_count++) {
        regions[index->region_count] = calloc(1, size);
        if (!regions[index->region_count])
            return SQLITE_IOERR_NOMEM;
    }
    return SQLITE_OK;
}

int qvfs_wal_index_map(struct qvfs_wal_index *index, struct qvfs_wal_user *user, size_t region, size_t size,
                       bool extend, void volatile **out)
{
    if (!user->joined) {
        user->joined = true;
        index->users++;
    }
    int rc = extend && region >= index->region_count ? grow(index, region + 1, size) : SQLITE_OK;
    *out = region < index->region_count ? index->regions[region] : NULL;
    return rc;
}

static void unlock(struct qvfs_wal_index *index, struct qvfs_wal_user *user, unsigned mask)
{
    for (unsigned bits = user->shared & mask; bits; bits &= bits - 1)
        index->sharers[__builtin_ctz(bits)]--;
    index->exclusive &= ~(user->exclusive & mask);
    user->shared &= ~mask;
    user->exclusive &= ~mask;
}

static bool others_share(const struct qvfs_wal_index *index, const struct qvfs_wal_user *user, unsigned mask)
{
    for (unsigned lock = 0; lock < SQLITE_SHM_NLOCK; lock++)
        if ((mask >> lock & 1) && index->sharers[lock] > (user->shared >> lock & 1))
            return true;
    return false;
}

int qvfs_wal_index_lock(struct qvfs_wal_index *index, struct qvfs_wal_user *user, int first, int count,
                        int flags)
{
    unsigned mask = ((1U << count) - 1) << first;

    if (flags & SQLITE_SHM_UNLOCK) {
        unlock(index, user, mask);
        return SQLITE_OK;
    }
    if (index->exclusive & ~user->exclusive & mask)
        return SQLITE_BUSY;
    if (flags & SQLITE_SHM_SHARED) {
        for (unsigned bits = mask & ~user->shared; bits; bits &= bits - 1)
            index->sharers[__builtin_ctz(bits)]++;
        user->shared |= mask;
        return SQLITE_OK;
    }
    if (others_share(index, user, mask))
        return SQLITE_BUSY;
    index->exclusive |= mask;
    user->exclusive |= mask;
    return SQLITE_OK;
}

void qvfs_wal_index_leave(struct qvfs_wal_index *index, struct qvfs_wal_user *user)
{
    unlock(index, user, ALL_LOCKS);
    if (!user->joined)
        return;
    user->joined = false;
    if (--index->users > 0)
        return;
    for (size_t i = 0; i < index->region_count; i++)
        free(index->regions[i]);
    free(index->regions);
    index->regions = NULL;
    index->region_count = 0;
}
