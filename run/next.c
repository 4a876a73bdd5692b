#include "run/next.h"

#include <gnu/libc-version.h>
#include <string.h>

struct next next_functions;
atomic_bool next_is_found;

/* All at once, since dlsym() is not safe later, in a signal handler or a child of vfork(). */
void next_find(void)
{
#define FIND(name) *(void **)&next_functions.name = dlsym(RTLD_NEXT, #name);
    NEXT_FUNCTIONS(FIND)
    /* A search that fails calls malloc(), which would come back here. */
    if (strverscmp(gnu_get_libc_version(), "2.39") >= 0) {
        FIND(pidfd_spawn)
        FIND(pidfd_spawnp)
    }
#undef FIND
    *(void **)&next_functions.register_atfork = dlsym(RTLD_NEXT, "__register_atfork");
    next_is_found = true;
}
