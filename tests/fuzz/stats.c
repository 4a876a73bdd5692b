/* A stats file is refused with a reason, or reads the same when it is saved as UTF-16 with CRLF. */
#include "fuzz.h"

#include "stat/stats_file.h"

static void check_resaved(const uint8_t *data, size_t size, const struct stats *expected)
{
    uint8_t *wide = calloc(2 * size + 1, 2);
    size_t units = 1;
    struct stats stats;
    struct stats_error error;

    REQUIRE(wide);
    wide[0] = 0xff;
    wide[1] = 0xfe;
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '\n')
            wide[2 * units++] = '\r';
        wide[2 * units++] = data[i];
    }
    REQUIRE(stats_parse(wide, 2 * units, &stats, &error));
    REQUIRE(memcmp(&stats, expected, sizeof stats) == 0);
    free(wide);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct stats stats;
    struct stats_error error;

    if (!stats_parse(data, size, &stats, &error))
        REQUIRE(error.text[0] && memchr(error.text, '\0', sizeof error.text));
    else if (data[0] < 0x80 && size < STATS_MAX_BYTES / 4) /* no byte order mark yet, and room to grow */
        check_resaved(data, size, &stats);
    return 0;
}
