/*
 * The rival in `quire bench run`: a preloaded library that puts the same allocator's heap in a shared mapping
 * of a file. It has no cap and does not survive fork(), so it is for that benchmark alone.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include "run/fork.h"
#include "run/heap.h"
#include "run/inner.h"
#include "run/layout.h"
#include "run/next.h"

#define FILE_SIZE (UINT64_C(64) << 30)

const char *heap_options = "dirty_decay_ms:1000,muzzy_decay_ms:0,narenas:4,dss:disabled";

static char *base;
static _Atomic uint64_t used;

static void map_file(void)
{
    const char *directory = getenv("TMPDIR");
    int fd = open(directory ? directory : "/var/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    long address = fd < 0 || ftruncate(fd, FILE_SIZE)
                       ? -1
                       : syscall(SYS_mmap, 0, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    if (address == -1)
        abort();
    base = (char *)address;
}

void *heap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (address || protection != (PROT_READ | PROT_WRITE) ||
        (flags & ~MAP_NORESERVE) != (MAP_PRIVATE | MAP_ANONYMOUS))
        return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
    pthread_once(&once, map_file);
    uint64_t start = atomic_fetch_add(&used, align_up(size, KERNEL_PAGE));
    return start + size <= FILE_SIZE ? base + start : heap_sbrk(0);
}
EXPORT(mmap, heap_mmap);
EXPORT(mmap64, heap_mmap);

static bool is_in_file(const void *address)
{
    return base && (uintptr_t)address - (uintptr_t)base < FILE_SIZE;
}

int heap_madvise(void *address, size_t size, int advice)
{
    return (int)syscall(SYS_madvise, address, size,
                        is_in_file(address) && advice == MADV_DONTNEED ? MADV_REMOVE : advice);
}
EXPORT(madvise, heap_madvise);

static int interposed_munmap(void *address, size_t size)
{
    return is_in_file(address) ? heap_madvise(address, size, MADV_DONTNEED)
                               : (int)syscall(SYS_munmap, address, size);
}
EXPORT(munmap, interposed_munmap);

long inner_syscall(long number, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f)
{
    return syscall(number, a, b, c, d, e, f);
}

char *inner_getenv(const char *name)
{
    (void)name;
    return NULL;
}

int heap_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return pthread_atfork(before, in_parent, in_child);
}

#define FORWARD(type, name, parameters, arguments) \
    static type forward_##name parameters          \
    {                                              \
        return heap_##name arguments;              \
    }                                              \
    EXPORT(name, forward_##name)

FORWARD(void *, malloc, (size_t size), (size));
FORWARD(void *, calloc, (size_t count, size_t size), (count, size));
FORWARD(void *, realloc, (void *memory, size_t size), (memory, size));
FORWARD(void *, memalign, (size_t alignment, size_t size), (alignment, size));
EXPORT(aligned_alloc, forward_memalign);

static int forward_posix_memalign(void **out, size_t alignment, size_t size)
{
    *out = heap_memalign(alignment, size);
    return *out ? 0 : ENOMEM;
}
EXPORT(posix_memalign, forward_posix_memalign);

static void forward_free(void *memory)
{
    heap_free(memory);
}
EXPORT(free, forward_free);
