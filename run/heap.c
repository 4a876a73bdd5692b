#include "run/heap.h"

#include <errno.h>

#include "run/memory.h"

/*
 * Freed pages go back in a second rather than ten, since until then they would be compressed and swapped for
 * nothing. Each arena keeps some, so there are few.
 */
const char *heap_options = "dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:4,dss:disabled";

void *heap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    (void)protection;
    (void)flags;
    (void)fd;
    (void)offset;
    /* It names an address only to commit or decommit, where the kernel does not overcommit, and can do
     * without. */
    return (void *)with_errno(address ? -ENOMEM : memory_take(size));
}

int heap_madvise(void *address, size_t size, int advice)
{
    struct call call = {SYS_madvise, {(uintptr_t)address, size, (uintptr_t)advice}, false};

    if (!is_paged((uintptr_t)address))
        return (int)with_errno(gate_call(&call));
    return (int)with_errno(advice == MADV_DONTNEED ? memory_purge(&call) : memory_advise(&call));
}
