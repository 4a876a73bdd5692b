/* Injected failures, and the report of real ones. One round runs at a time, as the fault hook is global. */
#ifndef QUIRE_SOAK_TROUBLE_H
#define QUIRE_SOAK_TROUBLE_H

#include "soak/soak.h"

void trouble_begin(const struct soak_plan *plan);

/* Returns the number of failures that were injected. */
uint64_t trouble_end(void);

/* Sets how many of 1,024 calls fail from now on. */
void trouble_set_rate(unsigned rate);

/* For a pager or a callback: yields or sleeps at times, then gives 0 or, at the current rate, `error`. */
int trouble_visit(int error);

/* Whether an injected failure explains this result. */
bool trouble_excuses(int64_t result);

/* Prints the plan and the message, and aborts. */
_Noreturn void soak_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* True on success, false if an injected failure explains the result; anything else ends the run. */
bool succeeded(int64_t result, const char *call, const char *object);

#endif
