#include "outcome.h"

/* The pages in these tests are below this, and files' ranges begin further apart. */
#define NEARBY 100000

static bool note_pages(void *context, uint64_t first, uint64_t count)
{
    struct outcome *outcome = context;
    size_t length = strlen(outcome->pages);
    size_t file = 0;

    outcome->requests += count;
    while (file < outcome->files && first - outcome->bases[file] + NEARBY > 2 * NEARBY)
        file++;
    if (file == COUNT_OF(outcome->bases))
        return true;
    if (file == outcome->files)
        outcome->bases[outcome->files++] = first < NEARBY ? 0 : first;
    for (uint64_t i = 0; i < count && length < sizeof outcome->pages - 32; i++)
        length += (size_t)snprintf(outcome->pages + length, 32, "%s%c%d", length > 0 ? " " : "",
                                   (int)('a' + file), (int)(first + i - outcome->bases[file]));
    return true;
}

struct outcome parse_with(const char *bytes, size_t length, struct trace_options options)
{
    struct outcome outcome = {.ok = false};
    FILE *file = fmemopen(NULL, length + 1, "w+");

    if (options.page_size == 0)
        options.page_size = 4096;
    expect(file != NULL);
    expect_equal(fwrite(bytes, 1, length, file), length);
    rewind(file);
    outcome.ok = trace_read(file, &options, note_pages, &outcome, &outcome.result);
    expect_ok(fclose(file));
    expect_equal(outcome.ok, outcome.result.error[0] == '\0');
    return outcome;
}

struct outcome parse(const char *bytes, size_t length)
{
    return parse_with(bytes, length, (struct trace_options){.page_size = 0});
}

void expect_pages(const char *text, const char *pages)
{
    struct outcome outcome = parse(text, strlen(text));

    if (!outcome.ok || strcmp(outcome.pages, pages) != 0)
        fail_because("\"%s\" gave \"%s\" %s", text, outcome.pages, outcome.result.error);
}
