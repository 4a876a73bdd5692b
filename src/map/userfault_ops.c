/* A mapped window's pages, as userfaultfd installs and protects them. */
#include "map/faults.h"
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

static int renew(struct window_ops *ops, void *address, void *fresh, size_t size)
{
    int error = attach(ops, fresh, size);

    return error ? error : os_move_over(fresh, address, size);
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
    os_userfault_wake(userfault_of(ops), (uintptr_t)address, size);
}

/* Moves as much of a huge page into a mapping as the kernel will. The rest stays at the source. */
static int move_in(struct window_ops *ops, void *address, void *source, bool writable, size_t *moved)
{
    const struct os_userfault *userfault = userfault_of(ops);
    size_t size = os_table_span();

    /* A fault leaves an empty page table, which would split the page. From Linux 6.14 this frees it. */
    os_drop_pages(address, size);
    *moved = os_userfault_move(userfault, address, source, size);

    int error = os_userfault_recount(userfault, address, source, size, moved);
    acquit(ops, address, *moved);
    if (writable)
        return error;
    if (!error)
        error = protect(ops, address, *moved, true);
    if (error)
        *moved = 0; /* unprotected, so they cannot stay */
    else
        wake(ops, address, *moved);
    return error;
}

/* Small pages are copied, since moving them is ten times slower. */
static int adopt(struct window_ops *ops, void *address, void *source, size_t size, bool writable,
                 size_t *installed)
{
    const struct os_userfault *userfault = userfault_of(ops);
    bool moves =
        size == os_table_span() && (userfault->pagemap < 0 || os_userfault_is_huge(userfault, source));
    size_t moved = 0;

    container_of(ops, struct faults, ops)->vm->frames.spares.lacks_huge = !moves;

    int error = moves ? move_in(ops, address, source, writable, &moved) : 0;
    *installed += moved;
    if (error)
        return error;
    if (moved < size)
        os_split_huge(source);
    /* The budget has paid for one copy of these bytes, so the source is freed on the way. */
    for (size_t done = moved, part = 0; done < size; done += part) {
        part = min_u64(size - done, round_up(COPY_STEP, os_page_size()));
        error = install(ops, (char *)address + done, (char *)source + done, part, writable, installed);
        if (error)
            return error;
        os_drop_pages((char *)source + done, part);
    }
    return 0;
}

static bool shelve(struct window_ops *ops, void *slot, void *address)
{
    const struct os_userfault *userfault = userfault_of(ops);
    size_t size = os_table_span();
    void *fresh = NULL;

    if (!os_userfault_is_huge(userfault, address))
        return false;
    if (os_userfault_move(userfault, slot, address, size) && os_userfault_is_huge(userfault, slot))
        return true;

    /* A vacant slot is taken for zeros, and even a move that failed may have left pages in it. */
    os_drop_pages(slot, size);
    /* A page table in the slot splits a page, and before Linux 6.14 would stay to split the next. */
    if (os_reserve(size, size, true, &fresh) == 0) {
        if (os_move_over(fresh, slot, size))
            os_unreserve(fresh, size);
        else
            os_userfault_register_target(userfault, slot, size);
    }
    return false;
}

struct window_ops userfault_ops(const struct os_userfault *userfault)
{
    return (struct window_ops){.attach = attach,
                               .detach = detach,
                               .renew = renew,
                               .clear = clear,
                               .show_zeros = show_zeros,
                               .protect = protect,
                               .install = install,
                               .wake = wake,
                               .adopt = userfault->can_move ? adopt : NULL,
                               .shelve = shelve};
}
