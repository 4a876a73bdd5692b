/* A stats file is refused with a reason, or reads the same when it is saved with CRLF. */
#include "fuzz.h"

#include "stat/stats_file.h"

static void require_same(const struct stats *a, const struct stats *b)
{
    REQUIRE(memcmp(a->values, b->values, sizeof a->values) == 0 && a->budget_now == b->budget_now);
    REQUIRE(a->group_count == b->group_count && memcmp(a->groups, b->groups, sizeof a->groups) == 0);
    REQUIRE(a->forecast.is_on == b->forecast.is_on && a->forecast.accesses == b->forecast.accesses);
    REQUIRE(a->forecast.count == b->forecast.count);
    for (size_t i = 0; i < a->forecast.count; i++)
        REQUIRE(a->forecast.points[i].budget == b->forecast.points[i].budget &&
                a->forecast.points[i].miss_ratio == b->forecast.points[i].miss_ratio);
}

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
    require_same(&stats, expected);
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
