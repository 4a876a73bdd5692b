/* Groups, as the public calls and the report see them. */
#ifndef QUIRE_API_GROUP_H
#define QUIRE_API_GROUP_H

#include "api/exposition.h"
#include "object/vm.h"

#define GROUP_COUNTERS 7
#define DEFAULT_GROUP "default"

static inline struct group *group_behind(quire_group *group)
{
    return (struct group *)(void *)group;
}

static inline uint8_t group_number(const struct vm *vm, quire_group *group)
{
    return group ? (uint8_t)(group_behind(group) - vm->groups.all) : 0;
}

/* What a report says of them. With no group but the default, that is nothing. */
struct groups_snapshot {
    uint32_t count;
    struct group_snapshot {
        char name[NAME_SIZE];
        uint64_t counters[GROUP_COUNTERS];
    } groups[GROUPS];
};

void groups_take_snapshot(quire_cache *cache, struct groups_snapshot *snapshot);

/* Their parts of the three reports. */
void groups_write_text(const struct groups_snapshot *snapshot, struct text *text);
void groups_write_json(const struct groups_snapshot *snapshot, struct text *text);
void groups_write_prometheus(const struct groups_snapshot *snapshot, const struct exposition *exposition);

/* A counter of a group that is in use, or -EINVAL with its cause noted. */
int group_read_counter(quire_cache *cache, const struct group *group, const char *name, uint64_t *out);

/* Makes a new group's counters start from zero. */
void group_start_counters(struct vm *vm, struct group *group);

#endif
