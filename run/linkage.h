/* Nothing is preloaded into a statically linked program, so whoever starts one has to say so. */
#ifndef QUIRE_RUN_LINKAGE_H
#define QUIRE_RUN_LINKAGE_H

#include <stdbool.h>

/* With `is_searched`, the name is looked up as by execvp(). It is safe in a child of vfork(). */
bool is_static_program(const char *name, bool is_searched);

#endif
