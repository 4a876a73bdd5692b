/* The public calls on groups. They change a group under the open mutex and the settings' mutex. */
#include "api/group.h"

#include "api/cache.h"
#include "reclaim/ceiling.h"

#include <inttypes.h>
#include <string.h>

/* One byte past the limit, so that a longer text is still refused. */
#define TEXT_SIZE (QUIRE_MAX_SETTINGS + 2)

static void lock_groups(quire_cache *cache)
{
    os_mutex_lock(&cache->open_mutex);
    os_mutex_lock(&cache->vm.settings_mutex);
}

static void unlock_groups(quire_cache *cache)
{
    groups_apply(&cache->vm);
    os_mutex_unlock(&cache->vm.settings_mutex);
    os_mutex_unlock(&cache->open_mutex);
    event_signal(&cache->vm.frames.freed);
}

static int enter_group(struct call *call, const struct group *group)
{
    if (!group)
        return null_argument("the group");
    if (!group->vm)
        return error_cause(-EINVAL, "the group has been destroyed");
    call->name = group->name;
    return call_enter(call, cache_of(group->vm));
}

/* `old` is what the group has now. A floor that does not rise is never refused for the others' sake. */
static int check_settings(const struct vm *vm, const struct group_settings *old,
                          const struct group_settings *settings)
{
    uint64_t budget = vm->settings.budget;
    uint64_t floor = amount_pages(settings->floor, budget, 0);
    uint64_t before = min_u64(amount_pages(old->floor, budget, 0), QUIRE_MAX_BUDGET);
    uint64_t total = groups_floor_bytes(vm, budget) - before + floor;
    uint64_t ceiling = amount_pages(settings->ceiling, budget, 0);

    if (floor > before && total > floors_most(budget))
        return error_cause(-EINVAL,
                           "the floors would add up to %" PRIu64
                           " bytes, which is more than 7/8 of the budget, %" PRIu64,
                           total, floors_most(budget));
    if (floor > ceiling && ceiling < budget)
        return error_cause(-EINVAL, "its floor of %" PRIu64 " bytes is above its ceiling of %" PRIu64, floor,
                           ceiling);
    return 0;
}

static int find_place(struct vm *vm, const char *name, struct group **out)
{
    struct group *end = vm->groups.all + vm->groups.end;

    *out = vm->groups.end < GROUPS ? end : NULL;
    for (struct group *group = end - 1; group > vm->groups.all; group--) {
        if (group->vm && strcmp(group->name, name) == 0)
            return error_cause(-EEXIST, "the cache has a group of that name");
        *out = group->vm ? *out : group;
    }
    if (strcmp(name, DEFAULT_GROUP) == 0)
        return error_cause(-EEXIST, "that is the name of the objects that are in no group");
    return *out ? 0 : error_cause(-ENOSPC, "the cache has %d groups, which is the limit", QUIRE_MAX_GROUPS);
}

static int add_group(struct vm *vm, const char *name, const struct group_settings *settings,
                     struct group **out)
{
    struct group *group = NULL;
    int error = find_place(vm, name, &group);

    if (!error)
        error = check_settings(vm, &(struct group_settings){0}, settings);
    if (error || !group)
        return error;
    if (group == vm->groups.all + vm->groups.end) {
        group->cleaned = group->sheltered = FRAME_LIST_EMPTY;
        vm->groups.end++;
    }
    group->vm = vm;
    group->settings = *settings;
    memcpy(group->name, name, NAME_SIZE);
    group_start_counters(vm, group);
    *out = group;
    return 0;
}

static int create(quire_cache *cache, const char *given_name, const char *text, struct group **out)
{
    struct group_settings settings;
    char name[NAME_SIZE];

    if (!parse_name(given_name, name) || !name[0])
        return error_cause(-EINVAL, "its name must be " NAME_RULE ", and not empty");
    group_settings_default(&settings);

    int error = text ? group_settings_parse(&settings, text) : 0;
    if (error)
        return error;
    lock_groups(cache);
    error = add_group(&cache->vm, name, &settings, out);
    unlock_groups(cache);
    return error;
}

int quire_group_create(quire_cache *cache, const char *name, const char *settings, quire_group **out)
{
    struct call call = {.what = "create a group"};
    struct group *group = NULL;
    int error = call_enter(&call, cache);

    if (!error && (!name || !out))
        error = null_argument(name ? "out" : "the name");
    if (!error)
        error = create(cache, name, settings, &group);
    if (out)
        *out = (quire_group *)(void *)group;
    return (int)call_leave(&call, error);
}

static int change(struct group *group, const char *name, const char *value)
{
    struct vm *vm = group->vm;
    char own_name[TEXT_SIZE];
    char own_value[TEXT_SIZE];

    copy_text(own_name, sizeof own_name, name);
    copy_text(own_value, sizeof own_value, value);
    lock_groups(cache_of(vm));
    struct group_settings changed = group->settings;
    int error = group_settings_set(&changed, own_name, own_value);
    if (!error)
        error = check_settings(vm, &group->settings, &changed);
    if (!error)
        group->settings = changed;
    unlock_groups(cache_of(vm));
    if (!error)
        ceiling_enforce(vm, group);
    return error;
}

int quire_group_set(quire_group *group, const char *name, const char *value)
{
    struct call call = {.what = "change a setting of the group"};
    int error = enter_group(&call, group_behind(group));

    if (!error && (!name || !value))
        error = null_argument(name ? "the value" : "the name");
    return (int)call_leave(&call, error ? error : change(group_behind(group), name, value));
}

int quire_group_counter(quire_group *group, const char *name, uint64_t *out)
{
    struct call call = {.what = "read a counter of the group"};
    const struct group *own = group_behind(group);
    int error = enter_group(&call, own);

    if (!error && (!name || !out))
        error = null_argument(name ? "out" : "the name");
    return (int)call_leave(&call, error ? error : group_read_counter(cache_of(own->vm), own, name, out));
}

static int destroy(struct group *group)
{
    quire_cache *cache = cache_of(group->vm);

    lock_groups(cache);
    uint32_t objects = group->objects;
    if (!objects)
        group->vm = NULL;
    unlock_groups(cache);
    return objects ? error_cause(-EBUSY, "it has %u objects; close them first", objects) : 0;
}

int quire_group_destroy(quire_group *group)
{
    struct call call = {.what = "destroy the group"};
    int error = enter_group(&call, group_behind(group));

    return (int)call_leave(&call, error ? error : destroy(group_behind(group)));
}
