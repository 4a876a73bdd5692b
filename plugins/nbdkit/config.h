/* The plugin's parameters. As everywhere in the plugin, -1 means that nbdkit_error() has said why. */
#ifndef QUIRE_NBDKIT_CONFIG_H
#define QUIRE_NBDKIT_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

enum disk_type { TYPE_UNSET, TYPE_MALLOC, TYPE_SWAP, TYPE_VNODE, TYPE_NULL };

enum disk_access { ACCESS_AS_ALLOWED, ACCESS_READ_ONLY, ACCESS_READ_WRITE };

/* Zero is the default of every field. The strings last until nbdkit unloads the plugin. */
struct config {
    enum disk_type type;
    enum disk_access access;
    uint64_t size;
    uint64_t memory;
    uint32_t timeout_ms;
    bool reserve;
    bool outlive_parent;
    const char *path; /* absolute */
    const char *uri;
    const char *compress; /* NULL for off */
    const char *settings;
    const char *stats_file;
    const char *ready_file;
    const char *resize_socket;
};

#define CONFIG_HELP                                                                       \
    "type=malloc|swap|vnode|null  The storage; vnode with file=, else swap.\n"            \
    "size=SIZE          The disk's size. An image is created or grown to it.\n"           \
    "memory=SIZE        The budget. By default all of a malloc disk, else a quarter\n"    \
    "                   of the machine's memory.\n"                                       \
    "compress=lz4|zstd|off  Compress the cold pages of a malloc or swap disk.\n"          \
    "[file=]PATH|URI    The image, block device or NBD export of a vnode disk.\n"         \
    "readonly=BOOL      By default read-only if the store cannot be written.\n"           \
    "reserve=BOOL       Claim all the space now, so that no write meets ENOSPC.\n"        \
    "timeout=SECONDS    How long an NBD store may be silent or away (30).\n"              \
    "settings=TEXT      Quire's settings, as name=value,name=value.\n"                    \
    "stats-file=PATH    Rewritten each second with the counters, for `quire stat`.\n"     \
    "resize-socket=PATH  Takes a new budget, as a size and a newline.\n"                  \
    "outlive-parent=BOOL  Go on when the process that started nbdkit ends.\n"             \
    "ready-file=PATH    Holds the size and budget once the disk serves; removed when a\n" \
    "                   shutdown has written everything out."

int config_set(struct config *config, const char *key, const char *value);

/* Fills in what is implied, and refuses parameters that contradict each other. */
int config_finish(struct config *config);

/* Whether the URI or the settings name a file from the working directory, which nbdkit may leave. */
bool config_has_relative_path(const struct config *config);

#endif
