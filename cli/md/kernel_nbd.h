/* The kernel's NBD driver, through netlink. The calls return a negative errno, and print nothing. */
#ifndef QUIRE_CLI_MD_KERNEL_NBD_H
#define QUIRE_CLI_MD_KERNEL_NBD_H

#include "md/client.h"

/*
 * Connects a free device to the disk, and returns its number. `token` then shows in the device's `backend`
 * file in sysfs. Gives -ENODEV where there is no driver.
 */
int kernel_nbd_connect(const struct client *client, const char *token);

/*
 * A device waits for its server's answers without limit. This ends that: its requests fail once they are 30 s
 * old, and the device with them. The kernel refuses it for a device that has another's token.
 */
int kernel_nbd_limit_waits(unsigned number, const char *token);

int kernel_nbd_disconnect(unsigned number);

#endif
