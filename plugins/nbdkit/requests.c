#include "requests.h"

#include "disk.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

/* A full disk fails requests by the thousand, and the log may be in memory. So one a second is logged. */
static bool may_log(void)
{
    static _Atomic time_t logged_at;
    time_t now = time(NULL);
    return atomic_exchange(&logged_at, now) != now;
}

/* Turns the result of a Quire call into a callback's. */
static int answer(const struct disk *disk, const char *action, uint64_t offset, int error)
{
    if (error == 0)
        return 0;
    if (may_log())
        nbdkit_error("%s at %" PRIu64 ": %s", action, offset, quire_last_error());
    /* NBD has few errors, and nbdkit sends the others as EINVAL, which would blame the client. */
    bool full =
        error == -ENOSPC || error == -EDQUOT || error == -EFBIG || (error == -ENOMEM && disk->anonymous);
    nbdkit_set_error(full ? ENOSPC : EIO);
    return -1;
}

static int finish_change(const struct disk *disk, uint32_t count, uint64_t offset, uint32_t flags)
{
    return flags & NBDKIT_FLAG_FUA ? quire_sync(disk->object, offset, count, QUIRE_SYNC_DURABLE) : 0;
}

static int write_all(const struct disk *disk, const char *data, size_t length, uint64_t offset)
{
    /* A short write hides its error, which writing the rest brings out. */
    for (size_t done = 0; done < length;) {
        ssize_t count = quire_write(disk->object, data + done, length - done, offset + done);
        if (count <= 0)
            return count < 0 ? (int)count : -EIO;
        done += (size_t)count;
    }
    return 0;
}

static int clear(const struct disk *disk, uint64_t length, uint64_t offset, bool keep_space)
{
    int error = quire_discard(disk->object, offset, length);
    if (error || !(keep_space || disk->reserved))
        return error;
    error = quire_allocate(disk->object, offset, length);
    return error == -ENOTSUP ? 0 : error;
}

/* It stops at the first other byte, so it costs real data next to nothing. */
static bool is_zero(const char *data, size_t length)
{
    return length > 0 && data[0] == 0 && memcmp(data, data + 1, length - 1) == 0;
}

int serve_read(void *handle, void *buf, uint32_t count, uint64_t offset, uint32_t flags)
{
    const struct disk *disk = handle;
    (void)flags;
    if (!disk->object) {
        memset(buf, 0, count);
        return 0;
    }
    ssize_t got = quire_read(disk->object, buf, count, offset);
    if (got == (ssize_t)count)
        return 0;
    return answer(disk, "read", offset, got < 0 ? (int)got : -EIO);
}

int serve_write(void *handle, const void *buf, uint32_t count, uint64_t offset, uint32_t flags)
{
    const struct disk *disk = handle;
    if (!disk->object)
        return 0;
    /* The cache stores no whole page of zeros, but a sector of them would bring its page into being. */
    bool discards = disk->anonymous && !disk->reserved && is_zero(buf, count);
    int error = discards ? quire_discard(disk->object, offset, count) : write_all(disk, buf, count, offset);
    return answer(disk, "write", offset, error ? error : finish_change(disk, count, offset, flags));
}

int serve_flush(void *handle, uint32_t flags)
{
    const struct disk *disk = handle;
    (void)flags;
    if (!disk->object || disk->read_only)
        return 0;
    return answer(disk, "flush", 0, quire_sync(disk->object, 0, QUIRE_TO_END, QUIRE_SYNC_DURABLE));
}

/* A trimmed range reads as zeros. NBD does not ask for that, but a loop device over nbdfuse counts on it. */
int serve_trim(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
    return serve_zero(handle, count, offset, flags | NBDKIT_FLAG_MAY_TRIM);
}

int serve_zero(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
    const struct disk *disk = handle;
    if (!disk->object)
        return 0;
    if ((flags & NBDKIT_FLAG_FAST_ZERO) && !disk->zeroes_fast) {
        nbdkit_set_error(ENOTSUP);
        return -1;
    }
    int error = clear(disk, count, offset, !(flags & NBDKIT_FLAG_MAY_TRIM) && !disk->anonymous);
    return answer(disk, "zero", offset, error ? error : finish_change(disk, count, offset, flags));
}

/* Where the extent at `offset` ends, at most at `limit`, or an error. */
static int64_t find_extent(const struct disk *disk, uint64_t offset, uint64_t limit, bool *hole)
{
    int64_t end = disk->object ? quire_seek(disk->object, offset, 0) : -ENXIO;
    *hole = end != (int64_t)offset;
    if (end == -ENXIO)
        return (int64_t)limit;
    if (!*hole)
        end = quire_seek(disk->object, offset, 1);
    if (end == (int64_t)offset) /* trimmed between the two seeks; to call it data is always safe */
        end += (int64_t)(disk->page_size - (offset & (disk->page_size - 1)));
    return end < (int64_t)limit ? end : (int64_t)limit;
}

int serve_extents(void *handle, uint32_t count, uint64_t offset, uint32_t flags,
                  struct nbdkit_extents *extents)
{
    const struct disk *disk = handle;
    uint64_t limit = offset + count;
    do {
        bool hole;
        int64_t end = find_extent(disk, offset, limit, &hole);
        if (end < 0)
            return answer(disk, "extents", offset, (int)end);
        if (nbdkit_add_extent(extents, offset, (uint64_t)end - offset,
                              hole ? NBDKIT_EXTENT_HOLE | NBDKIT_EXTENT_ZERO : 0) != 0)
            return -1;
        offset = (uint64_t)end;
    } while (offset < limit && !(flags & NBDKIT_FLAG_REQ_ONE));
    return 0;
}

int serve_cache(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
    const struct disk *disk = handle;
    (void)flags;
    if (!disk->object)
        return 0;
    return answer(disk, "prefetch", offset, quire_advise(disk->object, offset, count, QUIRE_WILLNEED));
}
