#include "map/suspects.h"

#include "os/thread.h"

/* The thread's own slot, a free one, or else one by chance, so that no two threads displace each other for
 * ever. */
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
    return &suspects->slots[os_now() / MICROSECOND % SUSPECTS_MOST];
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
    /* Waking withdraws an unread report, so that a later one is of a new fault; but not once a signal has
     * woken its thread. */
    bool is_noted = !is_repeat && !os_userfault_is_signalled(fault);

    if (is_noted) {
        slot->thread = fault->thread;
        slot->address = fault->address;
    }
    os_userfault_retry(userfault, fault);
    if (is_noted)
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
