/* What jemalloc links with and must not use. */
#include <errno.h>
#include <stdlib.h>

#include "run/heap.h"

/* The break is the C library's. */
void *heap_sbrk(long change)
{
    (void)change;
    errno = ENOMEM;
    return (void *)-1;
}

/* Only heap profiling, which is never on, calls log(), exp() and round(). Loading libm would slow every exec.
 */
static double no_profiling(double value)
{
    (void)value;
    abort();
}
double heap_log(double value) __attribute__((alias("no_profiling")));
double heap_exp(double value) __attribute__((alias("no_profiling")));
double heap_round(double value) __attribute__((alias("no_profiling")));
