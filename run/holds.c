#include "run/holds.h"

#include "run/gate.h"
#include "run/pager.h"
#include "run/pins.h"
#include "run/process.h"
#include "run/space.h"

enum { MAX_HOLDS = 1 << 20 };

/* Guard pages and small stacks are not worth a line. */
#define NOTABLE_BYTES (UINT64_C(16) << 20)

static _Atomic(atomic_bool *) marks; /* one for each page of the heap */
static uint16_t *reasons;            /* one for each of the kernel's pages in it */
static struct quire_span *spans;
static _Atomic size_t count;
static _Atomic uint64_t pages_ever_held;

static size_t page_of(uintptr_t address)
{
    return (address - PAGED_BASE) / pager.page_size;
}

static uint16_t *reasons_at(uintptr_t address)
{
    return &reasons[(address - PAGED_BASE) / KERNEL_PAGE];
}

unsigned holds_reasons(uintptr_t address)
{
    return is_held(address) ? *reasons_at(address) : 0;
}

bool is_held(uintptr_t address)
{
    return count && is_in_heap(address) && marks[page_of(address)];
}

bool holds_are_new(void)
{
    static THREAD_LOCAL uint64_t seen;
    uint64_t before = seen;

    seen = pages_ever_held;
    return seen != before;
}

uint64_t holds_bytes(void)
{
    return count * pager.page_size;
}

uintptr_t holds_run_end(uintptr_t start, uintptr_t end)
{
    bool kind = is_held(start);
    uintptr_t at = count ? align_down(start, pager.page_size) + pager.page_size : end;

    while (at < end && is_held(at) == kind)
        at += pager.page_size;
    return least(at, end);
}

static bool hold_page(uintptr_t address)
{
    uint64_t offset = address - PAGED_BASE;
    bool is_hole = quire_seek(pager.heap, offset, 1) == (int64_t)offset;

    if (count == MAX_HOLDS || pin_range(address, pager.page_size, true, &spans[count]))
        return false;
    /* If nobody can be storing to it, a page of zeros needs no memory behind its pin. */
    if (is_hole && space_is_free(address, address + pager.page_size))
        KERNEL(SYS_madvise, address, pager.page_size, MADV_DONTNEED);
    pages_ever_held++;
    marks[page_of(address)] = true;
    count++;
    return true;
}

bool holds_add(uintptr_t start, uintptr_t end, enum hold_reason reason)
{
    if (!spans)
        spans = unpaged_map(MAX_HOLDS * sizeof *spans);
    if (!marks)
        marks = unpaged_map(HEAP_SIZE / pager.page_size);
    if (!reasons)
        reasons = unpaged_map(HEAP_SIZE / KERNEL_PAGE * sizeof *reasons);
    if (!spans || !marks || !reasons)
        return false;
    for (uintptr_t at = align_down(start, pager.page_size); at < end; at += pager.page_size) {
        if (!is_held(at) && !hold_page(at)) {
            holds_drop(start, at, 0);
            return false;
        }
    }
    for (uintptr_t at = align_down(start, KERNEL_PAGE); at < end; at += KERNEL_PAGE)
        *reasons_at(at) |= (uint16_t)reason;
    if (holds_bytes() >= NOTABLE_BYTES)
        say_unpaged(UNPAGED_HELD, NULL);
    return true;
}

bool holds_add_any(const void *memory, size_t size, enum hold_reason reason)
{
    uintptr_t start = (uintptr_t)memory;

    if (!is_paging() || !is_in_heap(start))
        return true;
    pager_lock();
    bool is_added = holds_add(start, start + least(size, PAGED_BASE + HEAP_SIZE - start), reason);
    pager_unlock();
    return is_added;
}

static bool has_reason(uintptr_t page)
{
    for (uintptr_t at = page; at < page + pager.page_size; at += KERNEL_PAGE) {
        if (*reasons_at(at))
            return true;
    }
    return false;
}

bool holds_drop(uintptr_t start, uintptr_t end, unsigned dropped)
{
    size_t before = count;

    if (start >= end || (!is_held(start) && holds_run_end(start, end) == end))
        return false;
    for (size_t i = count; i-- > 0;) {
        uintptr_t page = (uintptr_t)spans[i].data;

        if (page >= end || page + pager.page_size <= start)
            continue;
        for (uintptr_t at = most(page, start); at < least(page + pager.page_size, end); at += KERNEL_PAGE)
            *reasons_at(at) &= (uint16_t)~dropped;
        if (has_reason(page))
            continue;
        marks[page_of(page)] = false;
        quire_unpin(&spans[i]);
        spans[i] = spans[--count];
    }
    return count < before;
}

void holds_renew(void)
{
    for (size_t i = 0; i < count; i++) {
        if (pin_range((uintptr_t)spans[i].data, pager.page_size, true, &spans[i])) {
            say("a forked child cannot keep its protected memory: %s", quire_last_error());
            abort();
        }
    }
}
