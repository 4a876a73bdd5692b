#include "pager/user.h"

#include <errno.h>

/* A store that is interrupted this often in a row is failing. */
#define INTERRUPTIONS_MOST 64

/* Stores in `result` what a callback returns, once that is not -EINTR. */
#define CALL_BACK(result, user, expression)                         \
    do {                                                            \
        struct os_callback callback;                                \
        int tries = 0;                                              \
        os_callback_enter(&callback, (user)->cache);                \
        do                                                          \
            (result) = (expression);                                \
        while ((result) == -EINTR && ++tries < INTERRUPTIONS_MOST); \
        os_callback_leave(&callback);                               \
    } while (0)

static struct user_pager *user_of(struct pager *pager)
{
    return container_of(pager, struct user_pager, pager);
}

int callback_result(int result, size_t length)
{
    if (result <= 0)
        return result;
    return (size_t)result == length ? 0 : -EIO;
}

static int user_transfer(struct pager *pager, struct transfer *transfer)
{
    struct user_pager *user = user_of(pager);
    const struct io_request *io = &transfer->io;
    int result = 0;

    CALL_BACK(result, user,
              (io->write ? user->table.write : user->table.read)(user->context, io->iov, io->iov_count,
                                                                 io->offset));
    return callback_result(result, transfer->length);
}

static int set_size(struct user_pager *user, uint64_t size, bool may_shrink)
{
    int result = 0;

    os_mutex_lock(&user->lock);
    if (size > user->size || (may_shrink && size < user->size)) {
        CALL_BACK(result, user, user->table.resize(user->context, size));
        if (result == 0)
            user->size = size;
    }
    os_mutex_unlock(&user->lock);
    return callback_result(result, 0);
}

static int user_extend(struct pager *pager, uint64_t end)
{
    return end <= user_of(pager)->size ? 0 : set_size(user_of(pager), end, false);
}

static int user_resize(struct pager *pager, uint64_t size)
{
    return set_size(user_of(pager), size, true);
}

static int user_flush(struct pager *pager, bool *lost)
{
    struct user_pager *user = user_of(pager);
    int result = 0;

    if (user->table.flush)
        CALL_BACK(result, user, user->table.flush(user->context));
    *lost = result != 0;
    return callback_result(result, 0);
}

static int user_discard(struct pager *pager, uint64_t offset, uint64_t length)
{
    struct user_pager *user = user_of(pager);
    uint64_t size = user->size;
    int result = -ENOTSUP;

    if (offset >= size)
        return 0;
    if (user->table.discard)
        CALL_BACK(result, user, user->table.discard(user->context, offset, min_u64(length, size - offset)));
    return callback_result(result, 0);
}

static void user_close(struct pager *pager)
{
    struct user_pager *user = user_of(pager);
    struct os_callback callback;

    os_callback_enter(&callback, user->cache);
    if (user->table.close)
        user->table.close(user->context);
    os_callback_leave(&callback);
}

static const struct pager_ops user_ops = {
    .transfer = user_transfer,
    .close = user_close,
    .extend = user_extend,
    .flush = user_flush,
    .resize = user_resize,
    .discard = user_discard,
};

void user_pager_init(struct user_pager *user, const struct quire_pager *table, void *context, uint64_t size,
                     const void *cache)
{
    user->pager.ops = &user_ops;
    user->pager.is_fixed = table->resize == NULL;
    user->table = *table;
    user->context = context;
    user->cache = cache;
    user->size = size;
}
