/* The kernel's NBD driver, through netlink. Both calls return a negative errno, and print nothing. */
#ifndef QUIRE_CLI_MD_KERNEL_NBD_H
#define QUIRE_CLI_MD_KERNEL_NBD_H

#include "md/home.h"

/*
 * Connects a free device to the disk, and returns its number. `token` then shows in the device's `backend`
 * file in sysfs. Gives -ENODEV where there is no driver.
 */
int kernel_nbd_connect(const struct disk_home *home, const char *token);

int kernel_nbd_disconnect(unsigned number);

#endif
