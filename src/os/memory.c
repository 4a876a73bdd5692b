#include "os/memory.h"

#include "os/compiler.h"
#include "os/fault.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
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
    return os_fault(OS_ALLOCATE) ? NULL : calloc(1, size);
}

void os_free(void *memory)
{
    free(memory);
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

int os_reserve(size_t size, size_t alignment, bool huge, void **out)
{
    int error = os_fault(OS_MAP);

    if (error)
        return error;
    /* Under mlockall(MCL_FUTURE) the kernel populates any range that is accessible, so open it last. */
    char *raw = mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (raw == MAP_FAILED)
        return -errno;
    size_t before = round_up((uintptr_t)raw, alignment) - (uintptr_t)raw;
    char *start = raw + before;

    if (before)
        munmap(raw, before);
    munmap(start + size, alignment - before);
    unlock_pages(start, size);
    os_allow_huge(start, size, huge);
    if (madvise(start, size, MADV_DONTFORK) || mprotect(start, size, PROT_READ | PROT_WRITE)) {
        error = -errno;
        munmap(start, size);
        return error;
    }
    *out = start;
    return 0;
}

void os_unreserve(void *address, size_t size)
{
    munmap(address, size);
}

const void *os_map_zeros(size_t size)
{
    void *zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (zeros == MAP_FAILED)
        return NULL;
    /* Every small page is the kernel's one zero page, which stays in the CPU's cache. */
    os_allow_huge(zeros, size, false);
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
    madvise(address, size, MADV_POPULATE_WRITE);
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
