/* A release's tests reach into the library at two places, which a shared library does not export. */
#include "support/support.h"

#include "api/check.h"
#include "os/fault.h"

/* Today's own tests run the checker. */
const char *cache_check(quire_cache *cache)
{
    (void)cache;
    return NULL;
}

void os_fault_set(os_fault_hook *hook)
{
    if (hook)
        skip_because("it watches or fails the library's system calls, which is no public interface");
}
