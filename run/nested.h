/* Calls whose argument is a structure that points to a buffer. The filter cannot see that pointer. */
#ifndef QUIRE_RUN_NESTED_H
#define QUIRE_RUN_NESTED_H

#include "run/gate.h"
#include "run/pins.h"

/* Pins the buffer, if the call has one. */
void nested_pin(struct pins *pins, const struct call *call);

#endif
