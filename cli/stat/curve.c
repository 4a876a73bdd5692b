#include "stat/curve.h"

#include <inttypes.h>

#include "stat/table.h"

enum { BAR_WIDTH = 40 };

/* A change of less than this part of the misses, or of this much in the ratio, may be the sample's noise. */
#define NOISE 0.05
#define NOISE_FLOOR 0.0005

/* The budget to suggest is the least that saves this part of what any would. */
#define ENOUGH 0.75

static const struct stats_point *nearest_point(const struct stats_forecast *forecast, uint64_t budget)
{
    const struct stats_point *point = forecast->points;
    while (point + 1 < forecast->points + forecast->count && point->budget / 2 + point[1].budget / 2 < budget)
        point++;
    return point;
}

static double noise_at(const struct stats_point *point)
{
    return NOISE * point->miss_ratio + NOISE_FLOOR;
}

static void say_what_more_saves(const struct stats_point *today, const struct stats_point *last)
{
    double best = 0;
    for (const struct stats_point *point = today; point <= last; point++) {
        if (today->miss_ratio - point->miss_ratio > best)
            best = today->miss_ratio - point->miss_ratio;
    }
    if (best < noise_at(today)) {
        if (today->miss_ratio < NOISE_FLOOR)
            puts("Next to nothing misses, so more memory would not help.");
        else if (last > today)
            printf("Even %s more would save next to none of the misses.\n",
                   brief_size((double)(last->budget - today->budget)).text);
        return;
    }

    const struct stats_point *enough = today;
    while (today->miss_ratio - enough->miss_ratio < ENOUGH * best)
        enough++;
    printf("%s more would save %.0f%% of the misses.\n",
           brief_size((double)(enough->budget - today->budget)).text,
           100 * (1 - enough->miss_ratio / today->miss_ratio));
}

static void say_what_less_costs(const struct stats_point *first, const struct stats_point *today)
{
    const struct stats_point *least = today;
    while (least > first && least[-1].miss_ratio < today->miss_ratio + noise_at(today))
        least--;
    if (least < today)
        printf("%s less would miss about as often.\n",
               brief_size((double)(today->budget - least->budget)).text);
}

void curve_print(const struct stats *stats)
{
    const struct stats_forecast *forecast = &stats->forecast;
    if (!forecast->count) {
        printf("There is too little traffic for a forecast yet: %" PRIu64 " accesses.\n", forecast->accesses);
        return;
    }

    const struct stats_point *today = nearest_point(forecast, stats->budget_now);
    const struct stats_point *last = forecast->points + forecast->count - 1;
    printf("budget missed  of the last %" PRIu64 " accesses\n", forecast->accesses);
    for (const struct stats_point *point = forecast->points; point <= last; point++) {
        printf("%6s %5.1f%%  |", brief_size((double)point->budget).text, 100 * point->miss_ratio);
        print_bar(stdout, point->miss_ratio, BAR_WIDTH);
        puts(point == today ? "| <- today" : "|");
    }
    say_what_more_saves(today, last);
    say_what_less_costs(forecast->points, today);
    if (stats->values[STATS_MAP_FAULTS])
        puts("Hits in mappings are not seen, so a smaller budget may cost more than this shows.");
}
