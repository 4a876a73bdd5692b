/* os/bell.h. A bell has no descriptor here: its claim is whether it rings, and its number cannot be polled.
 */
#include "simulator/bell.h"

#include "os/fault.h"
#include "simulator/scheduler.h"

int os_bell_open(struct os_bell *bell)
{
    sim_system_call(__func__);
    bell->claim = false;
    return os_fault(OS_OPEN);
}

void os_bell_close(struct os_bell *bell)
{
    (void)bell;
    sim_system_call(__func__);
}

int os_bell_descriptor(const struct os_bell *bell)
{
    (void)bell;
    return OS_FIRST_DESCRIPTOR;
}

void bell_sound(struct os_bell *bell)
{
    bell->claim = true;
    sim_wake(bell, true);
}

void os_bell_ring(struct os_bell *bell)
{
    sim_system_call(__func__);
    bell_sound(bell);
}

void os_bell_silence(struct os_bell *bell)
{
    sim_system_call(__func__);
    bell->claim = false;
}

int os_bell_await(struct os_bell *bell, uint64_t deadline)
{
    sim_system_call(__func__);
    if (!bell->claim)
        sim_wait(bell, deadline, "a queue's bell");
    return 0;
}
