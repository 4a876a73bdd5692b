/* Counters, the three forms of report, and stats_file. */
#include "support/faults.h"
#include "support/store.h"

#include <sys/stat.h>

static const char *const counters[] = {"page_size",      "frames",
                                       "free_pages",     "zeroed_pages",
                                       "resident_pages", "dirty_pages",
                                       "pinned_pages",   "pin_limit",
                                       "swapped_pages",  "hits",
                                       "misses",         "evictions",
                                       "zero_fills",     "zero_fills_prezeroed",
                                       "backing_reads",  "backing_read_bytes",
                                       "backing_writes", "backing_write_bytes",
                                       "io_errors",      "map_faults",
                                       "budget"};

/* Quotes, a backslash, control characters, a format, UTF-8, and bytes that are not UTF-8. */
#define AWKWARD_NAME "a\"b\\c\nd\te\x01 %s caf\xc3\xa9 \xff\xc3"

static void parse_with_python(void *path)
{
    execlp("python3", "python3", "-c", "import json, sys; json.load(open(sys.argv[1], encoding='utf-8'))",
           path, (char *)NULL);
    skip_because("python3, which checks the JSON, cannot be run: %s", strerror(errno));
}

static void expect_json(const char *text)
{
    const char *path = scratch_path("report.json");
    FILE *file = fopen(path, "we");

    expect(file);
    fputs(text, file);
    expect_ok(fclose(file));
    run_in_child(parse_with_python, (void *)path);
}

/* Every line is a comment or a sample, and every sample follows its own TYPE line. */
static void expect_prometheus(const char *text)
{
    char typed[128] = "";
    char kind[16] = "";

    expect_text(text, "\nquire_hits_total ");
    expect_text(text, "\nquire_resident_pages ");
    for (const char *line = text; *line; line = strchr(line, '\n') + 1) {
        char name[128];
        int used = 0;

        expect(strchr(line, '\n'));
        if (sscanf(line, "# TYPE %127s %15s", typed, kind) == 2 || *line == '#')
            continue;
        expect_equal(sscanf(line, "%127[a-z0-9_]%n", name, &used), 1);
        assert_string_equal(name, typed);
        assert_string_equal(kind, used > 6 && strcmp(name + used - 6, "_total") == 0 ? "counter" : "gauge");
        const char *value = memrchr(line, ' ', strcspn(line, "\n"));

        expect(value && value[1] != '\n' && value[1 + strspn(value + 1, "0123456789")] == '\n');
    }
}

TEST(every_counter_is_in_every_report)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    uint64_t value;

    for (int format = QUIRE_FORMAT_TEXT; format <= QUIRE_FORMAT_PROMETHEUS; format++) {
        char *report = report_text(cache, (enum quire_format)format);

        for (size_t i = 0; i < COUNT_OF(counters); i++)
            expect_text(report, counters[i]);
        free(report);
    }
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        expect_ok(quire_counter(cache, counters[i], &value));
        expect_error(quire_counter(cache, "hitz", &value), EINVAL, "hitz");
        expect_text(quire_last_error(), counters[i]);
    }
    end_cache(cache);
}

TEST(counters_count_what_happened)
{
    struct rig rig = rig_start("read_ahead=0,dirty_age=off", 2 * LEAST_BUDGET, NULL);

    for (int pass = 0; pass < 3; pass++)
        for (uint64_t page = 0; page < 10; page++)
            expect_object(rig.object, page * PAGE, 64, 1);
    expect_equal(counter(rig.cache, "misses"), 10);
    expect_equal(counter(rig.cache, "hits"), 20);
    expect_equal(counter(rig.cache, "resident_pages"), 10);
    expect_equal(counter(rig.cache, "backing_reads"), 10);
    expect_equal(counter(rig.cache, "backing_read_bytes"), 10 * PAGE);
    expect_equal(counter(rig.cache, "evictions"), 0);
    expect_at_most(counter(rig.cache, "free_pages"), counter(rig.cache, "frames") - 10);

    object_write(rig.object, 0, 3 * PAGE, 1);
    expect_equal(counter(rig.cache, "dirty_pages"), 3);
    expect_ok(sync_all(rig.object, QUIRE_SYNC_WRITTEN));
    expect_equal(counter(rig.cache, "dirty_pages"), 0);
    expect_equal(counter(rig.cache, "backing_writes"), rig.store->tap[STORE_WRITE].calls);
    expect_equal(counter(rig.cache, "backing_write_bytes"), 3 * PAGE);

    expect_object(rig.object, 0, 2 * LEAST_BUDGET, 1);
    expect_at_least(counter(rig.cache, "evictions"), LEAST_BUDGET / PAGE);
    expect_equal(counter(rig.cache, "io_errors"), 0);
    rig_end(&rig);
}

TEST(hits_of_threads_that_ended_still_count)
{
    struct rig rig = rig_start(NULL, PAGE, NULL);
    struct call call = {.object = rig.object, .length = 64, .tag = 1};

    expect_object(rig.object, 0, 64, 1);
    for (int i = 0; i < 300; i++) {
        task_start(&call.task, call_read, &call);
        expect_equal(task_finish(&call.task), 64);
    }
    expect_equal(counter(rig.cache, "hits"), 300);
    rig_end(&rig);
}

TEST(a_report_behaves_as_snprintf)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "idle_zero=off");

    for (int each = QUIRE_FORMAT_TEXT; each <= QUIRE_FORMAT_PROMETHEUS; each++) {
        enum quire_format format = (enum quire_format)each;
        char *whole = report_text(cache, format);
        const size_t length = strlen(whole);
        const size_t sizes[] = {1, 2, 100, length, length + 1};
        char *buf = test_alloc(length + 2);

        expect_equal(quire_report(cache, format, NULL, 0), length);
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            memset(buf, '@', length + 2);
            expect_equal(quire_report(cache, format, buf, sizes[i]), length);
            assert_memory_equal(buf, whole, sizes[i] - 1);
            expect_equal(buf[sizes[i] - 1], '\0');
            expect_equal(buf[sizes[i]], '@');
        }
        free(buf);
        free(whole);
    }
    end_cache(cache);
}

TEST(awkward_names_stay_text_in_reports)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    const char *directory = scratch_path("Swap, =" AWKWARD_NAME);

    expect_ok(mkdir(directory, 0700));
    expect_ok(quire_set(cache, "swap_dir", directory));
    /* A fallback puts the file's name into the notes. */
    fault_inject(OS_DIRECT, EINVAL, 0, 1);
    quire_object *object = open_file(cache, scratch_file(AWKWARD_NAME, PAGE, 1), O_RDONLY, 0);
    char *json = report_text(cache, QUIRE_FORMAT_JSON);
    char *prometheus = report_text(cache, QUIRE_FORMAT_PROMETHEUS);

    end_both(cache, object);
    expect_text(json, "Swap, =a\\\"b\\\\c");
    expect_text(json, "%s caf\xc3\xa9");
    expect_prometheus(prometheus);
    free(prometheus);
    expect_json(json);
    free(json);
}

/* Whether the file has `part` in it. Whenever it exists, it must be whole. */
static bool stats_show(const char *path, const char *part)
{
    char *text = file_text(path);
    bool found = text && strstr(text, part);

    if (text)
        expect_prometheus(text);
    free(text);
    return found;
}

TEST(stats_file_is_replaced_whole_and_follows_the_cache)
{
    struct rig rig = rig_start("read_ahead=0", 8 * PAGE, NULL);
    const char *path = scratch_path("Stats.prom");

    expect_ok(quire_set(rig.cache, "stats_file", path));
    await(stats_show(path, "\nquire_misses_total 0\n"));
    /* A second link keeps the old file, which an atomic rewrite leaves as it was. */
    expect_ok(link(path, scratch_path("old")));
    for (uint64_t page = 0; page < 7; page++)
        expect_object(rig.object, page * PAGE, 1, 1);
    await(stats_show(path, "\nquire_misses_total 7\n"));
    expect(stats_show(scratch_path("old"), "\nquire_misses_total 0\n"));
    rig_end(&rig);
    expect_at_most(each_entry(scratch_dir(), NULL, NULL), 2);
}

static bool notes_mention(quire_cache *cache, const char *part)
{
    char *report = report_text(cache, QUIRE_FORMAT_JSON);
    bool found = strstr(strstr(report, "\"notes\""), part);

    free(report);
    return found;
}

TEST(a_stats_file_that_cannot_be_written_is_not_silent)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    if (quire_set(cache, "stats_file", scratch_path("missing/stats")) < 0)
        expect_text(quire_last_error(), "missing/stats");
    else
        await(notes_mention(cache, "missing/stats"));
    end_cache(cache);
}
