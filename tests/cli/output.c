/* The command's escaping and formatting. */
#include "support/support.h"

/* Both headers name these. */
#undef KIB
#undef MIB
#undef GIB
#include "output.h"

static void expect_printed(void (*print)(FILE *out, const char *text), const char *text, const char *wanted)
{
    char printed[128] = "";
    FILE *out = fmemopen(printed, sizeof printed, "w");
    assert_non_null(out);
    print(out, text);
    expect_ok(fclose(out));
    assert_string_equal(printed, wanted);
}

TEST(json_strings_are_escaped)
{
    expect_printed(print_json_string, NULL, "null");
    expect_printed(print_json_string, "", "\"\"");
    expect_printed(print_json_string, "a\"b\\c\n\x7f", "\"a\\\"b\\\\c\\u000a\\u007f\"");
    expect_printed(print_json_string, "\xc3\xa9\xe2\x82\xac\xf0\x9f\x93\x96",
                   "\"\xc3\xa9\xe2\x82\xac\xf0\x9f\x93\x96\"");
}

TEST(json_strings_replace_what_is_not_utf8)
{
    expect_printed(print_json_string, "caf\xe9", "\"caf\\ufffd\"");
    expect_printed(print_json_string, "\xe2\x82", "\"\\ufffd\\ufffd\"");            /* cut short */
    expect_printed(print_json_string, "\xc0\xa2", "\"\\ufffd\\ufffd\"");            /* overlong */
    expect_printed(print_json_string, "\xed\xa0\x80", "\"\\ufffd\\ufffd\\ufffd\""); /* a surrogate */
    expect_printed(print_json_string, "\xf4\x90\x80\x80", "\"\\ufffd\\ufffd\\ufffd\\ufffd\""); /* too high */
}

static void print_as_json_number(FILE *out, const char *text)
{
    print_json_number(out, strtod(text, NULL));
}

TEST(json_numbers_are_finite)
{
    expect_printed(print_as_json_number, "1.25", "1.25");
    expect_printed(print_as_json_number, "inf", "null");
    expect_printed(print_as_json_number, "nan", "null");
}

TEST(text_cannot_drive_a_terminal)
{
    expect_printed(print_text, "a\033[2Jb\r\xc3\xa9", "a\\x1b[2Jb\\x0d\xc3\xa9");
}

static void print_as_bar(FILE *out, const char *text)
{
    print_bar(out, strtod(text, NULL), 5);
}

TEST(bars_keep_their_width)
{
    expect_printed(print_as_bar, "0", "     ");
    expect_printed(print_as_bar, "nan", "     ");
    expect_printed(print_as_bar, "0.001", "#    ");
    expect_printed(print_as_bar, "0.5", "###  ");
    expect_printed(print_as_bar, "7", "#####");
}

TEST(sizes_and_numbers_read_well)
{
    assert_string_equal(size_text(0).text, "0 B");
    assert_string_equal(size_text(1023).text, "1023 B");
    assert_string_equal(size_text(4096).text, "4 KiB");
    assert_string_equal(size_text(3 * GIB / 2).text, "1.5 GiB");
    assert_string_equal(size_text(UINT64_MAX).text, "16.0 EiB");
    assert_string_equal(number_text(0).text, "0");
    assert_string_equal(number_text(0.01234).text, "0.0123");
    assert_string_equal(number_text(1.2).text, "1.20");
    assert_string_equal(number_text(99.99).text, "100");
    assert_string_equal(number_text(1549.2).text, "1549");
}
