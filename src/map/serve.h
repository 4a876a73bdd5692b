/* Answering one page fault. */
#ifndef QUIRE_MAP_SERVE_H
#define QUIRE_MAP_SERVE_H

#include "map/serving.h"

/*
 * `serving` is zeroed but for its `faults`, `fault` and `object`, of which the caller is a user. It waits in
 * this thread, and sets the outcome. If that is FAILED, it gives the error.
 */
int serve_fault(struct serving *serving);

#endif
