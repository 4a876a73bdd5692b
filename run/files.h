/* Read-only mappings of the files that --map names. */
#ifndef QUIRE_RUN_FILES_H
#define QUIRE_RUN_FILES_H

#include <quire.h>

#include "run/gate.h"

struct mapped_file {
    quire_object *object;
    uintptr_t base;
    uint64_t size;
};

void files_set_up(void);

/* Serves an mmap() and gives the address, or 0 if it is for the kernel. */
long files_map(const struct call *call);

/* The file whose bytes lie at an address. It needs no lock. */
bool files_find(uintptr_t address, struct mapped_file *file);

#endif
