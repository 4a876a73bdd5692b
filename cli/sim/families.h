/* The layouts of published traces, and how to know each by a row. */
#ifndef QUIRE_CLI_SIM_FAMILIES_H
#define QUIRE_CLI_SIM_FAMILIES_H

#include "sim/layout.h"
#include "sim/trace.h"

struct family {
    const char *name;  /* for --layout */
    const char *title; /* as in "read as the SPC layout" */
    struct layout layout;
};

extern const struct family families[TRACE_FAMILIES];

struct likeness {
    enum trace_family family; /* TRACE_ANY if the row is like none */
    bool sure;                /* few other tables could have such a row */
};

struct likeness row_likeness(const struct fields *row);

#endif
