/* malloc() and its relatives. A block's address says whose it is: jemalloc's if it is paged, else libc's. */
#include <errno.h>
#include <string.h>

#include "run/gate.h"
#include "run/heap.h"
#include "run/holds.h"
#include "run/memory.h"
#include "run/pager.h"
#include "run/process.h"
#include "run/share.h"

#define CALLER __builtin_return_address(0)

/* A block of the C library's this large is data, such as qsort()'s or getline()'s, and none of its objects.
 */
#define LIBC_DATA ((size_t)1 << 20)

/* From this size jemalloc gives a block pages of its own. */
#define OWN_PAGES ((size_t)16 << 10)

/* From this size the C library may give a block a mapping of its own. */
#define OWN_MAPPING ((size_t)128 << 10)

/*
 * The C library touches its own objects where no fault can be served: with signals blocked, and in a forked
 * child before any handler has run.
 */
static inline bool is_to_be_paged(size_t size, const void *caller)
{
    enum stage now = stage;

    if ((now != STAGE_PAGING && now != STAGE_SMALL) || shelter_depth || is_loader_code(caller) ||
        (size < LIBC_DATA && is_libc_code(caller)))
        return false;
    return now == STAGE_PAGING || pager_wants(size);
}

static inline bool is_refused(void)
{
    if (!share_is_exhausted())
        return false;
    errno = ENOMEM;
    return true;
}

static void count_out(void *memory)
{
    if (stage == STAGE_SMALL && memory)
        pager_adjust(-(int64_t)next()->malloc_usable_size(memory));
}

static void *count_in(void *memory)
{
    if (stage == STAGE_SMALL && memory)
        pager_adjust((int64_t)next()->malloc_usable_size(memory));
    return memory;
}

static inline void *allocate(size_t size, const void *caller)
{
    if (!is_to_be_paged(size, caller))
        return count_in(next()->malloc(size));
    return is_refused() ? NULL : heap_malloc(size);
}

static void *interposed_malloc(size_t size)
{
    return allocate(size, CALLER);
}
EXPORT(malloc, interposed_malloc);

/* The kernel's pages that a block shares with no other, and those of their holds that end with it. */
struct estate {
    uintptr_t start, end;
    unsigned reasons;
};

static struct estate estate_of(void *memory)
{
    size_t size = heap_usable_size(memory);
    uintptr_t start = (uintptr_t)memory;
    struct estate estate = {align_down(start, KERNEL_PAGE), align_up(start + size, KERNEL_PAGE), 0};

    /* The pages of smaller blocks are given back when jemalloc purges them. */
    if (size >= OWN_PAGES || (start | size) % KERNEL_PAGE == 0)
        estate.reasons = memory_reasons(estate.start, estate.end);
    /* What was done to a larger block would have ended with its mapping, and must not pass to the next owner.
     */
    if (size < OWN_MAPPING)
        estate.reasons &= HOLD_LENT;
    return estate;
}

static bool is_altered(void *memory)
{
    return holds_bytes() && estate_of(memory).reasons;
}

static void end_holds(void *memory)
{
    struct estate estate = estate_of(memory);

    if (estate.reasons & ~(unsigned)HOLD_LENT)
        memory_renew(estate.start, estate.end);
    if (estate.reasons & HOLD_LENT)
        memory_take_back(estate.start, estate.end);
}

static void interposed_free(void *memory)
{
    if (is_paged((uintptr_t)memory)) {
        if (holds_bytes())
            end_holds(memory);
        heap_free(memory);
        return;
    }
    count_out(memory);
    next()->free(memory);
}
EXPORT(free, interposed_free);

static void *interposed_calloc(size_t count, size_t size)
{
    size_t total = 0;

    if (!__builtin_mul_overflow(count, size, &total) && is_to_be_paged(total, CALLER))
        return is_refused() ? NULL : heap_calloc(count, size);
    return count_in(next()->calloc(count, size));
}
EXPORT(calloc, interposed_calloc);

static void *reallocate_altered(void *memory, size_t size)
{
    void *moved = size ? heap_malloc(size) : NULL;

    if (moved)
        memcpy(moved, memory, least(size, heap_usable_size(memory)));
    if (moved || !size)
        interposed_free(memory);
    return moved;
}

static void *reallocate(void *memory, size_t size, const void *caller)
{
    if (!memory)
        return allocate(size, caller);
    if (is_paged((uintptr_t)memory) && is_altered(memory))
        return reallocate_altered(memory, size);
    if (is_paged((uintptr_t)memory))
        return share_is_exhausted() && size > heap_usable_size(memory) && is_refused()
                   ? NULL
                   : heap_realloc(memory, size);
    count_out(memory);
    if (!size || !is_to_be_paged(size, caller))
        return count_in(next()->realloc(memory, size));
    void *moved = heap_malloc(size);
    if (moved) {
        memcpy(moved, memory, least(size, next()->malloc_usable_size(memory)));
        next()->free(memory);
    }
    return moved;
}

static void *interposed_realloc(void *memory, size_t size)
{
    return reallocate(memory, size, CALLER);
}
EXPORT(realloc, interposed_realloc);

static void *interposed_reallocarray(void *memory, size_t count, size_t size)
{
    if (!__builtin_mul_overflow(count, size, &size))
        return reallocate(memory, size, CALLER);
    errno = ENOMEM;
    return NULL;
}
EXPORT(reallocarray, interposed_reallocarray);

static bool is_power_of_two(size_t value)
{
    return value && !(value & (value - 1));
}

static void *allocate_aligned(size_t alignment, size_t size, const void *caller)
{
    if (is_power_of_two(alignment) && is_to_be_paged(size, caller))
        return is_refused() ? NULL : heap_memalign(alignment, size);
    return count_in(next()->memalign(alignment, size));
}

static void *interposed_memalign(size_t alignment, size_t size)
{
    return allocate_aligned(alignment, size, CALLER);
}
EXPORT(memalign, interposed_memalign);
EXPORT(aligned_alloc, interposed_memalign);

static int interposed_posix_memalign(void **out, size_t alignment, size_t size)
{
    if (!is_power_of_two(alignment) || alignment < sizeof(void *))
        return EINVAL;
    void *memory = allocate_aligned(alignment, size, CALLER);
    if (memory)
        *out = memory;
    return memory ? 0 : ENOMEM;
}
EXPORT(posix_memalign, interposed_posix_memalign);

static void *interposed_valloc(size_t size)
{
    return allocate_aligned(KERNEL_PAGE, size, CALLER);
}
EXPORT(valloc, interposed_valloc);

static void *interposed_pvalloc(size_t size)
{
    return allocate_aligned(KERNEL_PAGE, most(size, align_up(size, KERNEL_PAGE)), CALLER);
}
EXPORT(pvalloc, interposed_pvalloc);

static size_t interposed_usable_size(void *memory)
{
    return is_paged((uintptr_t)memory) ? heap_usable_size(memory) : next()->malloc_usable_size(memory);
}
EXPORT(malloc_usable_size, interposed_usable_size);

/* These two are the program's data, although the C library would be the caller. */
static char *copy_string(const char *string, size_t length, const void *caller)
{
    char *copy = allocate(length + 1, caller);

    if (copy) {
        memcpy(copy, string, length);
        copy[length] = '\0';
    }
    return copy;
}

static char *interposed_strdup(const char *string)
{
    return copy_string(string, strlen(string), CALLER);
}
EXPORT(strdup, interposed_strdup);

static char *interposed_strndup(const char *string, size_t limit)
{
    return copy_string(string, strnlen(string, limit), CALLER);
}
EXPORT(strndup, interposed_strndup);
