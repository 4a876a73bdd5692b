/* Answering one page fault. */
#ifndef QUIRE_MAP_SERVE_H
#define QUIRE_MAP_SERVE_H

#include "map/faults.h"

void serve_fault(struct faults *faults, const struct os_page_fault *fault);

#endif
