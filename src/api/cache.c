#include "api/cache.h"

#include "api/check.h"
#include "api/fork.h"
#include "api/report.h"
#include "base/error.h"
#include "base/quantity.h"
#include "frame/zeros.h"
#include "map/mapping.h"
#include "object/check.h"
#include "os/file.h"
#include "os/machine.h"
#include "os/memory.h"
#include "reclaim/reclaim.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

/* The address space that a new cache needs beside its budget, for alignment and its first threads. */
#define START_ROOM (UINT64_C(4) << 20)

const char *quire_version(void)
{
    return QUIRE_VERSION;
}

const char *quire_last_error(void)
{
    return error_message();
}

const void *quire_zeros(size_t *length)
{
    size_t ignored = 0;

    return zeros_region(length ? length : &ignored);
}

int quire_parse_size(const char *text, uint64_t *out)
{
    if (!text || !out)
        return error_report(null_argument(text ? "out" : "the text"), "cannot read a size");
    if (strnlen(text, QUIRE_MAX_SETTINGS + 1) <= QUIRE_MAX_SETTINGS && quantity_size(text, out))
        return 0;
    return error_report(error_cause(-EINVAL, "write it like 4096, 64k, 1.5G or 256 MiB, and below 8 EiB"),
                        "\"%.100s\" is not a size", text);
}

/* A path is used long after it is set, when the working directory may be another. */
static int make_absolute(char *path)
{
    char absolute[PATH_MAX];
    int error = path[0] ? os_absolute_path(path, absolute, sizeof absolute) : 0;

    if (error)
        return error_cause(-EINVAL, "bad path \"%.300s\": %s", path, error_text(error));
    if (path[0])
        memcpy(path, absolute, strlen(absolute) + 1);
    return 0;
}

static int settle_paths(struct settings *settings)
{
    int error = make_absolute(settings->swap_dir);

    if (!error)
        error = make_absolute(settings->trace_file);
    return error ? error : make_absolute(settings->stats_file);
}

static int configure(struct settings *settings, const char *text, struct call *call)
{
    const char *environment = os_environment("QUIRE_SETTINGS");

    settings_default(settings);
    int error = text ? settings_parse(settings, text, SETTINGS_ARGUMENT) : 0;
    if (!error && environment) {
        error = settings_parse(settings, environment, SETTINGS_ENVIRONMENT);
        if (error)
            call->what = "create a cache with the QUIRE_SETTINGS of the environment";
    }
    return error ? error : settle_paths(settings);
}

static void stop(quire_cache *cache)
{
    fork_delist(cache);
    follower_stop(cache);
    stats_stop(&cache->stats);
    daemon_stop(&cache->daemon);
    mapping_shut_down(&cache->vm);
    os_fence_remove(&cache->fence);
    vm_stop(&cache->vm);
}

static void free_remains(void *argument)
{
    quire_cache *cache = argument;

    frames_destroy(&cache->vm.frames);
    os_free(cache->allocation);
}

/* The idle thread may get no core for seconds. The memory goes at once, and its addresses when that thread
 * has. */
static void release(quire_cache *cache)
{
    const struct frames *frames = &cache->vm.frames;

    zeroer_stop(&cache->daemon.zeroer);
    os_drop_pages(frames->arena, (size_t)frames->extent << frames->shift);
    if (frames->spares.slots)
        os_drop_pages(frames->spares.base, frames->spares.slots * os_table_span());
    zeroer_join_then(&cache->daemon.zeroer, free_remains, cache);
}

static int start(quire_cache *cache)
{
    int error = vm_create(&cache->vm);

    if (error)
        return error;
    cache->generation = os_generation;
    cache->vm.streams = &cache->streams;
    stats_init(&cache->stats, cache);
    error = daemon_start(&cache->daemon, &cache->vm);
    if (error) {
        vm_stop(&cache->vm);
        frames_destroy(&cache->vm.frames);
        return error;
    }
    os_fence_raise(&cache->fence, cache->vm.frames.layout.base, cache->vm.frames.layout.size);
    error = watch_configure(&cache->vm, &cache->vm.settings, reclaim_allocate);
    if (!error)
        error = stats_set_file(&cache->stats, cache->vm.settings.stats_file);
    if (!error && cache->vm.settings.fork == FORK_COPY)
        error = fork_enlist(cache);
    if (!error)
        error = follower_start(cache, &cache->vm.settings);
    if (error) { /* nothing has called for the idle thread yet */
        stop(cache);
        frames_destroy(&cache->vm.frames);
    }
    return error;
}

/* A thread that finds no room for its stack gives -EAGAIN. */
static int explain_shortage(int error, uint64_t budget)
{
    const char *obstacle =
        error == -ENOMEM || error == -EAGAIN ? os_address_obstacle(budget + START_ROOM) : NULL;

    return obstacle
               ? error_cause(error, "a budget of %" PRIu64 " bytes does not fit under %s", budget, obstacle)
               : error;
}

int quire_create(uint64_t budget, const char *settings, quire_cache **out)
{
    struct call call = {.what = "create a cache", .is_entered = true, .cancel_state = os_cancel_defer()};

    error_forget();
    if (!out)
        return (int)call_leave(&call, null_argument("out"));
    *out = NULL;
    int error = os_setup();
    char *allocation = error ? NULL : os_allocate(sizeof(quire_cache) + CACHE_LINE);
    if (!allocation)
        return (int)call_leave(&call, error ? error : -ENOMEM);

    quire_cache *cache = (void *)(allocation + CACHE_LINE - (uintptr_t)allocation % CACHE_LINE);
    cache->allocation = allocation;
    cache->vm.settings.budget = budget;
    error = configure(&cache->vm.settings, settings, &call);
    if (!error)
        error = budget_settle(&cache->vm.settings);
    if (!error)
        error = explain_shortage(start(cache), cache->vm.settings.max_budget);
    if (error)
        os_free(allocation);
    else
        *out = cache;
    return (int)call_leave(&call, error);
}

int quire_destroy(quire_cache *cache)
{
    struct call call = {.what = "destroy the cache"};
    int error = call_enter(&call, cache);

    if (error)
        return (int)call_leave(&call, error);
    if (cache->handles)
        error = error_cause(-EBUSY, "%u of its handles are open; close them first", (unsigned)cache->handles);
    else if (cache->queues)
        error = error_cause(-EBUSY, "it has %u queues; destroy them first", (unsigned)cache->queues);
    if (!error) {
        stop(cache);
        release(cache);
    }
    return (int)call_leave(&call, error);
}

/* The caller has the budget's mutex, so nobody else changes the settings. */
static int change_setting(quire_cache *cache, const char *name, const char *value)
{
    struct vm *vm = &cache->vm;
    struct settings changed = vm->settings;
    int error = settings_set(&changed, name, value, SETTINGS_RUNNING);

    if (!error)
        error = settle_paths(&changed);
    if (!error && strcmp(changed.stats_file, vm->settings.stats_file) != 0)
        error = stats_set_file(&cache->stats, changed.stats_file);
    if (!error)
        error = watch_configure(vm, &changed, reclaim_allocate);
    if (!error)
        error = budget_configure(cache, &changed);
    if (error)
        return error;
    os_mutex_lock(&cache->open_mutex);
    os_mutex_lock(&vm->settings_mutex);
    settings_update(&vm->settings, &changed);
    os_mutex_unlock(&vm->settings_mutex);
    os_mutex_unlock(&cache->open_mutex);
    vm_apply_settings(vm);
    zeroer_configure(&cache->daemon.zeroer, &vm->settings);
    alarm_set(&vm->daemon, 0);
    event_signal(&vm->written);
    event_signal(&vm->frames.freed);
    return 0;
}

int quire_set(quire_cache *cache, const char *name, const char *value)
{
    struct call call = {.what = "change a setting"};
    int error = call_enter(&call, cache);

    if (!error && (!name || !value))
        return (int)call_leave(&call, null_argument(name ? "the value" : "the name"));
    if (!error) {
        /* One byte past the limit, so that a longer text is still refused. */
        char own_name[QUIRE_MAX_SETTINGS + 2];
        char own_value[QUIRE_MAX_SETTINGS + 2];

        copy_text(own_name, sizeof own_name, name);
        copy_text(own_value, sizeof own_value, value);
        os_mutex_lock(&cache->vm.budget_mutex);
        error = change_setting(cache, own_name, own_value);
        os_mutex_unlock(&cache->vm.budget_mutex);
    }
    return (int)call_leave(&call, error);
}

int quire_counter(quire_cache *cache, const char *name, uint64_t *out)
{
    struct call call = {.what = "read a counter"};
    int error = call_enter(&call, cache);

    if (error || !name || !out)
        return (int)call_leave(&call, error ? error : null_argument(name ? "out" : "the name"));
    int counter = counter_find(name);
    if (counter >= 0)
        *out = report_counter(cache, (enum counter)counter);
    return (int)call_leave(&call, counter < 0 ? counter : 0);
}

ssize_t quire_report(quire_cache *cache, enum quire_format format, char *buf, size_t size)
{
    struct call call = {.what = "make a report"};
    int error = call_enter(&call, cache);

    if (!error && !buf && size)
        error = null_argument("the buffer");
    if (!error && (unsigned)format > QUIRE_FORMAT_PROMETHEUS)
        error = error_cause(-EINVAL, "%d is not a quire_format", (int)format);
    return call_leave(&call, error ? error : (int64_t)report_write(cache, format, buf, size));
}

const char *cache_check(quire_cache *cache)
{
    /* With no handle, only an open, a resize and the daemon could have frames in their hands. */
    bool is_settled = !cache->handles && !cache->queues && os_mutex_try(&cache->vm.budget_mutex);
    bool is_at_rest = is_settled && os_mutex_try(&cache->open_mutex);
    const char *broken = NULL;

    if (is_at_rest) {
        os_mutex_lock(&cache->daemon.round);
        nodes_drain(&cache->vm.nodes);
        uint32_t made = cache->handles_made;
        broken = vm_check(&cache->vm, true);
        if (cache->handles || cache->queues || made != cache->handles_made)
            broken = NULL;
        os_mutex_unlock(&cache->daemon.round);
        os_mutex_unlock(&cache->open_mutex);
    }
    if (is_settled)
        os_mutex_unlock(&cache->vm.budget_mutex);
    return broken ? broken : vm_check(&cache->vm, false);
}
