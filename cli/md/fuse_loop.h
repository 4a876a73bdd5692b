/*
 * A block device without the kernel's NBD driver: nbdfuse shows the disk as a file, and a loop device shows
 * the file. The FUSE mount is detached as soon as the file is open. So nothing can stumble on it, and when
 * the loop device lets go, the file system ends and nbdfuse with it.
 */
#ifndef QUIRE_CLI_MD_FUSE_LOOP_H
#define QUIRE_CLI_MD_FUSE_LOOP_H

#include "md/record.h"

/* The file is named by the record's token, which then shows in the device's `loop/backing_file` in sysfs. */
int fuse_loop_attach(const struct disk_home *home, const struct record *record);

#endif
