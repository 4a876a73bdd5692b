/* The file or block device behind a vnode disk, locked against other users of it. */
#ifndef QUIRE_NBDKIT_IMAGE_H
#define QUIRE_NBDKIT_IMAGE_H

#include "config.h"

struct image {
    int fd; /* holds the lock, across nbdkit's fork too; -1 without an image */
    bool read_only;
    bool is_device;
    bool created;
};

/* Opens config->path, creating it if a size is given, and locks it: shared to read, exclusive to write. */
int image_open(struct image *image, const struct config *config);

/* Whether zeroing a range is a matter of metadata. */
bool image_can_punch(const struct image *image);

/* Whether this process, with the rights that it has now, could open the image again for writing: 0 or -1. */
int image_may_write(const struct image *image);

/* Ends the lock, also where a child of nbdkit's has the descriptor, and closes the image if there is one. */
void image_close(struct image *image);

/* For a disk that did not start: removes the image if it is new. */
void image_discard_if_new(const struct image *image, const struct config *config);

#endif
