/*
 * A Unix socket on which the disk's owner changes its budget. NBD's own is not used, since its clients may be
 * guests. A caller sends a size and a newline, and gets one line: "ok BYTES", or "error CAUSE".
 */
#ifndef QUIRE_NBDKIT_RESIZE_H
#define QUIRE_NBDKIT_RESIZE_H

#include "disk.h"

/* Call while errors still reach the user. `path` lasts until resize_end(). */
int resize_listen(const char *path);

/* These two do nothing if there is no socket. The first starts a thread, so call it after nbdkit's fork. */
int resize_start(const struct disk *disk);
void resize_end(void);

#endif
