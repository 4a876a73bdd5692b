/* Compressed anonymous pages, between memory and swap. */
#ifndef QUIRE_OBJECT_PACKER_H
#define QUIRE_OBJECT_PACKER_H

#include "base/lock.h"

struct vm;

struct packer {
    struct lock lock;
    _Atomic uint32_t frame_count; /* (R) frames that it holds */
};

/* As the compress setting says. */
int packer_open(struct vm *vm);
void packer_close(struct vm *vm);

/* The daemon's part. True if there is more that can be done at once. */
bool packer_tidy(struct vm *vm);

/* Tries to empty and free a frame of use FRAME_PACKED. */
bool packer_relocate(struct vm *vm, uint32_t id);

#endif
