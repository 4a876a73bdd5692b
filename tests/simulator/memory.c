/* os/memory.h. A run seldom uses an address twice, so a stale pointer meets poison or a hole. */
#include "os/memory.h"

#include "os/fault.h"
#include "os/fence.h"
#include "simulator/failure.h"
#include "simulator/layout.h"
#include "simulator/scheduler.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Far from where the kernel puts a program, its heap and its libraries. */
#define STACKS ((char *)(UINT64_C(16) << 40))
#define HEAP ((char *)(UINT64_C(17) << 40))
#define RESERVATIONS ((char *)(UINT64_C(18) << 40))
#define HEAP_SIZE ((size_t)1 << 30)
#define RESERVATIONS_SIZE ((size_t)32 << 40)

/* Up to this, clearing pages costs less than dropping them and faulting them in again. */
#define CLEARED_MOST ((size_t)256 << 10)

enum { POISON = 0xdd, ALIGNMENT = 16 };

struct allocation {
    size_t size;
    bool is_free;
    _Alignas(ALIGNMENT) unsigned char bytes[];
};

extern const char code_start[] __asm__("__executable_start");
extern const char code_end[] __asm__("etext");

static size_t heap_used;
static size_t reservations_used;
static size_t reserved;

/* False if the addresses are in use. */
static bool try_map_at(void *address, size_t size)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    bool is_mapped = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0) == address;

    if (!is_mapped && errno != EEXIST)
        sim_fail("cannot map %zu bytes at %p: %s", size, address, strerror(errno));
    return is_mapped;
}

static void map_at(void *address, size_t size)
{
    if (!try_map_at(address, size))
        sim_fail("the addresses at %p are in use", address);
}

void *layout_stack(unsigned number)
{
    static bool is_mapped[FIBERS_MOST];
    char *stack = STACKS + 2 * LAYOUT_STACK_SIZE * number;

    if (!is_mapped[number])
        map_at(stack, LAYOUT_STACK_SIZE);
    is_mapped[number] = true;
    return stack;
}

size_t layout_code_offset(const void *address)
{
    return (uintptr_t)address - (uintptr_t)code_start;
}

bool layout_is_code(const void *address)
{
    return layout_code_offset(address) < layout_code_offset(code_end);
}

static size_t extent_of(size_t size)
{
    return sizeof(struct allocation) + round_up(size + 1, ALIGNMENT);
}

void *layout_allocate(size_t size)
{
    static bool is_mapped;
    struct allocation *allocation = (void *)(HEAP + heap_used);

    if (!is_mapped)
        map_at(HEAP, HEAP_SIZE);
    is_mapped = true;
    heap_used += extent_of(size);
    if (heap_used > HEAP_SIZE)
        sim_fail("the run has allocated more than %zu bytes", HEAP_SIZE);
    *allocation = (struct allocation){.size = size};
    allocation->bytes[size] = POISON;
    return memset(allocation->bytes, 0, size);
}

void layout_reset(void)
{
    for (size_t at = 0; at < heap_used;) {
        const struct allocation *each = (void *)(HEAP + at);

        if (!each->is_free)
            sim_fail("%zu bytes at %p were never freed", each->size, (const void *)each->bytes);
        if (memcmp(each->bytes, each->bytes + 1, each->size) != 0 || each->bytes[0] != POISON)
            sim_fail("%zu bytes at %p were written after they were freed", each->size,
                     (const void *)each->bytes);
        at += extent_of(each->size);
    }
    if (reserved)
        sim_fail("%zu bytes of address space were never given back", reserved);
    heap_used = reservations_used = 0;
}

void *os_allocate(size_t size)
{
    sim_system_call(__func__);
    return os_fault(OS_ALLOCATE) ? NULL : layout_allocate(size);
}

void os_free(void *memory)
{
    if (!memory)
        return;
    struct allocation *allocation = container_of(memory, struct allocation, bytes);

    sim_system_call(__func__);
    if (allocation->is_free || allocation->bytes[allocation->size] != POISON)
        sim_fail("the memory at %p was freed twice, or overrun", memory);
    allocation->is_free = true;
    memset(memory, POISON, allocation->size);
}

size_t os_page_size(void)
{
    return (size_t)getpagesize();
}

size_t os_table_span(void)
{
    return os_page_size() / sizeof(uint64_t) * os_page_size();
}

int os_reserve(size_t size, size_t alignment, bool huge, void **out)
{
    sim_system_call(__func__);
    int error = os_fault(OS_MAP);

    (void)huge;
    if (error)
        return error;
    do {
        /* Renewing a large window over and over can use them all up. */
        size_t start = round_up(reservations_used % RESERVATIONS_SIZE + 1, alignment);

        *out = RESERVATIONS + start;
        reservations_used = start + size;
    } while (!try_map_at(*out, size));
    reserved += size;
    return 0;
}

int os_reserve_closed(size_t size, size_t alignment, void **out)
{
    int error = os_reserve(size, alignment, false, out);

    return error ? error : mprotect(*out, size, PROT_NONE);
}

int os_reserve_window(size_t size, size_t alignment, void **out)
{
    return os_reserve(size, alignment, false, out);
}

/* Nothing faults here. */
void *os_map_stack(size_t size)
{
    sim_fail("a stack of %zu bytes was asked for, to serve a fault", size);
}

void os_unmap_stack(void *stack, size_t size)
{
    sim_fail("the stack of %zu bytes at %p was never handed out", size, stack);
}

bool os_locks_new_memory(void)
{
    sim_system_call(__func__);
    return false;
}

void os_unreserve(void *address, size_t size)
{
    sim_system_call(__func__);
    munmap(address, size);
    reserved -= size;
}

/* It has no point, since only a process's first run calls it. */
const void *os_zeros(void)
{
    static _Alignas(4096) char zeros[OS_ZEROS_SIZE];

    return zeros;
}

void os_drop_pages(void *address, size_t size)
{
    sim_system_call(__func__);
    if (size <= CLEARED_MOST)
        sim_set(address, 0, size);
    else
        madvise(address, size, MADV_DONTNEED);
}

void os_populate(void *address, size_t size)
{
    (void)address;
    (void)size;
    sim_system_call(__func__);
}

void os_allow_huge(void *address, size_t size, bool allow)
{
    (void)address;
    (void)size;
    (void)allow;
    sim_system_call(__func__);
}

void os_split_huge(void *address)
{
    (void)address;
    sim_system_call(__func__);
}

int os_move_over(void *from, void *to, size_t size)
{
    sim_system_call(__func__);
    if (mremap(from, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == MAP_FAILED)
        return -errno;
    reserved -= size;
    return 0;
}

/* Nothing forks here. */
void os_fence_raise(struct os_fence *fence, void *address, size_t size)
{
    sim_system_call(__func__);
    *fence = (struct os_fence){.address = address, .size = size};
}

void os_fence_remove(struct os_fence *fence)
{
    (void)fence;
    sim_system_call(__func__);
}
