/* os/machine.h: a machine with no huge pages and no environment, whose memory is short now and then. */
#include "os/machine.h"

#include "os/headroom.h"
#include "simulator/failure.h"
#include "simulator/scheduler.h"

#include <stddef.h>

struct os_headroom os_headroom(void)
{
    const uint64_t limit = UINT64_C(1) << 30;

    return (struct os_headroom){limit, sim_one_in(4) ? 0 : limit};
}

uint64_t os_address_room(void)
{
    return UINT64_MAX;
}

const char *os_address_obstacle(uint64_t size)
{
    (void)size;
    return NULL;
}

bool os_huge_pages_enabled(void)
{
    return false;
}

unsigned os_processors(void)
{
    return 4;
}

const char *os_environment(const char *name)
{
    (void)name;
    return NULL;
}
