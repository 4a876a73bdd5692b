/* mremap(). A page's place in the heap is its address, so a move is a copy. */
#include <errno.h>
#include <string.h>

#include "run/holds.h"
#include "run/memory.h"
#include "run/pager.h"
#include "run/space.h"

/* The source goes in pieces of this size, so that a move needs little more memory than its data. */
#define MOVE_PIECE (UINT64_C(1) << 20)

struct remap {
    uintptr_t from, to;
    size_t size, new_size;
    uintptr_t flags;
};

/* The target is zeros, so holes are passed over. */
static void move_data(uintptr_t from, uintptr_t to, size_t size)
{
    uint64_t first = from - PAGED_BASE;

    for (uint64_t done = 0, piece = 0; done < size; done += piece) {
        int64_t data = quire_seek(pager.heap, first + done, 0);

        if (data == -ENXIO || (data >= 0 && (uint64_t)data >= first + size))
            return;
        done = data < 0 ? done : (uint64_t)data - first;
        piece = least(size - done, MOVE_PIECE - (from + done) % MOVE_PIECE);
        memcpy((void *)(to + done), (const void *)(from + done), piece);
        memory_zero(from + done, from + done + piece);
    }
}

static long make_target(const struct remap *remap)
{
    if (!(remap->flags & MREMAP_FIXED)) {
        uintptr_t start = space_take(remap->new_size, pager.page_size);

        return start ? (long)start : -ENOMEM;
    }
    if (!is_paged(remap->to))
        return KERNEL(SYS_mmap, remap->to, remap->new_size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, UINTPTR_MAX);
    memory_zero(remap->to, remap->to + remap->new_size);
    holds_drop(remap->to, remap->to + remap->new_size, HOLD_ANY);
    return space_mark(remap->to, remap->to + remap->new_size, false) ? (long)remap->to : -ENOMEM;
}

/* The kernel moves what is its own, with its protection and its file. */
static long move_by_kernel(const struct remap *remap)
{
    bool enters = (remap->flags & MREMAP_FIXED) && is_paged(remap->to);

    if (enters && !holds_add(remap->to, remap->to + remap->new_size, HOLD_REPLACED))
        return -ENOMEM;
    long result = KERNEL(SYS_mremap, remap->from, remap->size, remap->new_size, remap->flags, remap->to);
    if (enters && !is_error(result))
        space_mark(remap->to, remap->to + remap->new_size, false);
    return result;
}

/* Gives a copy what its original was held for. */
static long restore_kind(uintptr_t start, size_t size, unsigned kind)
{
    long error = is_paged(start) && kind && !holds_add(start, start + size, kind) ? -ENOMEM : 0;

    if (!error && (kind & HOLD_LOCKED))
        error = KERNEL(SYS_mlock, start, size);
    if (!error && (kind & HOLD_WIPED))
        error = KERNEL(SYS_madvise, start, size, MADV_WIPEONFORK);
    if (!error && (kind & HOLD_UNFORKED))
        error = KERNEL(SYS_madvise, start, size, MADV_DONTFORK);
    return error;
}

static long move_by_copy(const struct remap *remap, unsigned kind)
{
    long target = make_target(remap);

    if (is_error(target))
        return target;
    long error = restore_kind((uintptr_t)target, remap->new_size, kind);
    if (!error)
        move_data(remap->from, (uintptr_t)target, least(remap->size, remap->new_size));
    else if (is_paged((uintptr_t)target))
        memory_release((uintptr_t)target, (uintptr_t)target + remap->new_size);
    return error ? error : target;
}

/* One mapping of the program's may be many of the kernel's, which it will not move together. */
static long move_protected(const struct remap *remap, unsigned kind)
{
    uintptr_t protection = (kind & HOLD_READABLE ? PROT_READ : 0) | (kind & HOLD_WRITABLE ? PROT_WRITE : 0) |
                           (kind & HOLD_EXECUTABLE ? PROT_EXEC : 0);
    size_t size = least(remap->size, remap->new_size);
    long target = move_by_kernel(remap);

    if (target != -EFAULT || KERNEL(SYS_mprotect, remap->from, size, protection | PROT_READ))
        return target;
    target = move_by_copy(remap, kind);
    if (!is_error(target))
        KERNEL(SYS_mprotect, (uintptr_t)target, remap->new_size, protection);
    KERNEL(SYS_mprotect, remap->from, size, protection);
    return target;
}

static unsigned kind_at(uintptr_t address)
{
    unsigned reasons = holds_reasons(address);

    return reasons & HOLD_REPLACED ? HOLD_REPLACED : reasons & ~(unsigned)(HOLD_LENT | HOLD_SPLICED);
}

/* The kernel too moves only what is all of one kind. */
static bool is_uniform(uintptr_t start, uintptr_t end, unsigned kind)
{
    for (uintptr_t at = start; at < end; at += KERNEL_PAGE) {
        if (kind_at(at) != kind)
            return false;
    }
    return true;
}

static long move(const struct remap *remap)
{
    uintptr_t end = remap->from + remap->size;
    unsigned kind = kind_at(remap->from);

    if (!is_uniform(remap->from, remap->from + least(remap->size, remap->new_size), kind))
        return -EFAULT;
    long target = kind & HOLD_REPLACED    ? move_by_kernel(remap)
                  : kind & HOLD_PROTECTED ? move_protected(remap, kind)
                                          : move_by_copy(remap, kind);
    if (!is_error(target) && (uintptr_t)target != remap->from && !(remap->flags & MREMAP_DONTUNMAP))
        memory_release(remap->from, end);
    return target;
}

static long remap_heap(const struct remap *remap)
{
    uintptr_t end = remap->from + remap->size;
    uintptr_t new_end = remap->from + remap->new_size;
    bool must_move = remap->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);

    if (!space_is_taken(remap->from, least(end, new_end)))
        return -EFAULT;
    if (!must_move && new_end <= end)
        return new_end < end && memory_release(new_end, end) ? -ENOMEM : (long)remap->from;
    if (!must_move && !holds_reasons(end - 1) && space_is_free(end, new_end) &&
        space_mark(end, new_end, false))
        return (long)remap->from;
    return remap->flags & MREMAP_MAYMOVE ? move(remap) : -ENOMEM;
}

static bool is_valid(const struct remap *remap)
{
    bool is_fixed = remap->flags & MREMAP_FIXED;

    if ((remap->flags & ~(uintptr_t)(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) ||
        (remap->flags && !(remap->flags & MREMAP_MAYMOVE)) || remap->from % KERNEL_PAGE || !remap->new_size)
        return false;
    if ((remap->flags & MREMAP_DONTUNMAP) && remap->size != remap->new_size)
        return false;
    return !is_fixed || (remap->to % KERNEL_PAGE == 0 && (remap->to >= remap->from + remap->size ||
                                                          remap->from >= remap->to + remap->new_size));
}

long memory_remap(const struct call *call)
{
    const uintptr_t *given = call->arguments;
    struct remap remap = {given[0], given[3] & MREMAP_FIXED ? given[4] : 0, align_up(given[1], KERNEL_PAGE),
                          align_up(given[2], KERNEL_PAGE), (unsigned)given[3]};
    uintptr_t end = 0;

    if (!is_paged(remap.from) && !is_paged(remap.to))
        return gate_call(call);
    if (!is_valid(&remap) ||
        (is_paged(remap.from) && (!remap.size || !memory_range(remap.from, remap.size, &end))))
        return -EINVAL;
    if (remap.new_size > HEAP_SIZE || (is_paged(remap.to) && !memory_range(remap.to, remap.new_size, &end)))
        return -ENOMEM;
    pager_lock();
    long result = is_paged(remap.from) ? remap_heap(&remap) : move_by_kernel(&remap);
    pager_unlock();
    return result;
}
