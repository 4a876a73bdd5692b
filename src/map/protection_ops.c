/* A mapped window's pages, by page protection alone: what is absent is an inaccessible gap with no memory. */
#include "map/faults.h"
#include "object/areas.h"
#include "object/huge.h"
#include "os/areas.h"
#include "os/fault.h"
#include "os/memory.h"

/* How long a page that cannot be hidden waits for the program to give up some of its own areas. */
#define CLEAR_PATIENCE (10 * SECOND)

static struct vm *vm_of(struct window_ops *ops)
{
    return container_of(ops, struct faults, ops)->vm;
}

/* The caller goes on to clear what is absent, and to protect what is clean. */
static int attach(struct window_ops *ops, void *address, size_t size)
{
    (void)ops;
    (void)address;
    (void)size;
    return 0;
}

static void detach(struct window_ops *ops, void *address, size_t size)
{
    (void)ops;
    os_protect(address, size, OS_READ_WRITE);
}

static int renew(struct window_ops *ops, void *address, size_t size)
{
    (void)ops;
    return os_make_gap(address, size);
}

/* To go on with the page in sight would give wrong bytes later. */
static void clear(struct window_ops *ops, void *address, size_t size)
{
    uint64_t give_up = NEVER;

    areas_note(vm_of(ops));
    while (os_make_gap(address, size)) {
        if (os_protect(address, size, OS_NO_ACCESS) == 0) {
            os_drop_pages(address, size);
            return;
        }
        give_up = min_u64(give_up, os_now() + CLEAR_PATIENCE);
        if (os_now() > give_up)
            os_abort(__FILE__, __LINE__, "vm.max_map_count leaves room to take a page out of a mapping");
        os_sleep(MILLISECOND);
    }
}

static int protect(struct window_ops *ops, void *address, size_t size, bool on)
{
    areas_note(vm_of(ops));
    return os_protect(address, size, on ? OS_READ_ONLY : OS_READ_WRITE);
}

static int install_zeros(struct window_ops *ops, void *address, const void *zeros, size_t size, bool writable,
                         size_t *installed)
{
    int error = os_fault(OS_INSTALL);

    (void)zeros;
    if (!error)
        error = protect(ops, address, size, !writable);
    if (!error && writable && size > os_page_size())
        os_try_populate(address, size);
    *installed += error ? 0 : size;
    return error;
}

static int graft(struct window_ops *ops, struct graft *graft, size_t *installed)
{
    int error = os_fault(OS_INSTALL);

    (void)ops;
    if (!error && graft->size == os_table_span())
        os_allow_huge(graft->source, graft->size, false);
    if (!error && !graft->writable)
        error = os_protect(graft->source, graft->size, OS_READ_ONLY);
    if (!error)
        error = graft_move(graft);
    if (graft->is_spare && !graft->writable)
        os_protect(graft->source, graft->size, OS_READ_WRITE);
    *installed += error ? 0 : graft->size;
    return error;
}

/* What a move leaves behind would read as zeros, so it is hidden first. */
static bool shelve(struct window_ops *ops, void *slot, void *address)
{
    size_t size = os_table_span();

    (void)ops;
    return os_protect(address, size, OS_NO_ACCESS) == 0 && os_move_pages(address, slot, size) == 0 &&
           os_protect(slot, size, OS_READ_WRITE) == 0;
}

const struct window_ops protection_ops = {.attach = attach,
                                          .detach = detach,
                                          .renew = renew,
                                          .clear = clear,
                                          .protect = protect,
                                          .install = install_zeros,
                                          .graft = graft,
                                          .shelve = shelve,
                                          .protects = true};
