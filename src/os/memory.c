#include "os/memory.h"

#include "os/compiler.h"
#include "os/fault.h"
#include "os/heap.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef MADV_COLD
#define MADV_COLD 20
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

void *os_allocate(size_t size)
{
    return os_fault(OS_ALLOCATE) ? NULL : os_heap_take(size);
}

void os_free(void *memory)
{
    os_heap_give(memory);
}

size_t os_page_size(void)
{
    return (size_t)getpagesize();
}

size_t os_table_span(void)
{
    return os_page_size() / sizeof(uint64_t) * os_page_size();
}

/* Sanitizers make the libc call do nothing. */
static void unlock_pages(void *address, size_t size)
{
    syscall(SYS_munlock, address, size);
}

static void *map_inaccessible(size_t size)
{
    return mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

/* Under mlockall(MCL_FUTURE) even this counts against RLIMIT_MEMLOCK, unless it grows from an unlocked page.
 */
static void *map_unlocked(size_t size)
{
    void *range = map_inaccessible(size);

    if (range != MAP_FAILED)
        unlock_pages(range, size);
    void *seed = range == MAP_FAILED && errno == EAGAIN ? map_inaccessible(os_page_size()) : MAP_FAILED;

    if (seed == MAP_FAILED)
        return range;
    unlock_pages(seed, os_page_size());
    range = mremap(seed, os_page_size(), size, MREMAP_MAYMOVE);
    if (range == MAP_FAILED)
        munmap(seed, os_page_size());
    return range;
}

int os_reserve_closed(size_t size, size_t alignment, void **out)
{
    int error = os_fault(OS_MAP);

    if (error)
        return error;
    char *raw = map_unlocked(size + alignment);
    if (raw == MAP_FAILED)
        return -errno;
    size_t before = round_up((uintptr_t)raw, alignment) - (uintptr_t)raw;
    char *start = raw + before;

    if (before)
        munmap(raw, before);
    munmap(start + size, alignment - before);
    if (madvise(start, size, MADV_DONTFORK)) {
        error = -errno;
        munmap(start, size);
        return error;
    }
    *out = start;
    return 0;
}

/* Under mlockall(MCL_FUTURE) the kernel populates any range that is accessible, so it is opened last. */
int os_reserve(size_t size, size_t alignment, bool huge, void **out)
{
    void *start = NULL;
    int error = os_reserve_closed(size, alignment, &start);

    if (error)
        return error;
    os_allow_huge(start, size, huge);
    if (mprotect(start, size, PROT_READ | PROT_WRITE)) {
        error = -errno;
        munmap(start, size);
        return error;
    }
    *out = start;
    return 0;
}

int os_reserve_window(size_t size, size_t alignment, void **out)
{
    int error = os_reserve(size, alignment, false, out);

    if (!error)
        madvise(*out, size, MADV_DONTDUMP);
    return error;
}

void os_unreserve(void *address, size_t size)
{
    munmap(address, size);
}

void *os_map_stack(size_t size)
{
    size_t guard = os_page_size();
    char *raw = map_unlocked(guard + size);

    if (raw == MAP_FAILED)
        return NULL;
    os_allow_huge(raw, guard + size, false);
    if (mprotect(raw + guard, size, PROT_READ | PROT_WRITE) == 0)
        return raw + guard;
    munmap(raw, guard + size);
    return NULL;
}

void os_unmap_stack(void *stack, size_t size)
{
    munmap((char *)stack - os_page_size(), os_page_size() + size);
}

bool os_locks_new_memory(void)
{
    void *probe = map_inaccessible(os_page_size());

    if (probe == MAP_FAILED)
        return errno == EAGAIN;
    bool is_locked = madvise(probe, os_page_size(), MADV_DONTNEED) != 0 && errno == EINVAL;

    munmap(probe, os_page_size());
    return is_locked;
}

bool os_address_space_is_limited(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool os_is_out_of_mappings(void)
{
    enum { PAGES = 9 }; /* more mappings than a reservation ever has on its way */
    char *probe = map_inaccessible(PAGES * os_page_size());
    bool is_out = probe == MAP_FAILED;

    if (is_out)
        return errno == ENOMEM;
    for (size_t page = 1; page < PAGES && !is_out; page += 2)
        is_out = mprotect(probe + page * os_page_size(), os_page_size(), PROT_READ) != 0;
    munmap(probe, PAGES * os_page_size());
    return is_out;
}

static const void *zeros;

static void map_zeros(void)
{
    void *region = mmap(NULL, OS_ZEROS_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (region == MAP_FAILED)
        return;
    /* Every small page is the kernel's one zero page, which stays in the CPU's cache. */
    os_allow_huge(region, OS_ZEROS_SIZE, false);
    zeros = region;
}

const void *os_zeros(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, map_zeros);
    return zeros;
}

void os_drop_pages(void *address, size_t size)
{
    /* Only a later mlockall() makes the first call fail. */
    if (madvise(address, size, MADV_DONTNEED) && madvise(address, size, MADV_DONTNEED_LOCKED)) {
        unlock_pages(address, size);
        madvise(address, size, MADV_DONTNEED);
    }
}

void os_populate(void *address, size_t size)
{
    if (madvise(address, size, MADV_POPULATE_WRITE) == 0)
        return;
    for (volatile char *byte = address; byte < (char *)address + size; byte += os_page_size())
        *byte = *byte;
}

void os_allow_huge(void *address, size_t size, bool allow)
{
    madvise(address, size, allow ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

void os_split_huge(void *address)
{
    /* The kernel splits a huge page at once when this advice covers only part of it. */
    madvise(address, os_page_size(), MADV_COLD);
}

int os_move_over(void *from, void *to, size_t size)
{
    return mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED ? -errno : 0;
}
