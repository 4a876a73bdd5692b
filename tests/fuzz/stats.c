/* A stats file is refused with a reason, or reads the same when it is saved with CRLF. */
#include "fuzz.h"

#include "stat/stats_file.h"

static void check_resaved(const uint8_t *data, size_t size, const struct stats *expected)
{
    uint8_t *copy = malloc(2 * size + 1);
    size_t length = 0;
    struct stats stats;
    struct stats_error error;

    REQUIRE(copy);
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            copy[length++] = '\r';
        copy[length++] = data[i];
    }
    REQUIRE(stats_parse(copy, length, &stats, &error));
    REQUIRE(memcmp(&stats, expected, sizeof stats) == 0);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct stats stats;
    struct stats_error error;

    if (!stats_parse(data, size, &stats, &error))
        REQUIRE(error.text[0] && memchr(error.text, '\0', sizeof error.text));
    else if (size < STATS_MAX_BYTES / 2) /* room to grow */
        check_resaved(data, size, &stats);
    return 0;
}
