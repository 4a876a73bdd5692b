/* A size that is accepted has the value that libc's strtold() gives its number, times its unit. */
#include "fuzz.h"

#include <ctype.h>
#include <errno.h>
#include <quire.h>

static long double reference(const char *text)
{
    static const char units[] = "kmgtpe";
    char *rest;
    long double value = strtold(text, &rest);

    while (isspace((unsigned char)*rest))
        rest++;
    const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    return unit ? value * (long double)(UINT64_C(1) << 10 * (unit - units + 1)) : value;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = input_string(data, size);
    size_t digits = strspn(text, "0123456789");
    uint64_t bytes = 0;
    int error = quire_parse_size(text, &bytes);

    if (error) {
        REQUIRE(error == -EINVAL && *quire_last_error());
        /* Any plain number of up to 18 digits fits. */
        REQUIRE(digits == 0 || digits > 18 || text[digits]);
    } else {
        /* A fraction is rounded to whole bytes, and so is the reference to its own precision. */
        long double excess = (long double)bytes - reference(text);
        REQUIRE(bytes <= INT64_MAX && excess > -2 && excess < 2);
    }
    free(text);
    return 0;
}
