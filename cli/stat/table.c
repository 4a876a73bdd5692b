#include "stat/table.h"

#include <string.h>

enum { COLUMN_WIDTH = 5 };

static void print_scaled(double value, double step, const char *units)
{
    int unit = -1;
    for (; value >= 9999.5 || (unit >= 0 && value >= 999.5); unit++) {
        if (!units[unit + 1])
            break;
        value /= step;
    }
    if (unit < 0)
        printf(" %*.0f", COLUMN_WIDTH, value);
    else
        printf(" %*.*f%c", COLUMN_WIDTH - 1, value < 99.95 ? 1 : 0, value, units[unit]);
}

static void print_bytes(double bytes)
{
    if (bytes >= (double)KIB && bytes < 10000)
        printf(" %*.1fK", COLUMN_WIDTH - 1, bytes / (double)KIB);
    else
        print_scaled(bytes, (double)KIB, "KMGTPE");
}

static void print_count(double count)
{
    print_scaled(count, 1000, "kmgtpe");
}

void table_print_header(void)
{
    puts(" --------------memory--------------- ------------pages------------ ------store------\n"
         " limit  used  free dirty   pin  swap   hit  miss  hit% evict fault    in   out   err");
}

static void print_none(void)
{
    printf(" %*s", COLUMN_WIDTH, "-");
}

/* A total that fell belongs to a program that has started again. */
static double rate_of(uint64_t total, uint64_t earlier, double seconds)
{
    return (double)(total - (earlier <= total ? earlier : 0)) / seconds;
}

static void print_traffic(double hits, double misses, double evictions)
{
    print_count(hits);
    print_count(misses);
    if (hits + misses > 0)
        printf(" %*.1f", COLUMN_WIDTH, 100 * hits / (hits + misses));
    else
        print_none();
    print_count(evictions);
}

static void print_cache(const struct stats *now, const struct stats *before, double seconds)
{
    const uint64_t *values = now->values;
    print_bytes((double)now->budget_now);
    for (enum stats_counter gauge = STATS_RESIDENT_PAGES; gauge <= STATS_SWAPPED_PAGES; gauge++)
        print_bytes((double)values[gauge] * (double)values[STATS_PAGE_SIZE]);

    double rates[STATS_COUNTERS] = {0};
    for (enum stats_counter total = STATS_HITS; total < STATS_COUNTERS; total++)
        rates[total] = rate_of(values[total], before ? before->values[total] : 0, seconds);
    print_traffic(rates[STATS_HITS], rates[STATS_MISSES], rates[STATS_EVICTIONS]);
    print_count(rates[STATS_MAP_FAULTS]);
    print_bytes(rates[STATS_READ_BYTES]);
    print_bytes(rates[STATS_WRITE_BYTES]);
    /* One error in a long interval must not round to none. */
    print_count(rates[STATS_IO_ERRORS] > 0 && rates[STATS_IO_ERRORS] < 1 ? 1 : rates[STATS_IO_ERRORS]);
    putchar('\n');
}

static const struct stats_group *find_group(const struct stats *stats, const char *name)
{
    for (size_t i = 0; stats && i < stats->group_count; i++) {
        if (strcmp(stats->groups[i].name, name) == 0)
            return &stats->groups[i];
    }
    return NULL;
}

static void print_group(const struct stats_group *now, const struct stats_group *before, double page_size,
                        double seconds)
{
    const uint64_t *values = now->values;
    print_bytes((double)values[STATS_GROUP_CEILING_PAGES] * page_size);
    print_bytes((double)values[STATS_GROUP_RESIDENT_PAGES] * page_size);
    print_none();
    print_bytes((double)values[STATS_GROUP_DIRTY_PAGES] * page_size);
    print_none();
    print_none();

    double rates[STATS_GROUP_COUNTERS] = {0};
    for (enum stats_group_counter total = STATS_GROUP_HITS; total < STATS_GROUP_COUNTERS; total++)
        rates[total] = rate_of(values[total], before ? before->values[total] : 0, seconds);
    print_traffic(rates[STATS_GROUP_HITS], rates[STATS_GROUP_MISSES], rates[STATS_GROUP_EVICTIONS]);
    printf("  ");
    print_text(stdout, now->name);
    if (values[STATS_GROUP_FLOOR_PAGES])
        printf(", floor %s", brief_size((double)values[STATS_GROUP_FLOOR_PAGES] * page_size).text);
    putchar('\n');
}

void table_print(const struct stats *now, const struct stats *before, double seconds)
{
    print_cache(now, before, seconds);
    for (const struct stats_group *group = now->groups; group < now->groups + now->group_count; group++)
        print_group(group, find_group(before, group->name), (double)now->values[STATS_PAGE_SIZE], seconds);
}

struct short_text brief_size(double bytes)
{
    static const char *const units[] = {"", "K", "M", "G", "T", "P", "E"};
    struct short_text result;
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= (double)KIB;
    (void)snprintf(result.text, sizeof result.text, "%.3g%s", bytes, units[unit]);
    return result;
}
