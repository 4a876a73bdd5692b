/* The counters of groups, and their place in the report. */
#include "api/group.h"

#include "api/cache.h"
#include "api/report.h"
#include "base/quantity.h"

#include <inttypes.h>
#include <string.h>

enum { RESIDENT, DIRTY, FLOOR, CEILING, HITS, MISSES, EVICTIONS };

#define PREFIX "group_"

static const struct counter_description descriptions[GROUP_COUNTERS] = {
    [RESIDENT] = {PREFIX "resident_pages", "A group's pages in memory", false},
    [DIRTY] = {PREFIX "dirty_pages", "A group's pages with changes that are not in their store or in swap",
               false},
    [FLOOR] = {PREFIX "floor_pages", "Pages that other groups cannot take from a group", false},
    [CEILING] = {PREFIX "ceiling_pages", "Pages past which a group evicts its own", false},
    [HITS] = {PREFIX "hits", "A group's pages that were found in memory", true},
    [MISSES] = {PREFIX "misses", "A group's pages that were needed and were not in memory", true},
    [EVICTIONS] = {PREFIX "evictions", "A group's pages that left to make room", true},
};

static const char *short_name(int counter)
{
    return descriptions[counter].name + strlen(PREFIX);
}

static uint64_t hits_of(const struct vm *vm, const struct group *group)
{
    uint64_t hits = 0;

    for (int lane = 0; lane < OS_LANES; lane++)
        hits += load_relaxed(&vm->lanes[lane].hits[group - vm->groups.all]);
    return hits;
}

void group_start_counters(struct vm *vm, struct group *group)
{
    group->hits_before = hits_of(vm, group);
    group->misses_before = group->misses;
    group->evictions_before = group->evictions;
}

static void count_own(const struct vm *vm, const struct group *group, uint64_t *counters)
{
    counters[RESIDENT] = group->held;
    counters[DIRTY] = group->dirty;
    counters[FLOOR] = group->floor;
    counters[CEILING] = min_u64(group->ceiling, vm->frames.count);
    counters[HITS] = hits_of(vm, group) - group->hits_before;
    counters[MISSES] = group->misses - group->misses_before;
    counters[EVICTIONS] = group->evictions - group->evictions_before;
}

static void take_away(uint64_t *total, uint64_t part)
{
    *total -= min_u64(*total, part);
}

/* The default group has what the others do not, so that it costs nothing to count. */
static void count_default(quire_cache *cache, uint64_t *counters)
{
    const struct vm *vm = &cache->vm;

    count_own(vm, vm->groups.all, counters);
    counters[RESIDENT] = report_counter(cache, COUNTER(resident_pages));
    counters[DIRTY] = (uint64_t)vm->files.pages + vm->anonymous.pages;
    counters[MISSES] = report_counter(cache, COUNTER(misses));
    counters[EVICTIONS] = report_counter(cache, COUNTER(evictions));
    for (const struct group *group = vm->groups.all + 1; group < vm->groups.all + vm->groups.end; group++) {
        take_away(&counters[RESIDENT], group->held);
        take_away(&counters[DIRTY], group->dirty);
        take_away(&counters[MISSES], group->misses);
        take_away(&counters[EVICTIONS], group->evictions);
    }
}

int group_read_counter(quire_cache *cache, const struct group *group, const char *name, uint64_t *out)
{
    char buffer[256];
    struct text names = text_start(buffer, sizeof buffer);
    uint64_t counters[GROUP_COUNTERS];

    count_own(&cache->vm, group, counters);
    for (int i = 0; i < GROUP_COUNTERS; i++) {
        if (is_word(name, short_name(i))) {
            *out = counters[i];
            return 0;
        }
        text_add(&names, "%s%s", i ? ", " : "", short_name(i));
    }
    return error_cause(-EINVAL, "unknown counter \"%.100s\"; a group's counters are %s", name, buffer);
}

void groups_take_snapshot(quire_cache *cache, struct groups_snapshot *snapshot)
{
    struct vm *vm = &cache->vm;
    struct group_snapshot *next = snapshot->groups + 1;

    os_mutex_lock(&vm->settings_mutex);
    for (const struct group *group = vm->groups.all + 1; group < vm->groups.all + vm->groups.end; group++) {
        if (group->vm) {
            memcpy(next->name, group->name, NAME_SIZE);
            count_own(vm, group, next++->counters);
        }
    }
    os_mutex_unlock(&vm->settings_mutex);
    snapshot->count = next > snapshot->groups + 1 ? (uint32_t)(next - snapshot->groups) : 0;
    memcpy(snapshot->groups[0].name, DEFAULT_GROUP, sizeof DEFAULT_GROUP);
    if (snapshot->count)
        count_default(cache, snapshot->groups[0].counters);
}

void groups_write_text(const struct groups_snapshot *snapshot, struct text *text)
{
    for (uint32_t group = 0; group < snapshot->count; group++) {
        text_add(text, "group ");
        text_add_escaped(text, snapshot->groups[group].name);
        text_add(text, "\n");
        for (int i = 0; i < GROUP_COUNTERS; i++)
            text_add(text, "  %-22s %" PRIu64 "\n", short_name(i), snapshot->groups[group].counters[i]);
    }
}

void groups_write_json(const struct groups_snapshot *snapshot, struct text *text)
{
    text_add(text, "\"groups\":{");
    for (uint32_t group = 0; group < snapshot->count; group++) {
        text_add(text, "%s\"", group ? "," : "");
        text_add_escaped(text, snapshot->groups[group].name);
        for (int i = 0; i < GROUP_COUNTERS; i++)
            text_add(text, "%s\"%s\":%" PRIu64, i ? "," : "\":{", short_name(i),
                     snapshot->groups[group].counters[i]);
        text_add(text, "}");
    }
    text_add(text, "}");
}

void groups_write_prometheus(const struct groups_snapshot *snapshot, const struct exposition *exposition)
{
    for (int i = 0; i < GROUP_COUNTERS && snapshot->count; i++) {
        add_heading(exposition, &descriptions[i]);
        for (uint32_t group = 0; group < snapshot->count; group++) {
            add_series(exposition, &descriptions[i], "group", snapshot->groups[group].name);
            text_add(exposition->text, "%" PRIu64 "\n", snapshot->groups[group].counters[i]);
        }
    }
}
