#include "simulator/descriptor.h"

#include "os/descriptor.h"
#include "os/file.h"
#include "simulator/failure.h"
#include "simulator/scheduler.h"

#include <errno.h>
#include <fcntl.h>

enum { DESCRIPTORS = 1024 };

static struct descriptor {
    struct disk_file *file;
    int flags;
} descriptors[DESCRIPTORS];

static struct descriptor *descriptor_of(int fd)
{
    if (fd < 0 || fd >= DESCRIPTORS || !descriptors[fd].file)
        sim_fail("descriptor %d is used, but is not open", fd);
    return &descriptors[fd];
}

struct disk_file *descriptor_file(int fd)
{
    return descriptor_of(fd)->file;
}

int descriptor_flags(int fd)
{
    return descriptor_of(fd)->flags;
}

void descriptor_set_direct(int fd, bool direct)
{
    descriptor_of(fd)->flags = (descriptor_flags(fd) & O_ACCMODE) | (direct ? O_DIRECT : 0);
}

int descriptor_open(struct disk_file *file, int flags)
{
    for (int fd = OS_FIRST_DESCRIPTOR; fd < DESCRIPTORS; fd++) {
        if (!descriptors[fd].file) {
            descriptors[fd] = (struct descriptor){file, flags & O_ACCMODE};
            return fd;
        }
    }
    return -EMFILE;
}

void descriptor_close(int fd)
{
    descriptor_of(fd)->file = NULL;
}

void descriptors_require_none(void)
{
    for (int fd = 0; fd < DESCRIPTORS; fd++)
        if (descriptors[fd].file)
            sim_fail("descriptor %d was never closed", fd);
}

/* A new object does not answer for the failed flushes of the last, which may not even have closed its file
 * yet. */
os_claim os_claim_descriptor(int fd)
{
    disk_forgive(descriptor_file(fd));
    sim_system_call(__func__);
    return (uint32_t)fd;
}

int os_claimed(os_claim claim)
{
    sim_system_call(__func__);
    return (int)claim;
}

void os_close_claimed(os_claim claim)
{
    os_close((int)claim);
}

/* Only userfault.c makes descriptors with these. */
void os_plug_standard(void)
{
    sim_fail("the simulator has no mappings");
}

int os_unplug_with(int fd)
{
    os_plug_standard();
    return fd;
}
