/* The forecast's and the trace's parts of the report. */
#ifndef QUIRE_API_FORECAST_H
#define QUIRE_API_FORECAST_H

#include "api/exposition.h"
#include "object/vm.h"

/* What they say, taken at one time. */
struct outlook {
    int forecast_error; /* as watch_curve() gives */
    struct curve curve;
    uint64_t budget;
    bool has_faults;
    bool traces;
    struct trace_status trace;
};

void outlook_take(struct vm *vm, struct outlook *outlook);

/* Each adds nothing for a feature that is off. The JSON is members, each after a comma. */
void outlook_write_text(const struct outlook *outlook, struct text *text);
void outlook_write_json(const struct outlook *outlook, struct text *text);
void outlook_write_prometheus(const struct outlook *outlook, const struct exposition *exposition);

#define OUTLOOK_NOTES 3

/* Writes the note of that number, and is false if it does not apply. */
bool outlook_note(const struct outlook *outlook, unsigned number, struct text *text);

#endif
