#include "base/settings.h"

#include "base/error.h"
#include "base/quantity.h"
#include "os/memory.h"
#include "os/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <quire.h>
#include <string.h>

enum kind {
    PAGE_SIZE_KIND,
    WORD_KIND,
    CHOICE_KIND,
    FLAG_KIND,
    SIZE_KIND,
    AMOUNT_KIND,
    TIME_KIND,
    PATH_KIND,
    NAME_KIND
};

struct setting {
    const char *name;
    size_t offset;
    enum kind kind;
    const char *initial;
    const char *unset; /* the word for SETTING_UNSET, or for no path */
    const char *valid;
    const char *const *words; /* by value, up to a NULL */
    bool is_fixed;            /* at creation */
};

#define FIELD(name) #name, offsetof(struct settings, name)

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct setting table[] = {
    {FIELD(page_size), PAGE_SIZE_KIND, NULL, NULL, "a power of two from the system's page size to 2M", NULL,
     true},
    {FIELD(io), WORD_KIND, "auto", NULL, "auto, uring or threads", WORDS("auto", "uring", "threads"), true},
    {FIELD(direct), CHOICE_KIND, "auto", NULL, "auto, on or off", WORDS("auto", "on", "off"), false},
    {FIELD(read_ahead), SIZE_KIND, "8M", NULL, .valid = "a size such as 8M, or 0"},
    {FIELD(write_cluster), SIZE_KIND, "1M", NULL, .valid = "a size such as 1M, or 0"},
    {FIELD(dirty_limit), AMOUNT_KIND, "50%", NULL, .valid = "a share up to 100%, or a size such as 64M"},
    {FIELD(dirty_age), TIME_KIND, "5s", "off", .valid = "a time such as 5s, 250ms or 2m, or off"},
    {FIELD(free_target), AMOUNT_KIND, "auto", "auto",
     .valid = "auto, a size such as 4M, or a share such as 2%"},
    {FIELD(idle_zero), FLAG_KIND, "on", NULL, .valid = "on or off"},
    {FIELD(idle_zero_nocache), FLAG_KIND, "on", NULL, .valid = "on or off"},
    {FIELD(idle_zero_rate), SIZE_KIND, "0", NULL, .valid = "a number of pages a second, or 0 for no limit"},
    {FIELD(swap_dir), PATH_KIND, "/var/tmp", NULL, .valid = "the path of a directory"},
    {FIELD(swap_limit), SIZE_KIND, "none", "none", .valid = "a size such as 4G, 0 for no swap, or none"},
    {FIELD(stats_file), PATH_KIND, "none", "none", .valid = "the path of a file, or none"},
    {FIELD(faults), WORD_KIND, "thread", NULL, "thread or signal", WORDS("thread", "signal"), true},
    {FIELD(fork), WORD_KIND, "none", NULL, "none or copy", WORDS("none", "copy"), true},
    {FIELD(budget), SIZE_KIND, NULL, NULL, .valid = "a size such as 512M"},
    {FIELD(max_budget), SIZE_KIND, "auto", "auto", "a size such as 16G, or auto for the first budget", NULL,
     true},
    {FIELD(follow_limit), FLAG_KIND, "off", NULL, .valid = "on or off"},
    {FIELD(release_after), TIME_KIND, "10s", "off", .valid = "a time such as 10s or 2m, or off"},
    {FIELD(compress), WORD_KIND, "off", NULL, "off, lz4 or zstd", WORDS("off", "lz4", "zstd"), true},
    {FIELD(forecast), FLAG_KIND, "off", NULL, .valid = "on or off"},
    {FIELD(trace_file), PATH_KIND, "none", "none", .valid = "the path of a file, or none"},
    {FIELD(name), NAME_KIND, "none", "none", .valid = NAME_RULE ", or none"},
};

static const struct setting group_table[] = {
    {"floor", offsetof(struct group_settings, floor), AMOUNT_KIND, "0", NULL,
     .valid = "a size such as 64M, or a share such as 25%"},
    {"ceiling", offsetof(struct group_settings, ceiling), AMOUNT_KIND, "100%", NULL,
     .valid = "a size such as 64M, or a share such as 25%"},
};

/* A table, and the struct that it describes. */
struct target {
    const struct setting *table;
    size_t count;
    char *fields;
    enum settings_source source;
};

#define TARGET(table, fields, source) (&(struct target){table, COUNT_OF(table), (char *)(fields), source})

static bool parse_flag(const char *text, bool *flag)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes", "0", "1"};

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (is_word(text, words[i])) {
            *flag = i % 2 == 1;
            return true;
        }
    }
    return false;
}

static bool parse_choice(const char *text, uint64_t *choice)
{
    bool on = false;

    if (is_word(text, "auto"))
        *choice = CHOICE_AUTO;
    else if (parse_flag(text, &on))
        *choice = on ? CHOICE_ON : CHOICE_OFF;
    else
        return false;
    return true;
}

static bool parse_word(const char *text, const char *const *words, uint64_t *number)
{
    for (size_t i = 0; words[i]; i++) {
        if (is_word(text, words[i])) {
            *number = i;
            return true;
        }
    }
    return false;
}

static bool parse_page_size(const char *text, uint64_t *page_size)
{
    uint64_t size = 0;

    if (!quantity_size(text, &size) || size < os_page_size() || size > MAX_PAGE_SIZE || (size & (size - 1)))
        return false;
    *page_size = size;
    return true;
}

static bool parse_amount(const char *text, struct amount *amount)
{
    struct amount parsed = {.is_share = strchr(text, '%') != NULL};

    if (!(parsed.is_share ? quantity_share : quantity_size)(text, &parsed.value))
        return false;
    *amount = parsed;
    return true;
}

static bool is_text(const struct setting *setting)
{
    return setting->kind == PATH_KIND || setting->kind == NAME_KIND;
}

static bool parse_text(const char *text, bool may_be_empty, char *path, size_t size)
{
    while (is_space(*text))
        text++;
    size_t length = strlen(text);
    while (length && is_space(text[length - 1]))
        length--;
    if (length >= size || (length == 0 && !may_be_empty))
        return false;
    memcpy(path, text, length);
    path[length] = '\0';
    return true;
}

bool parse_name(const char *text, char name[NAME_SIZE])
{
    char parsed[NAME_SIZE] = "";

    if (!parse_text(text, true, parsed, sizeof parsed) || !text_is_plain(parsed))
        return false;
    memcpy(name, parsed, sizeof parsed);
    return true;
}

static bool parse_value(const struct setting *setting, const char *text, void *field)
{
    if (setting->unset && is_word(text, setting->unset)) {
        if (is_text(setting))
            *(char *)field = '\0';
        else if (setting->kind == AMOUNT_KIND)
            *(struct amount *)field = (struct amount){SETTING_UNSET, false};
        else
            *(uint64_t *)field = SETTING_UNSET;
        return true;
    }
    switch (setting->kind) {
    case PAGE_SIZE_KIND:
        return parse_page_size(text, field);
    case WORD_KIND:
        return parse_word(text, setting->words, field);
    case CHOICE_KIND:
        return parse_choice(text, field);
    case FLAG_KIND:
        return parse_flag(text, field);
    case SIZE_KIND:
        return quantity_size(text, field);
    case AMOUNT_KIND:
        return parse_amount(text, field);
    case TIME_KIND:
        return quantity_duration(text, field);
    case PATH_KIND:
        return parse_text(text, setting->unset != NULL, field, PATH_MAX);
    case NAME_KIND:
        return parse_name(text, field);
    }
    return false;
}

static void set_defaults(const struct target *target)
{
    for (const struct setting *setting = target->table; setting < target->table + target->count; setting++)
        if (setting->initial)
            parse_value(setting, setting->initial, target->fields + setting->offset);
}

static int check_length(const char *text)
{
    if (strnlen(text, QUIRE_MAX_SETTINGS + 1) > QUIRE_MAX_SETTINGS)
        return error_cause(-EINVAL, "the text is longer than the limit of %d bytes", QUIRE_MAX_SETTINGS);
    return 0;
}

static int unknown_name(const struct target *target, const char *name)
{
    char buffer[512];
    struct text names = text_start(buffer, sizeof buffer);

    for (size_t i = 0; i < target->count; i++)
        text_add(&names, "%s%s", i ? ", " : "", target->table[i].name);
    return error_cause(-EINVAL, "unknown setting \"%.100s\"; the settings are %s", name, buffer);
}

static int set_one(const struct target *target, const char *name, const char *value)
{
    const struct setting *setting = target->table;
    uint64_t ignored = 0;

    if (check_length(name) || (value && check_length(value)))
        return -EINVAL;
    while (!is_word(name, setting->name))
        if (++setting == target->table + target->count)
            return unknown_name(target, name);
    if (!value)
        return error_cause(-EINVAL, "%s has no value; write %s= and then %s", setting->name, setting->name,
                           setting->valid);
    if (target->source == SETTINGS_RUNNING && setting->is_fixed)
        return error_cause(-EINVAL, "%s can only be set at creation", setting->name);

    /* A program's stored pages and checksums depend on its page size. */
    bool ignore = target->source == SETTINGS_ENVIRONMENT && setting->kind == PAGE_SIZE_KIND;
    if (!parse_value(setting, value, ignore ? (void *)&ignored : target->fields + setting->offset))
        return error_cause(-EINVAL, "bad value \"%.100s\" for %s; it takes %s", value, setting->name,
                           setting->valid);
    return 0;
}

static int set_all(const struct target *target, const char *text)
{
    char copy[QUIRE_MAX_SETTINGS + 1];
    char *rest = NULL;
    int error = check_length(text);

    if (error)
        return error;
    memcpy(copy, text, strlen(text) + 1);
    for (char *item = strtok_r(copy, ",", &rest); item && !error; item = strtok_r(NULL, ",", &rest)) {
        char *value = strchr(item, '=');

        if (value)
            *value++ = '\0';
        if (value || !is_word(item, ""))
            error = set_one(target, item, value);
    }
    return error;
}

void settings_default(struct settings *settings)
{
    settings->page_size = os_page_size();
    set_defaults(TARGET(table, settings, SETTINGS_ARGUMENT));
}

int settings_parse(struct settings *settings, const char *text, enum settings_source source)
{
    return set_all(TARGET(table, settings, source), text);
}

int settings_set(struct settings *settings, const char *name, const char *value, enum settings_source source)
{
    return set_one(TARGET(table, settings, source), name, value);
}

void settings_update(struct settings *settings, const struct settings *changed)
{
    unsigned char *to = (unsigned char *)settings;
    const unsigned char *from = (const unsigned char *)changed;

    for (size_t i = 0; i < sizeof *settings; i++)
        if (to[i] != from[i])
            to[i] = from[i];
}

void group_settings_default(struct group_settings *settings)
{
    set_defaults(TARGET(group_table, settings, SETTINGS_ARGUMENT));
}

int group_settings_parse(struct group_settings *settings, const char *text)
{
    return set_all(TARGET(group_table, settings, SETTINGS_ARGUMENT), text);
}

int group_settings_set(struct group_settings *settings, const char *name, const char *value)
{
    return set_one(TARGET(group_table, settings, SETTINGS_RUNNING), name, value);
}

const char *settings_name(size_t i)
{
    return i < COUNT_OF(table) ? table[i].name : NULL;
}

static void format_size(struct text *text, uint64_t size)
{
    static const char *const units[] = {"", "K", "M", "G", "T"};
    size_t unit = 0;

    for (; size && size % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++)
        size /= 1024;
    text_add(text, "%" PRIu64 "%s", size, units[unit]);
}

/* `scale` is a power of ten. */
static void format_decimal(struct text *text, uint64_t value, uint64_t scale, const char *unit)
{
    text_add(text, "%" PRIu64 "%s", value / scale, value % scale ? "." : "");
    for (value %= scale; value; value %= scale) {
        scale /= 10;
        text_add(text, "%" PRIu64, value / scale);
    }
    text_add(text, "%s", unit);
}

void settings_format(const struct settings *settings, size_t i, struct text *text)
{
    const struct setting *setting = &table[i];
    const void *field = (const char *)settings + setting->offset;

    if (is_text(setting)) {
        text_add_escaped(text, *(const char *)field ? field : setting->unset);
        return;
    }
    if (setting->kind == FLAG_KIND) {
        text_add(text, "%s", *(const bool *)field ? "on" : "off");
        return;
    }
    uint64_t value = *(const uint64_t *)field;
    if (value == SETTING_UNSET)
        text_add(text, "%s", setting->unset);
    else if (setting->words)
        text_add(text, "%s", setting->words[value]);
    else if (setting->kind == TIME_KIND)
        format_decimal(text, value, SECOND, "s");
    else if (setting->kind == AMOUNT_KIND && ((const struct amount *)field)->is_share)
        format_decimal(text, value, WHOLE_SHARE / 100, "%");
    else
        format_size(text, value);
}

uint64_t amount_pages(struct amount amount, uint64_t frames, unsigned page_shift)
{
    return amount.is_share ? frames * amount.value / WHOLE_SHARE : amount.value >> page_shift;
}
