#include "api/stats.h"

#include "api/report.h"
#include "base/error.h"
#include "os/file.h"
#include "os/memory.h"

#include <errno.h>
#include <string.h>

/* Room for what may be added between measuring a report and making it. */
#define SLACK 4096

static int write_file(const struct stats *stats, const char *path)
{
    size_t size = report_write(stats->cache, QUIRE_FORMAT_PROMETHEUS, NULL, 0) + SLACK;
    char *text = os_allocate(size);

    if (!text)
        return -ENOMEM;
    size_t length = report_write(stats->cache, QUIRE_FORMAT_PROMETHEUS, text, size);
    int error = length < size ? os_replace_file(path, text, length) : -EOVERFLOW;

    os_free(text);
    return error;
}

static void *run(void *argument)
{
    struct stats *stats = argument;

    os_mutex_lock(&stats->lock);
    while (!stats->is_stopping) {
        uint32_t ticket = event_arm(&stats->call);
        uint64_t due = stats->path[0] ? os_now() + SECOND : NEVER;

        os_mutex_unlock(&stats->lock);
        event_sleep(&stats->call, ticket, due, "the next report");
        os_mutex_lock(&stats->lock);
        stats->error = stats->path[0] && !stats->is_stopping ? write_file(stats, stats->path) : 0;
    }
    if (stats->path[0])
        write_file(stats, stats->path);
    os_mutex_unlock(&stats->lock);
    return NULL;
}

void stats_init(struct stats *stats, quire_cache *cache)
{
    stats->cache = cache;
}

int stats_set_file(struct stats *stats, const char *path)
{
    os_mutex_lock(&stats->lock);
    int error = path[0] ? write_file(stats, path) : 0;
    if (error)
        error = error_cause(-EINVAL, "bad value \"%.300s\" for stats_file, which cannot be written: %s", path,
                            error_text(error));
    if (!error && path[0] && !stats->is_started) {
        error = os_thread_start(&stats->thread, "quire-stats", run, stats);
        stats->is_started = error == 0;
    }
    if (!error) {
        memcpy(stats->path, path, strlen(path) + 1);
        event_signal(&stats->call);
    }
    os_mutex_unlock(&stats->lock);
    return error;
}

void stats_stop(struct stats *stats)
{
    os_mutex_lock(&stats->lock);
    stats->is_stopping = true;
    event_signal(&stats->call);
    os_mutex_unlock(&stats->lock);
    if (stats->is_started)
        os_thread_join(stats->thread);
}
