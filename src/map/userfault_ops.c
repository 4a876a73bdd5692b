/* A mapped window's pages, as userfaultfd installs and protects them. */
#include "map/faults.h"
#include "object/huge.h"
#include "os/areas.h"
#include "os/memory.h"

#define COPY_STEP ((size_t)128 << 10)

static const struct os_userfault *userfault_of(struct window_ops *ops)
{
    return &container_of(ops, struct faults, ops)->userfault;
}

static void acquit(struct window_ops *ops, const void *address, size_t size)
{
    suspects_acquit(&container_of(ops, struct faults, ops)->suspects, address, size);
}

static int attach(struct window_ops *ops, void *address, size_t size)
{
    return os_userfault_register(userfault_of(ops), address, size);
}

static void detach(struct window_ops *ops, void *address, size_t size)
{
    os_userfault_unregister(userfault_of(ops), address, size);
}

static int renew(struct window_ops *ops, void *address, size_t size)
{
    return window_renew(address, size, ops, attach);
}

static void clear(struct window_ops *ops, void *address, size_t size)
{
    (void)ops;
    os_drop_pages(address, size);
}

static int protect(struct window_ops *ops, void *address, size_t size, bool on)
{
    int error = os_userfault_protect(userfault_of(ops), address, size, on);

    if (!on && !error)
        acquit(ops, address, size);
    return error;
}

static int install(struct window_ops *ops, void *address, const void *source, size_t size, bool writable,
                   size_t *installed)
{
    size_t arrived = 0;
    int error = os_userfault_copy(userfault_of(ops), address, source, size, writable, &arrived);

    acquit(ops, address, arrived);
    *installed += arrived;
    return error;
}

static int show_zeros(struct window_ops *ops, void *address, size_t size)
{
    int error = os_userfault_zero(userfault_of(ops), address, size);

    if (error)
        return error;
    acquit(ops, address, size);
    return protect(ops, address, size, true);
}

static void wake(struct window_ops *ops, void *address, size_t size)
{
    if (container_of(ops, struct faults, ops)->mechanism == BY_THREADS)
        os_userfault_wake(userfault_of(ops), (uintptr_t)address, size);
}

/* The source is registered and protected first, and a move keeps both. So no store goes unseen. */
static int move_in(struct window_ops *ops, struct graft *graft)
{
    int error = attach(ops, graft->source, graft->size);

    if (!error && !graft->writable)
        error = os_userfault_protect(userfault_of(ops), graft->source, graft->size, true);
    if (!error)
        error = graft_move(graft);
    if (!error) {
        acquit(ops, graft->address, graft->size);
        if (!graft->writable)
            wake(ops, graft->address, graft->size);
        os_settle_in_window(graft->address, graft->size);
    }
    if (error || graft->is_spare)
        detach(ops, graft->source, graft->size);
    return error;
}

static int graft(struct window_ops *ops, struct graft *graft, size_t *installed)
{
    char *source = graft->source;

    if (move_in(ops, graft) == 0) {
        *installed += graft->size;
        return 0;
    }
    os_split_huge(source);
    /* The budget has paid for one copy of these bytes, so the source is freed on the way. */
    for (size_t done = 0, part = 0; done < graft->size; done += part) {
        part = min_u64(graft->size - done, round_up(COPY_STEP, os_page_size()));

        int error =
            install(ops, (char *)graft->address + done, source + done, part, graft->writable, installed);
        if (error)
            return error;
        os_drop_pages(source + done, part);
    }
    return 0;
}

static bool shelve(struct window_ops *ops, void *slot, void *address)
{
    if (os_move_pages(address, slot, os_table_span()))
        return false;
    os_userfault_protect(userfault_of(ops), slot, os_table_span(), false);
    detach(ops, slot, os_table_span());
    return true;
}

const struct window_ops userfault_ops = {.attach = attach,
                                         .detach = detach,
                                         .renew = renew,
                                         .clear = clear,
                                         .show_zeros = show_zeros,
                                         .protect = protect,
                                         .install = install,
                                         .wake = wake,
                                         .graft = graft,
                                         .shelve = shelve};
