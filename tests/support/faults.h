/* Ready-made uses of the library's fault hook. One plan is in force at a time. */
#ifndef QUIRE_TEST_FAULTS_H
#define QUIRE_TEST_FAULTS_H

#include <stdint.h>

#include "os/fault.h"

#define FAULT_FOREVER UINT64_MAX

/* Lets `after` calls of one kind pass, then fails `times` of them with -`error`. OS_CALLS means any kind. */
void fault_inject(enum os_call call, int error, uint64_t after, uint64_t times);

/* Cuts every read, or every write, to `most` bytes. */
void fault_shorten(enum os_call call, size_t most);

/* Only counts calls. */
void fault_watch(void);

/* Ends the plan. Its counts stay. */
void fault_clear(void);

/* The calls of one kind, or of all, since the plan began. */
uint64_t fault_calls(enum os_call call);

/* The calls that the plan failed or cut. */
uint64_t fault_hits(void);

#endif
