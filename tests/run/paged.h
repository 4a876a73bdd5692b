/* For tests that run under `quire run --memory 8M`. */
#ifndef QUIRE_TEST_RUN_PAGED_H
#define QUIRE_TEST_RUN_PAGED_H

#include "support/support.h"

#define RUN_BUDGET (8 * MIB)

/* A pattern from malloc(), and one from mmap(). Both fail the test unless the memory is paged. */
char *paged_block(size_t size, uint64_t tag);
char *paged_mapping(size_t size, uint64_t tag);

char *paged_string(const char *text);

/* Pushes the page at this address out of memory. */
void push_out(const void *address);

/* Whether a load from this address would raise no fault. */
bool is_accessible(const void *address);

/* Whether that is still so after push_out(), as for a page outside the budget. */
bool stays_in(const void *address);

/* Goes through more than the budget, once. */
void churn(void);

#endif
