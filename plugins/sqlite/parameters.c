#include "parameters.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "../common/growth.h"
#include "names.h"
#include "sqlite_api.h"

/*
 * A write queued on an io_uring outlives a killed process and its locks, and so could land on a database that
 * another process has since recovered. A thread's write ends before the process does.
 */
#define DEFAULT_SETTINGS "io=threads"

/* SQLite's well-known parameters, and those that drivers mark as theirs with an underscore. */
static bool is_foreign(const char *key)
{
    static const char *const sqlite_keys[] = {"vfs",       "mode",   "cache",     "psow",        "nolock",
                                              "immutable", "modeof", "8_3_names", "readonly_shm"};

    for (size_t i = 0; i < sizeof sqlite_keys / sizeof *sqlite_keys; i++)
        if (strcmp(key, sqlite_keys[i]) == 0)
            return true;
    return key[0] == '_';
}

static int refuse(const char *key, const char *value, const char *reason)
{
    sqlite3_log(SQLITE_CANTOPEN, "quire: bad URI parameter %.40s=%.40s: %s", key, value, reason);
    return SQLITE_CANTOPEN;
}

static int read_budget(const char *value, struct qvfs_parameters *out)
{
    if (out->has_budget)
        return refuse("budget", value, "it is given twice");
    if (quire_parse_size(value, &out->budget) < 0)
        return refuse("budget", value, "expected a size, such as 256M");
    out->has_budget = true;
    return SQLITE_OK;
}

/* Quire judges the name and the value when it makes the cache. */
static int add_setting(const char *key, const char *value, struct qvfs_parameters *out)
{
    if (strpbrk(key, ",=") || strchr(value, ','))
        return refuse(key, value, "separate parameters with '&'; a setting cannot hold a comma");

    size_t used = strlen(out->settings);
    size_t room = sizeof out->settings - used;
    int length = snprintf(out->settings + used, room, "%s%s=%s", used ? "," : "", key, value);
    if (length < 0 || (size_t)length >= room)
        return refuse(key, value, "the settings are too long");
    return SQLITE_OK;
}

int qvfs_parameters_read(const char *name, struct qvfs_parameters *out)
{
    out->has_budget = false;
    out->budget = 0;
    out->settings[0] = '\0';
    if (sqlite3_uri_boolean(name, "nolock", 0))
        return refuse("nolock", sqlite3_uri_parameter(name, "nolock"),
                      "without locks the cache could serve stale pages; use immutable=1 or vfs=unix");

    int rc = SQLITE_OK;
    const char *key;
    for (int i = 0; rc == SQLITE_OK && (key = sqlite3_uri_key(name, i)) != NULL; i++) {
        const char *value = sqlite3_uri_parameter(name, key);
        if (strcasecmp(key, "budget") == 0)
            rc = read_budget(value, out);
        else if (is_foreign(key))
            continue;
        else if (qvfs_name_resembles_ours(key))
            rc = add_setting(key, value, out);
        else
            sqlite3_log(SQLITE_NOTICE, "quire: the URI parameter %.40s is not Quire's, and is left to SQLite",
                        key);
    }
    return rc;
}

int qvfs_parameters_create_cache(const struct qvfs_parameters *parameters, quire_cache **out)
{
    char settings[sizeof DEFAULT_SETTINGS + sizeof parameters->settings];

    /* Of two values for one name, the later counts. */
    (void)snprintf(settings, sizeof settings, DEFAULT_SETTINGS "%s%s", parameters->settings[0] ? "," : "",
                   parameters->settings);
    return create_growable_cache(parameters->budget, settings, out);
}

/* The setting after the one at `setting`, or the empty string at the end. */
static const char *next_setting(const char *setting)
{
    setting += strcspn(setting, ",");
    return *setting ? setting + 1 : setting;
}

static bool has_setting(const char *settings, const char *setting, size_t length)
{
    for (const char *at = settings; *at; at = next_setting(at))
        if (strcspn(at, ",") == length && strncasecmp(at, setting, length) == 0)
            return true;
    return false;
}

int qvfs_parameters_agree(const struct qvfs_parameters *current, quire_cache *cache,
                          const struct qvfs_parameters *wanted)
{
    uint64_t budget = current->budget;

    /* The first budget stays valid after a PRAGMA has changed it, since a pool goes on using one URI. */
    (void)quire_counter(cache, "budget", &budget);
    if (wanted->has_budget && wanted->budget != current->budget && wanted->budget != budget) {
        sqlite3_log(SQLITE_CANTOPEN,
                    "quire: bad URI parameter budget=%llu: all open databases share one cache, whose budget "
                    "is %llu; give the same or none, and change it with PRAGMA quire_budget",
                    (unsigned long long)wanted->budget, (unsigned long long)budget);
        return SQLITE_CANTOPEN;
    }
    for (const char *at = wanted->settings; *at; at = next_setting(at)) {
        size_t length = strcspn(at, ",");
        if (!has_setting(current->settings, at, length)) {
            sqlite3_log(SQLITE_CANTOPEN,
                        "quire: bad URI parameter %.*s: all open databases share one cache, which was made "
                        "without it",
                        (int)length, at);
            return SQLITE_CANTOPEN;
        }
    }
    return SQLITE_OK;
}
