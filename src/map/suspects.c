#include "map/suspects.h"

#include "os/memory.h"
#include "os/thread.h"

/* The thread's own slot, a free one, or else another thread's, which then has to fail once more. */
static struct suspect *slot_for(struct suspects *suspects, pid_t thread)
{
    struct suspect *vacant = NULL;

    for (uint32_t i = 0; i < suspects->used; i++) {
        struct suspect *slot = &suspects->slots[i];

        if (slot->thread == thread)
            return slot;
        if (!vacant && !slot->address)
            vacant = slot;
    }
    if (vacant)
        return vacant;
    if (suspects->used < SUSPECTS_MOST)
        return &suspects->slots[suspects->used++];
    return &suspects->slots[(uint32_t)thread % SUSPECTS_MOST];
}

bool suspects_confirm(struct suspects *suspects, const struct os_userfault *userfault,
                      const struct os_page_fault *fault)
{
    struct suspect *slot = slot_for(suspects, fault->thread);
    bool is_repeat = slot->thread == fault->thread && slot->address == fault->address;

    if (is_repeat && fault->time > slot->since) {
        slot->address = 0;
        return true;
    }
    if (!is_repeat) {
        slot->thread = fault->thread;
        slot->address = fault->address;
    }
    /* Waking withdraws a report that nobody has read, so any that is read later comes from a new fault. */
    os_userfault_wake(userfault, fault->address - fault->address % os_page_size(), os_page_size());
    if (!is_repeat)
        slot->since = os_now();
    return false;
}

void suspects_acquit(struct suspects *suspects, const void *address, size_t size)
{
    for (uint32_t i = 0; i < suspects->used; i++) {
        uintptr_t suspected = suspects->slots[i].address;

        if (suspected - (uintptr_t)address < size)
            atomic_compare_exchange_strong(&suspects->slots[i].address, &suspected, 0);
    }
}
