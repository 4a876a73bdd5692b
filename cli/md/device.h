/*
 * A disk's block device. Which one that is, is never stored: the kernel is asked for the device that carries
 * the disk's token, so a device that has since gone to someone else is left alone.
 */
#ifndef QUIRE_CLI_MD_DEVICE_H
#define QUIRE_CLI_MD_DEVICE_H

#include "md/record.h"

struct device {
    char path[32];
    unsigned number;
    bool is_loop;
};

bool device_find(const struct record *record, struct device *device);

/* Gives the disk a device, unless it has one that works. */
int device_attach(const struct disk_home *home, const struct record *record, struct device *device);

/* Flushes the disk's device and removes it, if it has one. Refuses one that is mounted, even with `force`. */
int device_detach(const struct disk_home *home, const struct record *record, bool force);

#endif
