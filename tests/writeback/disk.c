#include "writeback/disk.h"

#include <sched.h>

enum { SECTOR = 512 };

struct disk_change {
    enum store_call call;
    uint64_t offset; /* or the new size */
    uint64_t length;
    unsigned char *bytes;
};

static void resize(struct disk_image *image, uint64_t size)
{
    if (size < image->size)
        memset(image->bytes + size, 0, image->size - size);
    image->size = size;
}

/* Applies the bytes [from, to) of a change. */
static void apply(struct disk_image *image, const struct disk_change *change, uint64_t from, uint64_t to)
{
    if (change->call == STORE_RESIZE) {
        resize(image, change->offset);
    } else if (change->call == STORE_DISCARD) {
        memset(image->bytes + change->offset + from, 0, to - from);
    } else {
        memcpy(image->bytes + change->offset + from, change->bytes + from, to - from);
        if (change->offset + to > image->size)
            image->size = change->offset + to;
    }
}

static void tear(struct disk *disk, const struct disk_change *change)
{
    for (uint64_t from = 0, to; from < change->length; from = to) {
        to = from + SECTOR - (change->offset + from) % SECTOR;
        if (rng_below(&disk->rng, 2))
            apply(&disk->platter, change, from, to < change->length ? to : change->length);
    }
}

static void cut_power(struct disk *disk)
{
    enum { DROP, KEEP, TEAR, FATES };

    while (disk->pending_count > 0) {
        struct disk_change *change = &disk->pending[rng_below(&disk->rng, disk->pending_count)];
        uint64_t fate = rng_below(&disk->rng, FATES);

        if (fate == KEEP)
            apply(&disk->platter, change, 0, change->length);
        if (fate == TEAR)
            tear(disk, change);
        free(change->bytes);
        *change = disk->pending[--disk->pending_count];
    }
    disk->cut = true;
}

static void count_call(struct disk *disk)
{
    if (!disk->cut && disk->calls_left-- == 0)
        cut_power(disk);
}

static int take_change(struct disk *disk, struct disk_change change)
{
    /* Let another call overtake this one, if the library allows any to. */
    sched_yield();
    pthread_mutex_lock(&disk->lock);
    expect_at_most(change.offset + change.length,
                   change.call == STORE_RESIZE ? disk->capacity : disk->cached.size);
    apply(&disk->cached, &change, 0, change.length);
    if (disk->cut) {
        free(change.bytes);
    } else {
        disk->pending = reallocarray(disk->pending, disk->pending_count + 1, sizeof change);
        expect(disk->pending);
        disk->pending[disk->pending_count++] = change;
    }
    count_call(disk);
    pthread_mutex_unlock(&disk->lock);
    return 0;
}

static int disk_read(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    struct disk *disk = context;

    pthread_mutex_lock(&disk->lock);
    expect_at_most(offset + vector_length(iov, count), disk->cached.size);
    for (int i = 0; i < count; offset += iov[i++].iov_len)
        memcpy(iov[i].iov_base, disk->cached.bytes + offset, iov[i].iov_len);
    pthread_mutex_unlock(&disk->lock);
    return 0;
}

static int disk_write(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    struct disk *disk = context;
    struct disk_change change = {STORE_WRITE, offset, 0, malloc(vector_length(iov, count))};

    expect(change.bytes);
    for (int i = 0; i < count; change.length += iov[i++].iov_len)
        memcpy(change.bytes + change.length, iov[i].iov_base, iov[i].iov_len);
    disk->inspect(change.bytes, change.length);
    return take_change(disk, change);
}

/* A flush covers only the changes that were complete when it began. */
static int disk_flush(void *context)
{
    struct disk *disk = context;
    size_t done = 0;

    pthread_mutex_lock(&disk->lock);
    const uint64_t covered = disk->committed + disk->pending_count;

    pthread_mutex_unlock(&disk->lock);
    sched_yield();
    pthread_mutex_lock(&disk->lock);
    count_call(disk);
    for (; !disk->cut && !disk->ignores_flushes && disk->committed < covered; done++, disk->committed++) {
        apply(&disk->platter, &disk->pending[done], 0, disk->pending[done].length);
        free(disk->pending[done].bytes);
    }
    disk->pending_count -= done;
    if (done > 0)
        memmove(disk->pending, disk->pending + done, disk->pending_count * sizeof *disk->pending);
    pthread_mutex_unlock(&disk->lock);
    return 0;
}

static int disk_resize(void *context, uint64_t size)
{
    return take_change(context, (struct disk_change){.call = STORE_RESIZE, .offset = size});
}

static int disk_discard(void *context, uint64_t offset, uint64_t length)
{
    return take_change(context,
                       (struct disk_change){.call = STORE_DISCARD, .offset = offset, .length = length});
}

const struct quire_pager disk_pager = {.struct_size = sizeof disk_pager,
                                       .read = disk_read,
                                       .write = disk_write,
                                       .flush = disk_flush,
                                       .resize = disk_resize,
                                       .discard = disk_discard};

void disk_init(struct disk *disk, uint64_t capacity)
{
    *disk = (struct disk){
        .capacity = capacity, .platter.bytes = test_alloc(capacity), .cached.bytes = test_alloc(capacity)};
    pthread_mutex_init(&disk->lock, NULL);
}

void disk_destroy(struct disk *disk)
{
    pthread_mutex_destroy(&disk->lock);
    free(disk->platter.bytes);
    free(disk->cached.bytes);
    free(disk->pending);
}

void disk_power_on(struct disk *disk, uint64_t calls, struct rng rng)
{
    resize(&disk->platter, 0);
    resize(&disk->cached, 0);
    disk->calls_left = calls;
    disk->rng = rng;
    disk->cut = false;
}

void disk_power_off(struct disk *disk)
{
    pthread_mutex_lock(&disk->lock);
    if (!disk->cut)
        cut_power(disk);
    pthread_mutex_unlock(&disk->lock);
}
