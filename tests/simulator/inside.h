/* Looks into a simulated cache. The library's headers and the tests' cannot share a file. */
#ifndef QUIRE_SIMULATOR_INSIDE_H
#define QUIRE_SIMULATOR_INSIDE_H

#include <quire.h>

/* Asks where an absent page would come from, as read-ahead does once it has seen no barrier. */
void survey_page(quire_object *object, uint64_t offset);

/* Where the cache takes the object's store to end. */
uint64_t store_end(quire_object *object);

#endif
