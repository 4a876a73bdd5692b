/* os/machine.h: a machine with no huge pages, no limits and no environment. */
#include "os/machine.h"

#include <stddef.h>

uint64_t os_memory_limit(void)
{
    return UINT64_C(1) << 30;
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

const char *os_environment(const char *name)
{
    (void)name;
    return NULL;
}
