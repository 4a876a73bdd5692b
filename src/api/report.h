/* A cache's counters and its report. */
#ifndef QUIRE_API_REPORT_H
#define QUIRE_API_REPORT_H

#include "api/exposition.h"

#include <quire.h>

uint64_t report_counter(quire_cache *cache, enum counter counter);

/* As snprintf(). */
size_t report_write(quire_cache *cache, enum quire_format format, char *buffer, size_t size);

#endif
