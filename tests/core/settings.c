/* Making a cache: budgets, sizes as people type them, and settings. */
#include "support/support.h"

/* A setting's value as the JSON report shows it. The text holds until the next call. */
static const char *shown(quire_cache *cache, const char *name)
{
    static char value[QUIRE_MAX_SETTINGS];
    char key[64];
    char *report = report_text(cache, QUIRE_FORMAT_JSON);
    const char *settings = strstr(report, "\"settings\"");

    snprintf(key, sizeof key, "\"%s\"", name);
    expect_text(settings, key);
    expect_equal(sscanf(strstr(settings, key) + strlen(key), " : \"%8191[^\"]", value), 1);
    free(report);
    return value;
}

static uint64_t shown_size(quire_cache *cache, const char *name)
{
    uint64_t size = 0;

    expect_ok(quire_parse_size(shown(cache, name), &size));
    return size;
}

TEST(version_has_three_numbers)
{
    int length = 0;

    (void)sscanf(quire_version(), "%*[0-9].%*[0-9].%*[0-9]%n", &length);
    expect_at_least(length, 5);
    expect_equal(length, strlen(quire_version()));
}

TEST(sizes_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t size;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"010", 10},
        {"64k", 64 * KIB},
        {"64K", 64 * KIB},
        {"1.5G", 1536 * MIB},
        {"256 MiB", 256 * MIB},
        {"256mb", 256 * MIB},
        {"  2 t ", 2 * TIB},
        {"0.5k", 512},
        {"12B", 12},
        {"8M\r\n", 8 * MIB},
        {"9007199254740993", UINT64_C(9007199254740993)},
        {"9223372036854775807", INT64_MAX},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t size = 1;

        expect_ok(quire_parse_size(cases[i].text, &size));
        expect_equal(size, cases[i].size);
    }
}

TEST(what_is_no_size_is_refused)
{
    static const char *const cases[] = {"",
                                        " ",
                                        "k",
                                        ".",
                                        "-1",
                                        "1x",
                                        "1kk",
                                        "1k2",
                                        "1 2",
                                        "1.2.3k",
                                        "1,5G",
                                        "nan",
                                        "inf",
                                        "0x10",
                                        "1e3",
                                        "50%",
                                        "9223372036854775808",
                                        "18446744073709551617",
                                        "8388608T",
                                        "16777216T"};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint64_t size;

        if (quire_parse_size(cases[i], &size) != -EINVAL)
            fail_because("\"%s\" passed for a size", cases[i]);
    }
}

TEST(the_budget_has_a_least_and_a_most)
{
    quire_cache *cache;

    expect_error(quire_create(LEAST_BUDGET - 1, NULL, &cache), EINVAL, "budget");
    expect_error(quire_create(128 * MIB - 1, "page_size=2M", &cache), EINVAL, "budget");
    expect_error(quire_create(QUIRE_MAX_BUDGET + 1, NULL, &cache), EINVAL, "budget");
    expect_error(quire_create(UINT64_MAX, NULL, &cache), EINVAL, "budget");
    cache = make_cache(LEAST_BUDGET + 12345, NULL);
    expect_at_most(counter(cache, "frames") * PAGE, LEAST_BUDGET + 12345);
    end_cache(cache);
}

TEST(budget_zero_is_at_most_a_quarter_of_memory)
{
    quire_cache *cache = make_cache(0, NULL);

    expect_at_least(counter(cache, "budget"), LEAST_BUDGET);
    expect_at_most(counter(cache, "budget"), (uint64_t)sysconf(_SC_PHYS_PAGES) * PAGE / 4);
    end_cache(cache);
}

TEST(every_page_size_works_at_its_least_budget)
{
    const uint64_t size = 2 * MIB + 100;

    for (uint64_t page = PAGE; page <= 2 * MIB; page *= 2) {
        char settings[32];

        snprintf(settings, sizeof settings, "page_size=%u", (unsigned)page);
        quire_cache *cache = make_cache(64 * page > 4 * MIB ? 64 * page : 4 * MIB, settings);
        const char *path = scratch_file("data", size, 1);
        quire_object *object = open_file(cache, path, O_RDWR, 0);

        expect_equal(counter(cache, "page_size"), page);
        expect_object(object, 0, size, 1);
        object_write(object, size - 200, 300, 2);
        end_both(cache, object);
        expect_equal(file_size(path), size + 100);
        expect_file(path, 0, size - 200, 1);
        expect_file(path, size - 200, 300, 2);
    }
}

TEST(defaults_are_as_documented)
{
    static const char *const cases[][2] = {
        {"direct", "auto"},      {"dirty_limit", "50%"},   {"dirty_age", "5s"},
        {"free_target", "auto"}, {"idle_zero", "on"},      {"idle_zero_nocache", "on"},
        {"idle_zero_rate", "0"}, {"swap_dir", "/var/tmp"}, {"swap_limit", "none"},
    };
    quire_cache *cache;

    expect_ok(quire_create(LEAST_BUDGET, NULL, &cache));
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(shown(cache, cases[i][0]), cases[i][1]);
    expect_equal(counter(cache, "page_size"), PAGE);
    expect_equal(shown_size(cache, "read_ahead"), 8 * MIB);
    expect_equal(shown_size(cache, "write_cluster"), MIB);
    end_cache(cache);
}

TEST(settings_take_any_case_and_spaces)
{
    quire_cache *cache =
        make_cache(8 * MIB, " Page_Size = 64 KiB ,IO=Threads,\tREAD_AHEAD=1.5m, idle_zero = OFF\r\n");

    expect_equal(counter(cache, "page_size"), 64 * KIB);
    expect_equal(shown_size(cache, "read_ahead"), 1536 * KIB);
    assert_string_equal(shown(cache, "io"), "threads");
    assert_string_equal(shown(cache, "idle_zero"), "off");
    expect_ok(quire_set(cache, " Write_Cluster ", " 256 kb "));
    expect_equal(shown_size(cache, "write_cluster"), 256 * KIB);
    end_cache(cache);
    end_cache(make_cache(LEAST_BUDGET, ""));
}

TEST(an_unknown_name_is_named_with_the_valid_ones)
{
    static const char *const names[] = {
        "page_size",      "io",        "direct",      "read_ahead", "write_cluster",
        "dirty_limit",    "dirty_age", "free_target", "idle_zero",  "idle_zero_nocache",
        "idle_zero_rate", "swap_dir",  "swap_limit",  "stats_file"};
    quire_cache *cache;

    expect_error(quire_create(LEAST_BUDGET, "direct=off,readahed=1M", &cache), EINVAL, "readahed");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        expect_text(quire_last_error(), names[i]);
    expect_error(quire_create(LEAST_BUDGET, "direct", &cache), EINVAL, "direct");
    cache = make_cache(LEAST_BUDGET, NULL);
    expect_error(quire_set(cache, "%s%n", "1"), EINVAL, "%s%n");
    expect_text(quire_last_error(), "dirty_limit");
    end_cache(cache);
}

TEST(a_bad_value_is_named_and_changes_nothing)
{
    static const char *const cases[][2] = {
        {"direct", "maybe"},           {"read_ahead", "-1"},
        {"read_ahead", "lots"},        {"read_ahead", ""},
        {"write_cluster", "1Q"},       {"dirty_limit", "101%"},
        {"dirty_limit", "-5%"},        {"dirty_age", "soon"},
        {"dirty_age", "-1s"},          {"dirty_age", "99999999999999999999s"},
        {"free_target", "x"},          {"idle_zero", "2x"},
        {"idle_zero_nocache", "auto"}, {"idle_zero_rate", "fast"},
        {"swap_limit", "some"},
    };
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        quire_cache *other;

        snprintf(text, sizeof text, "%s=%s", cases[i][0], cases[i][1]);
        expect_error(quire_create(LEAST_BUDGET, text, &other), EINVAL, cases[i][0]);
        snprintf(text, sizeof text, "%s", shown(cache, cases[i][0]));
        expect_error(quire_set(cache, cases[i][0], cases[i][1]), EINVAL, cases[i][0]);
        expect_text(quire_last_error(), cases[i][1]);
        assert_string_equal(shown(cache, cases[i][0]), text);
    }
    end_cache(cache);
}

TEST(page_size_and_io_are_checked_and_fixed_at_creation)
{
    static const char *const bad_sizes[] = {"page_size=0", "page_size=12k", "page_size=4M", "page_size=4097"};
    quire_cache *cache;

    for (size_t i = 0; i < COUNT_OF(bad_sizes); i++)
        expect_error(quire_create(GIB, bad_sizes[i], &cache), EINVAL, "page_size");
    expect_error(quire_create(LEAST_BUDGET, "io=aio", &cache), EINVAL, "aio");
    expect_text(quire_last_error(), "uring");
    expect_text(quire_last_error(), "threads");
    cache = make_cache(8 * MIB, NULL);
    expect_error(quire_set(cache, "page_size", "128k"), EINVAL, "page_size");
    expect_error(quire_set(cache, "io", "threads"), EINVAL, "io");
    expect_equal(counter(cache, "page_size"), PAGE);
    end_cache(cache);
}

TEST(the_environment_overrides_all_but_page_size)
{
    quire_cache *cache;

    setenv("QUIRE_SETTINGS", "read_ahead=128k, page_size=128k", 1);
    cache = make_cache(8 * MIB, "read_ahead=2M,write_cluster=512k,page_size=64k");
    expect_equal(shown_size(cache, "read_ahead"), 128 * KIB);
    expect_equal(shown_size(cache, "write_cluster"), 512 * KIB);
    expect_equal(counter(cache, "page_size"), 64 * KIB);
    end_cache(cache);

    setenv("QUIRE_SETTINGS", "colour=blue", 1);
    int result = quire_create(LEAST_BUDGET, NULL, &cache);

    unsetenv("QUIRE_SETTINGS");
    expect_error(result, EINVAL, "colour");
    expect_text(quire_last_error(), "QUIRE_SETTINGS");
}

TEST(settings_stop_at_their_stated_length)
{
    char *text = test_alloc(QUIRE_MAX_SETTINGS + 2);
    quire_cache *other;

    snprintf(text, QUIRE_MAX_SETTINGS + 1, "%*s", QUIRE_MAX_SETTINGS, "direct=off");
    quire_cache *cache = make_cache(LEAST_BUDGET, text);

    assert_string_equal(shown(cache, "direct"), "off");
    text[QUIRE_MAX_SETTINGS] = ' ';
    expect_error(quire_create(LEAST_BUDGET, text, &other), EINVAL, "8192");
    memset(text, 'x', QUIRE_MAX_SETTINGS + 1);
    expect_equal(quire_set(cache, text, "1"), -EINVAL);
    expect_equal(quire_set(cache, "swap_dir", text), -EINVAL);
    end_cache(cache);
    free(text);
}

TEST(the_page_daemon_keeps_the_free_target)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, "read_ahead=0");
    quire_object *object = open_file(cache, scratch_file("data", 2 * LEAST_BUDGET, 1), O_RDONLY, 0);

    expect_object(object, 0, 2 * LEAST_BUDGET, 1);
    expect_ok(quire_set(cache, "free_target", "1M"));
    await_counter(cache, "free_pages", MIB / PAGE, UINT64_MAX);
    expect_at_least(counter(cache, "resident_pages"), counter(cache, "frames") / 2);
    end_both(cache, object);
}

TEST(destroy_waits_for_the_last_close)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("data", PAGE, 1), O_RDONLY, 0);

    expect_error(quire_destroy(cache), EBUSY, "open");
    expect_object(object, 0, PAGE, 1);
    end_both(cache, object);
}
