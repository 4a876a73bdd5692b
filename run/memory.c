/* Unmapped parts of the heap are kept as zeros, so mapping only has to find addresses. */
#include "run/memory.h"

#include <errno.h>
#include <string.h>

#include "run/files.h"
#include "run/holds.h"
#include "run/pager.h"
#include "run/process.h"
#include "run/share.h"
#include "run/space.h"

/* Smaller reservations are mostly stacks and guards, and not worth a line. */
#define NOTABLE_RESERVATION (UINT64_C(64) << 20)

/* Flags that mean the same for paged memory. */
#define PLAIN_FLAGS (MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_FIXED | MAP_FIXED_NOREPLACE)

bool memory_range(uintptr_t start, size_t size, uintptr_t *end)
{
    *end = start + align_up(size, KERNEL_PAGE);
    return start % KERNEL_PAGE == 0 && size <= HEAP_SIZE && is_in_heap(start) &&
           *end <= PAGED_BASE + HEAP_SIZE;
}

/* Within one page. */
static void store_zeros(uintptr_t start, uintptr_t end)
{
    int64_t offset = (int64_t)(start - PAGED_BASE);

    if (start < end && quire_seek(pager.heap, (uint64_t)offset, 1) != offset)
        memset((void *)start, 0, end - start);
}

/* A page that a blocked call has pinned cannot be discarded, so it is singled out. */
static void discard_pages(uintptr_t start, uintptr_t end)
{
    if (start >= end || quire_discard(pager.heap, start - PAGED_BASE, end - start) == 0)
        return;
    if (end - start == pager.page_size) {
        store_zeros(start, end);
        return;
    }
    uintptr_t middle = align_down(start + (end - start) / 2, pager.page_size);
    discard_pages(start, middle);
    discard_pages(middle, end);
}

static void zero_paged(uintptr_t start, uintptr_t end)
{
    uintptr_t first = least(align_up(start, pager.page_size), end);
    uintptr_t last = most(align_down(end, pager.page_size), first);

    store_zeros(start, first);
    discard_pages(first, last);
    store_zeros(last, end);
}

void memory_zero(uintptr_t start, uintptr_t end)
{
    for (uintptr_t stop = 0; start < end; start = stop) {
        stop = holds_run_end(start, end);
        if (is_held(start))
            KERNEL(SYS_mmap, start, stop - start, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, UINTPTR_MAX);
        else
            zero_paged(start, stop);
    }
}

long memory_release(uintptr_t start, uintptr_t end)
{
    if (!space_mark(start, end, true))
        return -ENOMEM;
    /* The rest of a page may be unmapped already, and then all of it can go. */
    uintptr_t first = align_down(start, pager.page_size);
    uintptr_t last = align_up(end, pager.page_size);
    first = space_is_free(first, end) ? first : start;
    last = space_is_free(start, last) ? last : end;
    memory_zero(first, last);
    if (holds_drop(start, end, HOLD_ANY)) /* these can now be discarded */
        memory_zero(first, last);
    return 0;
}

unsigned memory_reasons(uintptr_t start, uintptr_t end)
{
    unsigned reasons = 0;

    if (!is_held(start) && holds_run_end(start, end) == end)
        return 0;
    pager_lock();
    for (uintptr_t at = start; at < end; at += KERNEL_PAGE)
        reasons |= holds_reasons(at);
    pager_unlock();
    return reasons;
}

void memory_renew(uintptr_t start, uintptr_t end)
{
    pager_lock();
    memory_zero(start, end);
    holds_drop(start, end, HOLD_ANY & ~HOLD_LENT);
    pager_unlock();
}

void memory_take_back(uintptr_t start, uintptr_t end)
{
    stack_t alternate = {0};

    pager_lock();
    next()->sigaltstack(NULL, &alternate);
    /* A thread that is about to end or to switch gets away with freeing its own stack, when run alone. */
    if ((uintptr_t)&alternate - start >= end - start && (uintptr_t)alternate.ss_sp - start >= end - start)
        holds_drop(start, end, HOLD_LENT);
    pager_unlock();
}

long memory_take(size_t size)
{
    if (size > HEAP_SIZE)
        return -ENOMEM;
    size = align_up(size, KERNEL_PAGE);
    pager_lock();
    uintptr_t start =
        share_is_exhausted() ? 0 : space_take(size, size < pager.page_size ? KERNEL_PAGE : pager.page_size);
    pager_unlock();
    return start ? (long)start : -ENOMEM;
}

static bool is_plain(const struct call *call)
{
    return (int)call->arguments[2] == (PROT_READ | PROT_WRITE) &&
           ((int)call->arguments[3] & ~PLAIN_FLAGS) == (MAP_PRIVATE | MAP_ANONYMOUS);
}

/* The pager is locked. */
static long map_fixed(const struct call *call, uintptr_t start, uintptr_t end)
{
    struct call forced = *call;
    long result = (long)start;

    if ((call->arguments[3] & MAP_FIXED_NOREPLACE) && !space_is_free(start, end))
        return -EEXIST;
    forced.arguments[3] = (call->arguments[3] & ~(uintptr_t)MAP_FIXED_NOREPLACE) | MAP_FIXED;
    if (is_plain(call))
        memory_zero(start, end);
    else
        result = holds_add(start, end, HOLD_REPLACED) ? gate_call(&forced) : -ENOMEM;
    if (is_plain(call) || (is_error(result) && space_is_free(start, end)))
        holds_drop(start, end, HOLD_ANY);
    return is_error(result) || space_mark(start, end, false) ? result : -ENOMEM;
}

static long map_in_range(const struct call *call)
{
    uintptr_t end = 0;

    if (!call->arguments[1] || call->arguments[0] % KERNEL_PAGE)
        return -EINVAL;
    if (!memory_range(call->arguments[0], call->arguments[1], &end))
        return -ENOMEM;
    pager_lock();
    long result = map_fixed(call, call->arguments[0], end);
    pager_unlock();
    return result;
}

long memory_map(const struct call *call)
{
    uintptr_t hint = call->arguments[0];
    size_t size = call->arguments[1];
    uintptr_t flags = call->arguments[3];
    struct call unpaged = *call;

    if (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE))
        return is_paging() && is_paged(hint) ? map_in_range(call) : gate_call(call);
    if (is_paged(hint))
        unpaged.arguments[0] = hint = 0;
    /* A program that names an address has a layout in mind. */
    if (!hint && size && size <= HEAP_SIZE && is_plain(call)) {
        if (pager_wants(size))
            return memory_take(size);
        pager_adjust((int64_t)size);
    }
    long file = flags & MAP_ANONYMOUS ? 0 : files_map(call);
    if (file)
        return file;
    if ((flags & MAP_ANONYMOUS) && (flags & MAP_PRIVATE) && !(flags & MAP_STACK) &&
        size >= NOTABLE_RESERVATION && size <= HEAP_SIZE && stage != STAGE_UNPAGED)
        say_unpaged(UNPAGED_RESERVATION, NULL);
    return gate_call(&unpaged);
}

long memory_unmap(const struct call *call)
{
    uintptr_t start = call->arguments[0];
    uintptr_t end = 0;

    if (!is_in_heap(start)) /* a mapped file keeps its addresses, and its pages age out */
        return start % KERNEL_PAGE ? -EINVAL : 0;
    if (!call->arguments[1] || !memory_range(start, call->arguments[1], &end))
        return -EINVAL;
    pager_lock();
    long result = memory_release(start, end);
    pager_unlock();
    return result;
}

/* Makes the call on the held parts of a range. With `zeroes`, the other parts become zeros. */
static long call_on_held(const struct call *call, uintptr_t start, uintptr_t end, bool zeroes)
{
    struct call part = *call;
    long result = 0;

    for (uintptr_t stop = 0; start < end && !result; start = stop) {
        stop = holds_run_end(start, end);
        part.arguments[0] = start;
        part.arguments[1] = stop - start;
        if (is_held(start))
            result = gate_call(&part);
        else if (zeroes)
            zero_paged(start, stop);
    }
    return result;
}

/* What a call does to a range, apart from what the kernel does to its held parts. */
struct effect {
    bool zeroes;
    unsigned adds, drops; /* enum hold_reason */
};

static bool is_locked(uintptr_t address)
{
    return holds_reasons(address) & HOLD_LOCKED;
}

/* Holding a range fills it. So the kernel is first asked to lock as much that costs nothing. */
static long check_lock_limit(uintptr_t start, uintptr_t end)
{
    size_t size = 0;

    if (KERNEL(SYS_mlock, 0, 0) == -EPERM)
        return -EPERM;
    for (uintptr_t at = start; at < end; at += KERNEL_PAGE)
        size += is_locked(at) ? 0 : KERNEL_PAGE;
    long sample = KERNEL(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, UINTPTR_MAX);
    if (is_error(sample))
        return 0;
    long result = KERNEL(SYS_mlock2, (uintptr_t)sample, size, MLOCK_ONFAULT);
    unpaged_unmap((void *)sample, size);
    return result == -ENOMEM ? result : 0;
}

/* A call that fails may have locked some pages, and Quire could not evict those. */
static void unlock_new(uintptr_t start, uintptr_t end)
{
    for (uintptr_t stop = start; start < end; start = stop) {
        while (stop < end && is_locked(stop) == is_locked(start))
            stop += KERNEL_PAGE;
        if (!is_locked(start))
            KERNEL(SYS_munlock, start, stop - start);
    }
}

/* Other failures may have changed a part of the range, which must then stay held. */
static bool is_refused_whole(const struct call *call, long result)
{
    return result == -EINVAL && (call->number == SYS_mprotect || call->number == SYS_pkey_mprotect);
}

/* Holds a range and makes the call. A failure leaves the range's reasons as they were, if that is safe. */
static long call_holding(const struct call *call, uintptr_t start, uintptr_t end, unsigned reasons)
{
    long result = reasons == HOLD_LOCKED ? check_lock_limit(start, end) : 0;

    if (result || !holds_add(start, end, HOLD_TRIAL))
        return result ? result : -ENOMEM;
    result = call_on_held(call, start, end, false);
    if (result && reasons == HOLD_LOCKED)
        unlock_new(start, end);
    else if (!is_refused_whole(call, result))
        holds_add(start, end, reasons);
    holds_drop(start, end, HOLD_TRIAL);
    return result;
}

static long apply(const struct call *call, struct effect effect)
{
    uintptr_t start = call->arguments[0];
    uintptr_t end = 0;
    long result = -ENOMEM;

    if (start % KERNEL_PAGE)
        return -EINVAL;
    if (!is_in_heap(start))
        return call->number == SYS_mprotect && (int)call->arguments[2] != PROT_READ ? -EACCES : 0;
    if (!memory_range(start, call->arguments[1], &end))
        return -ENOMEM;
    pager_lock();
    if (start == end)
        result = 0;
    else if (space_is_taken(start, end))
        result = effect.adds ? call_holding(call, start, end, effect.adds)
                             : call_on_held(call, start, end, effect.zeroes);
    else if (effect.zeroes) /* the kernel does the mapped parts before it complains of a hole */
        call_on_held(call, start, end, true);
    if (!result && effect.drops)
        holds_drop(start, end, effect.drops);
    pager_unlock();
    return result;
}

long memory_advise(const struct call *call)
{
    enum { DONTNEED_LOCKED = 24, GUARD_INSTALL = 102 };
    /* With no length, the kernel checks only that it knows the advice. */
    long error = KERNEL(SYS_madvise, 0, 0, call->arguments[2]);

    if (error)
        return error;
    switch ((int)call->arguments[2]) {
    case MADV_DONTNEED:
    case DONTNEED_LOCKED:
    case MADV_FREE:
        return apply(call, (struct effect){.zeroes = true});
    case MADV_DONTFORK:
        return apply(call, (struct effect){.adds = HOLD_UNFORKED});
    case MADV_DOFORK:
        return apply(call, (struct effect){.drops = HOLD_UNFORKED});
    case MADV_WIPEONFORK:
        return apply(call, (struct effect){.adds = HOLD_WIPED});
    case MADV_KEEPONFORK:
        return apply(call, (struct effect){.drops = HOLD_WIPED});
    case GUARD_INSTALL:
        return apply(call, (struct effect){.adds = HOLD_REPLACED});
    case MADV_REMOVE:
        return is_held(call->arguments[0]) ? apply(call, (struct effect){0}) : -EINVAL;
    default:
        return apply(call, (struct effect){0});
    }
}

long memory_purge(const struct call *call)
{
    return apply(call, (struct effect){.zeroes = true, .drops = HOLD_LENT | HOLD_SPLICED});
}

static struct effect effect_of_protection(int protection)
{
    unsigned access = (protection & PROT_READ ? HOLD_READABLE : 0) |
                      (protection & PROT_WRITE ? HOLD_WRITABLE : 0) |
                      (protection & PROT_EXEC ? HOLD_EXECUTABLE : 0);

    if (protection == (PROT_READ | PROT_WRITE))
        return (struct effect){.drops = HOLD_PROTECTED | HOLD_ACCESS};
    return (struct effect){.adds = HOLD_PROTECTED | access, .drops = HOLD_ACCESS & ~access};
}

long memory_control(const struct call *call)
{
    struct call whole = *call;

    if (call->number == SYS_mprotect)
        return apply(call, effect_of_protection((int)call->arguments[2]));
    if (call->number == SYS_pkey_mprotect)
        return apply(call, (struct effect){.adds = HOLD_REPLACED});
    if (call->number == SYS_msync)
        return apply(call, (struct effect){0});
    /* Locks take any address. What is locked must never reach swap. */
    whole.arguments[0] = align_down(call->arguments[0], KERNEL_PAGE);
    whole.arguments[1] += call->arguments[0] % KERNEL_PAGE;
    return apply(&whole, call->number == SYS_munlock ? (struct effect){.drops = HOLD_LOCKED}
                                                     : (struct effect){.adds = HOLD_LOCKED});
}

static void *interposed_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct call call = {
        SYS_mmap,
        {(uintptr_t)address, size, (uintptr_t)protection, (uintptr_t)flags, (uintptr_t)fd, (uintptr_t)offset},
        false};

    if (stage == STAGE_ASIDE)
        return next()->mmap(address, size, protection, flags, fd, offset);
    return (void *)with_errno(shelter_depth ? gate_call(&call) : memory_map(&call));
}
EXPORT(mmap, interposed_mmap);
EXPORT(mmap64, interposed_mmap);

/* The filter would catch these two as well, more slowly. */
static int interposed_munmap(void *address, size_t size)
{
    if (!is_paging() || !is_paged((uintptr_t)address))
        return next()->munmap(address, size);
    return (int)with_errno(memory_unmap(&(struct call){SYS_munmap, {(uintptr_t)address, size}, false}));
}
EXPORT(munmap, interposed_munmap);

static int interposed_madvise(void *address, size_t size, int advice)
{
    if (!is_paging() || !is_paged((uintptr_t)address))
        return next()->madvise(address, size, advice);
    return (int)with_errno(
        memory_advise(&(struct call){SYS_madvise, {(uintptr_t)address, size, (uintptr_t)advice}, false}));
}
EXPORT(madvise, interposed_madvise);
