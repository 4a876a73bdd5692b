#include "map/directory.h"

#include "os/memory.h"
#include "os/trap.h"

#include <errno.h>
#include <string.h>

#define FIRST_ROOM 16

/* With its base beside it, a search touches no window but the last. */
struct entry {
    uintptr_t base;
    struct window *window;
};

static struct {
    _Atomic uint32_t holder; /* its holder's os_generation, so that it is free in a forked child */
    uint32_t generation;     /* of the process that the rest belongs to */
    size_t count, room;
    struct entry
        *entries; /* from the highest address down, which is the order that the kernel gives them in */
} directory;

/* Its holder has signals blocked and touches no mapping, so a handler never waits for its own thread. */
static void hold(void)
{
    for (unsigned turns = 0; atomic_exchange(&directory.holder, os_generation) == os_generation;)
        os_back_off(&turns);
    if (directory.generation != os_generation) {
        directory.generation = os_generation;
        directory.count = directory.room = 0;
        directory.entries = NULL;
    }
}

static void let_go(void)
{
    store_release(&directory.holder, 0);
}

/* The first entry that starts at or below an address. */
static size_t position_of(uintptr_t address)
{
    size_t low = 0;

    for (size_t high = directory.count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (directory.entries[middle].base > address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Makes `entries` the directory's if they are more than it has. Gives those that are left over. */
static struct entry *offer_room(struct entry *entries, size_t room)
{
    struct entry *old = directory.entries;

    if (room <= directory.room)
        return entries;
    if (old)
        memcpy(entries, old, directory.count * sizeof *old);
    directory.entries = entries;
    directory.room = room;
    return old;
}

/* 0 once it is in, or else the room that it takes. */
static size_t try_add(struct window *window, struct entry *entries, size_t room)
{
    struct os_signal_mask mask;

    os_signals_block(&mask);
    hold();
    struct entry *unused = offer_room(entries, room);
    size_t needed = directory.count < directory.room ? 0 : max_u64(2 * directory.room, FIRST_ROOM);

    if (!needed) {
        size_t at = position_of((uintptr_t)window->base);

        memmove(directory.entries + at + 1, directory.entries + at,
                (directory.count++ - at) * sizeof *entries);
        directory.entries[at] = (struct entry){(uintptr_t)window->base, window};
    }
    let_go();
    os_signals_restore(&mask);
    os_free(unused);
    return needed;
}

int directory_add(struct window *window)
{
    struct entry *entries = NULL;

    for (size_t room = 0; (room = try_add(window, entries, room));) {
        entries = os_allocate(room * sizeof *entries);
        if (!entries)
            return -ENOMEM;
    }
    return 0;
}

void directory_remove(const struct window *window)
{
    struct os_signal_mask mask;
    struct entry *unused = NULL;

    os_signals_block(&mask);
    hold();
    size_t at = position_of((uintptr_t)window->base);

    if (at < directory.count && directory.entries[at].window == window)
        memmove(directory.entries + at, directory.entries + at + 1,
                (--directory.count - at) * sizeof *unused);
    if (!directory.count) {
        unused = directory.entries;
        directory.entries = NULL;
        directory.room = 0;
    }
    let_go();
    os_signals_restore(&mask);
    os_free(unused);
}

struct window *directory_find(uintptr_t address, const struct vm *vm)
{
    hold();
    size_t at = position_of(address);
    struct window *window = at < directory.count ? directory.entries[at].window : NULL;

    if (window && address - (uintptr_t)window->base < window->reserved && (!vm || window->object->vm == vm))
        window->object->users++;
    else
        window = NULL;
    let_go();
    return window;
}
