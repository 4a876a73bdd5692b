/* Prometheus's text format. */
#ifndef QUIRE_API_EXPOSITION_H
#define QUIRE_API_EXPOSITION_H

#include "base/counters.h"
#include "base/text.h"

struct exposition {
    struct text *text;
    const char *name; /* the cache's, which labels each series; or empty */
};

/* The lines that come before a metric's series. */
void add_heading(const struct exposition *exposition, const struct counter_description *metric);

/* Starts the line of one series, up to its value. `label` may be NULL. */
void add_series(const struct exposition *exposition, const struct counter_description *metric,
                const char *label, const char *label_value);

/* A whole metric of one series. */
void add_metric(const struct exposition *exposition, const struct counter_description *metric,
                uint64_t value);

#endif
