#include "base/counters.h"

#include "base/error.h"
#include "base/quantity.h"
#include "base/text.h"

#include <errno.h>

#define DESCRIBE_GAUGE(name, help) {#name, help, false},
#define DESCRIBE_TOTAL(name, help) {#name, help, true},

static const struct counter_description table[] = {COUNTERS(DESCRIBE_GAUGE, DESCRIBE_TOTAL)};

const struct counter_description *counter_describe(enum counter counter)
{
    return &table[counter];
}

int counter_find(const char *name)
{
    char buffer[1024];
    struct text names = text_start(buffer, sizeof buffer);

    for (int i = 0; i < COUNTER_COUNT; i++)
        if (is_word(name, table[i].name))
            return i;
    for (int i = 0; i < COUNTER_COUNT; i++)
        text_add(&names, "%s%s", i ? ", " : "", table[i].name);
    return error_cause(-EINVAL, "unknown counter \"%.100s\"; the counters are %s", name, buffer);
}
