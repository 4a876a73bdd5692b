/* Settings are refused with -EINVAL, or are accepted and then print in a form that sets them again. */
#include "fuzz.h"

#include "base/settings.h"

#include <errno.h>

/* An escape takes up to six bytes. */
enum { MOST_PRINTED = 6 * PATH_MAX };

static void print(const struct settings *settings, size_t i, char printed[MOST_PRINTED])
{
    struct text text = text_start(printed, MOST_PRINTED);

    settings_format(settings, i, &text);
    REQUIRE(text.length < MOST_PRINTED);
    for (const char *at = printed; *at; at++)
        REQUIRE((unsigned char)*at >= ' ');
}

static void check_round_trip(const struct settings *settings)
{
    char first[MOST_PRINTED];
    char second[MOST_PRINTED];
    struct settings again;

    settings_default(&again);
    for (size_t i = 0; settings_name(i); i++) {
        print(settings, i, first);
        /* A path with escapes is for display only. */
        if (strchr(first, '\\'))
            continue;
        REQUIRE(settings_set(&again, settings_name(i), first, SETTINGS_ARGUMENT) == 0);
        print(&again, i, second);
        REQUIRE(strcmp(first, second) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = input_string(data, size);

    for (enum settings_source source = SETTINGS_ARGUMENT; source <= SETTINGS_RUNNING; source++) {
        struct settings settings;

        settings_default(&settings);
        uint64_t page_size = settings.page_size;
        int error = settings_parse(&settings, text, source);
        REQUIRE(error == 0 || error == -EINVAL);
        REQUIRE(source == SETTINGS_ARGUMENT || settings.page_size == page_size);
        if (source == SETTINGS_ARGUMENT)
            check_round_trip(&settings);
    }
    free(text);
    return 0;
}
