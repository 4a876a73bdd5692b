/*
 * Preloaded into nbdkit with a sanitizer's runtime, and initialised before every other library.
 *
 * Otherwise the runtime starts at the first malloc(), which p11-kit makes inside newlocale(). That spoils
 * libc's locale lock, and nbdkit then hangs as it exits.
 */
#include <stdlib.h>

__attribute__((constructor)) static void start_the_runtime(void)
{
    void *volatile first = malloc(1);
    free(first);
}
