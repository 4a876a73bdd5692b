/* The table of descriptors, behind os/descriptor.h too. Nobody closes one behind the library's back. */
#ifndef QUIRE_SIMULATOR_DESCRIPTOR_H
#define QUIRE_SIMULATOR_DESCRIPTOR_H

#include "simulator/disk.h"

/* These fail the run unless `fd` is open. */
struct disk_file *descriptor_file(int fd);
int descriptor_flags(int fd);
void descriptor_set_direct(int fd, bool direct);

/* These meet no injected failure. */
int descriptor_open(struct disk_file *file, int flags);
void descriptor_close(int fd);

/* Fails the run if any is open. */
void descriptors_require_none(void);

#endif
