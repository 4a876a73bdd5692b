#include "config.h"

#include <nbdkit-plugin.h>
#include <quire.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_TIMEOUT_SECONDS = 86400 };

static int refuse(const char *reason)
{
    nbdkit_error("%s", reason);
    return -1;
}

static int set_type(struct config *config, const char *value)
{
    static const char *const names[] = {
        [TYPE_MALLOC] = "malloc", [TYPE_SWAP] = "swap", [TYPE_VNODE] = "vnode", [TYPE_NULL] = "null"};
    for (enum disk_type type = TYPE_MALLOC; type <= TYPE_NULL; type++) {
        if (strcasecmp(value, names[type]) == 0) {
            config->type = type;
            return 0;
        }
    }
    nbdkit_error("unknown type '%s': use malloc, swap, vnode or null", value);
    return -1;
}

static int set_compress(struct config *config, const char *value)
{
    bool is_off = strcasecmp(value, "off") == 0;
    if (!is_off && strcasecmp(value, "lz4") != 0 && strcasecmp(value, "zstd") != 0) {
        nbdkit_error("unknown compression '%s': use lz4, zstd or off", value);
        return -1;
    }
    config->compress = is_off ? NULL : value;
    return 0;
}

static int set_size(uint64_t *size, const char *key, const char *value)
{
    if (quire_parse_size(value, size) == 0 && *size > 0)
        return 0;
    nbdkit_error("%s must be a size above 0, such as 512M or 1.5G, not '%s'", key, value);
    return -1;
}

static int set_timeout(struct config *config, const char *value)
{
    char *end;
    double seconds = strtod(value, &end);
    if ((*end && strcmp(end, "s") != 0) || !(seconds >= 0.001 && seconds <= MAX_TIMEOUT_SECONDS)) {
        nbdkit_error("timeout must be from 0.001 to %d seconds, not '%s'", MAX_TIMEOUT_SECONDS, value);
        return -1;
    }
    config->timeout_ms = (uint32_t)(seconds * 1000);
    return 0;
}

/* nbdkit changes directory when it goes into the background. */
static int set_path(const char **path, const char *value)
{
    char *absolute = nbdkit_absolute_path(value);
    *path = absolute ? nbdkit_strdup_intern(absolute) : NULL;
    free(absolute);
    return *path ? 0 : -1;
}

static int set_file(struct config *config, const char *value)
{
    if (config->path || config->uri)
        return refuse("a disk has only one file");
    size_t scheme = strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789+");
    if (strncmp(value + scheme, "://", 3) != 0)
        return set_path(&config->path, value);
    if (strncmp(value, "nbd", 3) != 0) {
        nbdkit_error("%.*s is not NBD: serve the store with nbdkit or qemu-nbd, and give that server's URI",
                     (int)scheme, value);
        return -1;
    }
    config->uri = value;
    return 0;
}

static int set_switch(struct config *config, const char *key, const char *value)
{
    int on = nbdkit_parse_bool(value);
    if (on < 0)
        return -1;
    if (strcmp(key, "reserve") == 0)
        config->reserve = on;
    else if (strcmp(key, "outlive-parent") == 0)
        config->outlive_parent = on;
    else
        config->access = on ? ACCESS_READ_ONLY : ACCESS_READ_WRITE;
    return 0;
}

int config_set(struct config *config, const char *key, const char *value)
{
    if (strcmp(key, "type") == 0)
        return set_type(config, value);
    if (strcmp(key, "size") == 0)
        return set_size(&config->size, key, value);
    if (strcmp(key, "memory") == 0)
        return set_size(&config->memory, key, value);
    if (strcmp(key, "compress") == 0)
        return set_compress(config, value);
    if (strcmp(key, "file") == 0)
        return set_file(config, value);
    if (strcmp(key, "readonly") == 0 || strcmp(key, "reserve") == 0 || strcmp(key, "outlive-parent") == 0)
        return set_switch(config, key, value);
    if (strcmp(key, "timeout") == 0)
        return set_timeout(config, value);
    if (strcmp(key, "stats-file") == 0)
        return set_path(&config->stats_file, value);
    if (strcmp(key, "ready-file") == 0)
        return set_path(&config->ready_file, value);
    if (strcmp(key, "resize-socket") == 0)
        return set_path(&config->resize_socket, value);
    if (strcmp(key, "settings") == 0) {
        config->settings = value;
        return 0;
    }
    nbdkit_error("unknown parameter '%s': use type, size, memory, compress, file, readonly, reserve, "
                 "timeout, settings, stats-file, resize-socket, outlive-parent or ready-file",
                 key);
    return -1;
}

int config_finish(struct config *config)
{
    bool has_file = config->path || config->uri;
    if (config->type == TYPE_UNSET)
        config->type = has_file ? TYPE_VNODE : TYPE_SWAP;
    if (has_file != (config->type == TYPE_VNODE))
        return refuse(has_file ? "only a vnode disk has a file" : "a vnode disk needs a file");
    if (!has_file && config->size == 0)
        return refuse("the disk needs a size, or a file");
    if (config->size > QUIRE_MAX_SIZE)
        return refuse("a disk has at most 4 EiB");
    if (config->compress && config->type != TYPE_MALLOC && config->type != TYPE_SWAP)
        return refuse("only malloc and swap disks can be compressed");
    if (config->compress && config->reserve && config->type == TYPE_MALLOC)
        return refuse("a malloc disk that is reserved has room for every page, and nothing to compress");
    if (config->reserve && config->uri)
        return refuse("NBD has no way to reserve space: reserve it on the store's server");
    if (config->reserve && config->access == ACCESS_READ_ONLY)
        return refuse("a read-only disk has no space to reserve");
    if (config->reserve)
        config->access = ACCESS_READ_WRITE;
    return 0;
}

static bool has_relative_value(const char *text, const char *key)
{
    for (const char *at = text; at && (at = strcasestr(at, key)) != NULL;) {
        at += strlen(key);
        if (*at != '/' && strncasecmp(at, "%2F", strlen("%2F")) != 0)
            return true;
    }
    return false;
}

bool config_has_relative_path(const struct config *config)
{
    return has_relative_value(config->uri, "socket=") || has_relative_value(config->uri, "tls-psk-file=") ||
           has_relative_value(config->uri, "tls-certificates=") ||
           has_relative_value(config->settings, "swap_dir=") ||
           has_relative_value(config->settings, "stats_file=") ||
           has_relative_value(config->settings, "trace_file=");
}
