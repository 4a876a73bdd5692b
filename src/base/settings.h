/* A cache's settings: one table of their names, kinds and defaults. */
#ifndef QUIRE_BASE_SETTINGS_H
#define QUIRE_BASE_SETTINGS_H

#include "base/text.h"

#include <limits.h>
#include <stdbool.h>

#define MAX_PAGE_SIZE (UINT64_C(2) << 20)

/* The value of a number that is `off`, `none` or `auto`. */
#define SETTING_UNSET UINT64_MAX

enum choice { CHOICE_AUTO, CHOICE_ON, CHOICE_OFF };
enum engine { ENGINE_AUTO, ENGINE_URING, ENGINE_THREADS };
enum faults_setting { FAULTS_THREAD, FAULTS_SIGNAL };
enum fork_setting { FORK_NONE, FORK_COPY };
enum compress_setting { COMPRESS_OFF, COMPRESS_LZ4, COMPRESS_ZSTD };

/* Room for the name of a cache or of a group. */
#define NAME_SIZE 64

/* Bytes, or millionths of the cache. */
struct amount {
    uint64_t value;
    bool is_share;
};

struct settings {
    uint64_t budget, max_budget;
    bool follow_limit;
    uint64_t release_after; /* nanoseconds */
    uint64_t page_size;
    uint64_t io;     /* enum engine */
    uint64_t direct; /* enum choice */
    uint64_t read_ahead;
    uint64_t write_cluster;
    struct amount dirty_limit;
    uint64_t dirty_age; /* nanoseconds */
    struct amount free_target;
    bool idle_zero;
    bool idle_zero_nocache;
    uint64_t idle_zero_rate;
    uint64_t swap_limit;
    uint64_t faults;   /* enum faults_setting */
    uint64_t fork;     /* enum fork_setting */
    uint64_t compress; /* enum compress_setting */
    bool forecast;
    char name[NAME_SIZE]; /* empty: none, as for the next two */
    char stats_file[PATH_MAX];
    char trace_file[PATH_MAX];
    char swap_dir[PATH_MAX];
};

struct group_settings {
    struct amount floor, ceiling;
};

enum settings_source {
    SETTINGS_ARGUMENT,    /* quire_create()'s */
    SETTINGS_ENVIRONMENT, /* page_size is checked, then ignored */
    SETTINGS_RUNNING,     /* quire_set(): some are refused */
};

void settings_default(struct settings *settings);

/* Applies "name=value,name=value". A failure is -EINVAL with its cause noted. */
int settings_parse(struct settings *settings, const char *text, enum settings_source source);

/* Applies one setting. A failure changes nothing. */
int settings_set(struct settings *settings, const char *name, const char *value, enum settings_source source);

/* Stores only what differs, so that a setting which cannot change may be read without a lock. */
void settings_update(struct settings *settings, const struct settings *changed);

/* The name of setting number `i`, or NULL past the last. */
const char *settings_name(size_t i);

/* Adds the value of setting number `i`, escaped, in a form that can be set again. */
void settings_format(const struct settings *settings, size_t i, struct text *text);

/* The same for a group's. */
void group_settings_default(struct group_settings *settings);
int group_settings_parse(struct group_settings *settings, const char *text);
int group_settings_set(struct group_settings *settings, const char *name, const char *value);

/* Copies a name without the spaces round it. False if it is too long, or not plain text. */
#define NAME_RULE "up to 63 bytes of UTF-8 with no control characters"
bool parse_name(const char *text, char name[NAME_SIZE]);

/* An amount in pages, in a cache of `frames`. */
uint64_t amount_pages(struct amount amount, uint64_t frames, unsigned page_shift);

#endif
