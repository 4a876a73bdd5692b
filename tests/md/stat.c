/* `quire stat`, and its parser. */
#include "md/programs.h"

#include "stat/stats_file.h"

#include <sys/stat.h>

#define STAT(...) WORDS(QUIRE_COMMAND, "stat", __VA_ARGS__)

#define ALL_BUT_HITS                                                                               \
    "# HELP quire_budget Bytes.\n# TYPE quire_budget gauge\nquire_budget 16777216\n"               \
    "quire_page_size 4096\nquire_resident_pages 2560\nquire_free_pages 256\nquire_dirty_pages 1\n" \
    "quire_pinned_pages 0\nquire_swapped_pages 786432\nquire_misses_total 1000\n"                  \
    "quire_evictions_total 25000\nquire_backing_read_bytes_total 512\n"                            \
    "quire_backing_write_bytes_total 1572864\nquire_map_faults_total 7\nquire_io_errors_total 2\n" \
    "quire_hits 9\nquire_hits_total_too 9\nother_metric{a=\"b\"} NaN\n"
#define SAMPLE ALL_BUT_HITS "quire_hits_total 3000\n"

static void expect_hits(const void *data, size_t length, uint64_t hits)
{
    struct stats stats;
    struct stats_error error;
    if (!stats_parse(data, length, &stats, &error))
        fail_because("%s", error.text);
    expect(stats.values[STATS_HITS] == hits);
    expect_equal(stats.values[STATS_BUDGET], 16 * MIB);
    expect_equal(stats.values[STATS_IO_ERRORS], 2);
}

static void expect_line(const char *line, uint64_t hits)
{
    const char *file = text("%s%s", ALL_BUT_HITS, line);
    expect_hits(file, strlen(file), hits);
}

static void expect_bad(const void *data, size_t length, const char *cause)
{
    struct stats stats;
    struct stats_error error;
    expect(!stats_parse(data, length, &stats, &error));
    expect_text(error.text, cause);
}

static void expect_bad_line(const char *line, const char *cause)
{
    const char *file = text("%s%s", ALL_BUT_HITS, line);
    expect_bad(file, strlen(file), cause);
}

TEST(every_form_of_a_sample_is_read)
{
    expect_line("quire_hits_total 3000", 3000);
    expect_line("\n\n \tquire_hits_total\t3000  \n\n", 3000);
    expect_line("quire_hits_total 18446744073709551615\n", UINT64_MAX);
    expect_line("quire_hits_total 3000.0 1700000000000\n", 3000);
    expect_line("quire_hits_total 1.6777216e+07\n", 16 * MIB);
    expect_line("quire_hits_total{job=\"a} \\\"b\",x=\"1\"} 3000\n", 3000);
}

TEST(every_line_end_is_read)
{
    static const char *const line_ends[] = {"\r\n", "\r"};
    for (size_t i = 0; i < COUNT_OF(line_ends); i++) {
        char file[2 * sizeof SAMPLE];
        char *end = stpcpy(file, "\xef\xbb\xbf"); /* an editor's mark becomes part of the first comment */
        for (const char *at = SAMPLE; *at; at++)
            end = stpcpy(end, *at == '\n' ? line_ends[i] : (const char[]){*at, '\0'});
        expect_hits(file, (size_t)(end - file), 3000);
    }
}

TEST(a_doubtful_file_is_refused_with_its_line)
{
    static const char *const values[] = {
        "", "-1", "1.5", "3,000", "3 000", "0x10", "1e400", "NaN", "+Inf", "3k", "18446744073709551616"};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        expect_bad_line(text("quire_hits_total %s\n", values[i]),
                        "line 19: quire_hits_total must be a whole");
    expect_bad_line("", "it has no quire_hits_total");
    expect_bad_line("quire_hits_total{a=\"} 1\n", "do not end");
    expect_bad_line("quire_hits_total 1\r\nquire_hits_total 1\n", "both line 19 and line 20");
    expect_bad("", 0, "empty");
    expect_bad("a\n\0", 3, "line 2 has a NUL");
}

TEST(the_limits_are_exact)
{
    char *file = test_alloc(STATS_MAX_BYTES + 1);
    memset(file, '\n', STATS_MAX_BYTES + 1);
    char *comment = mempcpy(file, SAMPLE, strlen(SAMPLE));
    memset(comment, '#', STATS_MAX_LINE);
    expect_hits(file, STATS_MAX_BYTES, 3000);
    expect_bad(file, STATS_MAX_BYTES + 1, "at most 1048576 bytes");
    comment[STATS_MAX_LINE] = '#';
    expect_bad(file, STATS_MAX_BYTES, "line 20 is longer");
    free(file);
}

/* Replaces the file as a cache does. */
static const char *publish(const char *content, time_t written)
{
    const char *draft = scratch_path("draft");
    const char *path = scratch_path("stats");
    FILE *file = fopen(draft, "we");
    expect(file && fputs(content, file) >= 0 && fclose(file) == 0);
    expect_ok(utimensat(AT_FDCWD, draft, (struct timespec[]){{written, 0}, {written, 0}}, 0));
    expect_ok(rename(draft, path));
    return path;
}

static size_t lines_printed(pid_t program)
{
    char *output = file_text(text("%s/%d.out", scratch_dir(), program));
    size_t lines = 0;
    for (const char *at = output; at && *at; at++)
        lines += *at == '\n';
    free(output);
    return lines;
}

TEST(totals_come_first_and_then_rates_by_the_files_own_clock)
{
    pid_t program = program_start(STAT(publish(SAMPLE, 1000), "0.01", "3"));
    await(lines_printed(program) == 3);
    publish(ALL_BUT_HITS "quire_hits_total 5000\n", 1004);
    await(lines_printed(program) == 4);
    publish(ALL_BUT_HITS "quire_hits_total 80\n", 1006);
    struct outcome outcome = program_finish(program);
    expect_ok(outcome.status);
    expect_text(outcome.out,
                " limit  used  free dirty   pin  swap   hit  miss  hit% evict fault    in   out   err\n"
                " 16.0M 10.0M  1.0M  4.0K     0  3.0G  3000  1000  75.0 25.0k     7   512  1.5M     2\n"
                " 16.0M 10.0M  1.0M  4.0K     0  3.0G   500     0 100.0     0     0     0     0     0\n"
                " 16.0M 10.0M  1.0M  4.0K     0  3.0G    40     0 100.0     0     0     0     0     0\n");
    expect_text(outcome.err, "these counters are old");
}

TEST(a_running_cache_is_shown_live)
{
    const char *path = scratch_path("live.prom");
    quire_cache *cache = make_cache(2 * LEAST_BUDGET, NULL);
    quire_object *object = NULL;
    expect_ok(quire_open_anonymous(cache, GIB, NULL, &object));
    object_write(object, 0, 2 * MIB, 1);
    expect_ok(quire_set(cache, "stats_file", path));
    await(access(path, F_OK) == 0);
    const char *second_line = strstr(run_ok(STAT(path, "1", "2"))->out, "err\n");
    expect_text(second_line, "\n  8.0M  2.0M ");
    expect_text(strchr(second_line + strlen("err\n"), '\n'), "\n  8.0M  2.0M ");
    end_both(cache, object);
}

TEST(bad_arguments_and_files_are_named)
{
    const char *path = publish(SAMPLE, 1000);
    expect_refusal(WORDS(QUIRE_COMMAND, "stat"), 2, "give a disk's name");
    expect_refusal(STAT(path, "0"), 2, "not '0'");
    expect_refusal(STAT(path, "nan"), 2, "not 'nan'");
    expect_refusal(STAT(path, "1", "few"), 2, "not 'few'");
    expect_refusal(STAT(scratch_path("missing")), 1, "No such file");
    expect_refusal(STAT(scratch_dir()), 1, "Is a directory");
    expect_refusal(STAT(scratch_file("large", GIB, 0)), 1, "at most");
    expect_ok(mkfifo(scratch_path("fifo"), 0600));
    expect_refusal(STAT(scratch_path("fifo")), 1, "empty");
    expect_text(run_ok(STAT("--help"))->out, "Examples:");
}
