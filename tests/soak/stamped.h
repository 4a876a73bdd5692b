/*
 * Objects on which reads race with writes, with no claims. Each write fills a page with one word that names
 * the page and a version, so a read can tell a torn, stale or foreign page by itself.
 */
#ifndef QUIRE_SOAK_STAMPED_H
#define QUIRE_SOAK_STAMPED_H

#include "soak/step.h"

struct stamped *stamped_create(struct round *round, bool window);
void stamped_destroy(struct stamped *stamped);

void op_race(struct step *step);

#endif
