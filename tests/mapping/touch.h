/* Loads and stores that survive SIGBUS. */
#ifndef QUIRE_TEST_TOUCH_H
#define QUIRE_TEST_TOUCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Installs the handler. cmocka removes it after each test. A SIGBUS outside touch_copy() stays fatal. */
void touch_catch_bus_errors(void);

/* Copies in ascending order, and gives false if that raised SIGBUS in this thread. */
bool touch_copy(void *to, const void *from, size_t length);

/* A task: one store that lies on both sides of `boundary`. Gives what touch_copy() gives. */
int64_t touch_store_across(void *boundary);

/* The si_addr of this thread's last SIGBUS. */
const void *touch_failed_at(void);

/* Bracket stores to a mapping. ThreadSanitizer cannot see that page protection orders them against
 * write-back. */
void mapped_stores_begin(void);
void mapped_stores_end(void);

#endif
