/* How much more memory the process can take before the kernel has to reclaim or kill. */
#ifndef QUIRE_OS_HEADROOM_H
#define QUIRE_OS_HEADROOM_H

#include <stdint.h>

struct os_headroom {
    uint64_t limit; /* the least of the machine's memory and its cgroups' limits */
    uint64_t room;  /* the least that any of them leaves. File cache counts as free */
};

struct os_headroom os_headroom(void);

/* The same, with /proc and /sys looked for in another directory. */
struct os_headroom os_headroom_under(const char *root);

#endif
