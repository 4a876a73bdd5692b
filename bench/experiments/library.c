#include "bench/experiments/library.h"

#include <dlfcn.h>

#include "bench/harness.h"

#define OWN_CALL(name) .name = quire_##name,
#define OTHER_CALL(name) .name = (__typeof__(quire_##name) *)find_call(handle, "quire_" #name),

const struct library this_library = {LIBRARY_CALLS(OWN_CALL)};

static void *find_call(void *handle, const char *name)
{
    void *call = dlsym(handle, name);
    if (!call)
        bench_fail("the library of --against has no %s()", name);
    return call;
}

struct library library_from(void *handle)
{
    return (struct library){LIBRARY_CALLS(OTHER_CALL)};
}

int64_t library_check(const struct library *library, int64_t result)
{
    if (result < 0)
        bench_fail("%s%s",
                   library == &this_library ? "" : "the library of --against: ", library->last_error());
    return result;
}
