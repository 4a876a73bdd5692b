#include "support/store.h"

uint64_t vector_length(const struct iovec *iov, int count)
{
    uint64_t length = 0;

    for (int i = 0; i < count; i++)
        length += iov[i].iov_len;
    return length;
}

/* Records a call, and does to it what its tap says. A gate holds the call before its error is decided. */
static int pass_tap(struct store *store, enum store_call call, uint64_t offset, uint64_t length)
{
    struct store_tap *tap = &store->tap[call];

    pthread_mutex_lock(&store->lock);
    expect(!store->closed);
    if (store->logged < STORE_LOG)
        store->log[store->logged] = (struct store_event){call, offset, length};
    store->logged++;
    if (length > tap->largest)
        tap->largest = length;
    tap->bytes += length;
    tap->calls++;
    pthread_mutex_unlock(&store->lock);

    if (length > 0 && (offset >= tap->to || offset + length <= tap->from))
        return 0;
    if (tap->held) {
        tap->waiting++;
        await(!tap->held);
        tap->waiting--;
    }
    if (tap->delay_ms)
        sleep_ms(tap->delay_ms);
    return -tap->error;
}

static int transfer(struct store *store, enum store_call call, const struct iovec *iov, int count,
                    uint64_t offset)
{
    uint64_t length = vector_length(iov, count);
    int error = pass_tap(store, call, offset, length);

    if (error)
        return error;
    pthread_mutex_lock(&store->lock);
    expect_at_most(offset + length, store->size);
    for (int i = 0; i < count; offset += iov[i++].iov_len) {
        if (call == STORE_WRITE)
            memcpy(store->bytes + offset, iov[i].iov_base, iov[i].iov_len);
        else if (store->bytes)
            memcpy(iov[i].iov_base, store->bytes + offset, iov[i].iov_len);
        else
            pattern_fill(iov[i].iov_base, iov[i].iov_len, offset, store->tag);
    }
    pthread_mutex_unlock(&store->lock);
    return 0;
}

static int store_read(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    return transfer(context, STORE_READ, iov, count, offset);
}

static int store_write(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    return transfer(context, STORE_WRITE, iov, count, offset);
}

static int store_flush(void *context)
{
    return pass_tap(context, STORE_FLUSH, 0, 0);
}

static int store_resize(void *context, uint64_t size)
{
    struct store *store = context;
    int error = pass_tap(store, STORE_RESIZE, size, 0);

    if (error)
        return error;
    pthread_mutex_lock(&store->lock);
    store->bytes = realloc(store->bytes, size + 1);
    expect(store->bytes);
    if (size > store->size)
        memset(store->bytes + store->size, 0, size - store->size);
    store->size = size;
    pthread_mutex_unlock(&store->lock);
    return 0;
}

static int store_discard(void *context, uint64_t offset, uint64_t length)
{
    int error = pass_tap(context, STORE_DISCARD, offset, length);

    if (!error)
        store_fill(context, offset, length, 0);
    return error;
}

static void store_close(void *context)
{
    struct store *store = context;

    pass_tap(store, STORE_CLOSE, 0, 0);
    pthread_mutex_lock(&store->lock);
    store->closed = true;
    pthread_mutex_unlock(&store->lock);
}

struct store *store_new_computed(uint64_t size, uint64_t tag)
{
    struct store *store = test_alloc(sizeof *store);

    pthread_mutex_init(&store->lock, NULL);
    store->size = size;
    store->tag = tag;
    store->pager =
        (struct quire_pager){.struct_size = sizeof store->pager, .read = store_read, .close = store_close};
    for (int call = 0; call < STORE_CALLS; call++)
        store->tap[call].to = UINT64_MAX;
    return store;
}

struct store *store_new(uint64_t size, uint64_t tag)
{
    struct store *store = store_new_computed(size, tag);

    store->bytes = calloc(1, size + 1);
    expect(store->bytes);
    if (tag)
        store_fill(store, 0, size, tag);
    store->pager.write = store_write;
    store->pager.flush = store_flush;
    store->pager.resize = store_resize;
    store->pager.discard = store_discard;
    return store;
}

void store_free(struct store *store)
{
    pthread_mutex_destroy(&store->lock);
    free(store->bytes);
    free(store);
}

quire_object *store_open(struct store *store, quire_cache *cache, const struct quire_object_options *options)
{
    quire_object *object = NULL;

    pthread_mutex_lock(&store->lock);
    store->closed = false;
    pthread_mutex_unlock(&store->lock);
    expect_ok(quire_open_pager(cache, &store->pager, store, store->size, options, &object));
    return object;
}

void store_aim(struct store *store, enum store_call call, uint64_t offset, uint64_t length)
{
    store->tap[call].from = offset;
    store->tap[call].to = offset + length;
}

void store_fill(struct store *store, uint64_t offset, uint64_t length, uint64_t tag)
{
    pthread_mutex_lock(&store->lock);
    expect_at_most(offset + length, store->size);
    pattern_fill(store->bytes + offset, length, offset, tag);
    pthread_mutex_unlock(&store->lock);
}

uint64_t store_match(struct store *store, uint64_t offset, uint64_t length, uint64_t tag)
{
    uint64_t matched = 0;

    pthread_mutex_lock(&store->lock);
    if (offset + length <= store->size)
        matched = pattern_match(store->bytes + offset, length, offset, tag);
    pthread_mutex_unlock(&store->lock);
    return matched;
}

struct rig rig_start(const char *settings, uint64_t size, const struct quire_object_options *options)
{
    struct rig rig = {.cache = make_cache(LEAST_BUDGET, settings), .store = store_new(size, 1)};

    rig.object = store_open(rig.store, rig.cache, options);
    return rig;
}

void rig_end(struct rig *rig)
{
    end_both(rig->cache, rig->object);
    store_free(rig->store);
}
