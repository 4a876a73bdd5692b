#ifndef QUIRE_SIMULATOR_BELL_H
#define QUIRE_SIMULATOR_BELL_H

#include "os/bell.h"

/* Rings it as the kernel does, passing no point. */
void bell_sound(struct os_bell *bell);

#endif
