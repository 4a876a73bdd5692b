#include "api/exposition.h"

#include <inttypes.h>

static const char *suffix_of(const struct counter_description *metric)
{
    return metric->is_total ? "_total" : "";
}

void add_heading(const struct exposition *exposition, const struct counter_description *metric)
{
    text_add(exposition->text, "# HELP quire_%s%s %s.\n", metric->name, suffix_of(metric), metric->help);
    text_add(exposition->text, "# TYPE quire_%s%s %s\n", metric->name, suffix_of(metric),
             metric->is_total ? "counter" : "gauge");
}

/* Names have no control characters, so these are the only escapes that they need. */
static void add_label(struct text *text, char separator, const char *label, const char *value)
{
    text_add(text, "%c%s=\"", separator, label);
    for (; *value; value++)
        text_add(text, "%s%c", *value == '"' || *value == '\\' ? "\\" : "", *value);
    text_add(text, "\"");
}

void add_series(const struct exposition *exposition, const struct counter_description *metric,
                const char *label, const char *label_value)
{
    bool is_named = exposition->name[0];

    text_add(exposition->text, "quire_%s%s", metric->name, suffix_of(metric));
    if (is_named)
        add_label(exposition->text, '{', "name", exposition->name);
    if (label)
        add_label(exposition->text, is_named ? ',' : '{', label, label_value);
    text_add(exposition->text, "%s ", is_named || label ? "}" : "");
}

void add_metric(const struct exposition *exposition, const struct counter_description *metric, uint64_t value)
{
    add_heading(exposition, metric);
    add_series(exposition, metric, NULL, NULL);
    text_add(exposition->text, "%" PRIu64 "\n", value);
}
