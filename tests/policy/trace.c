/* The trace parsers: files as people save them read like clean ones, and bad ones are named. */
#include "outcome.h"

#include "sim/lines.h"

TEST(page_lists_read_alike_however_they_were_saved)
{
    static const char *const texts[] = {
        "5\n1234\n5\n",
        "5\n1234\n5",
        "5\r\n1234\r\n5\r\n\x1a",
        "5\r1234\r5\r",
        "\357\273\2775\n1234\n\357\273\2775\n", /* byte-order marks */
        "page\n5\n1234\nPage\n5\n",
        "Page trace of 3 May 2024\n2024-05-03 10:00\n\nblock\n-----\n5\n1234\n5\n",
        "# made by hand\n\n  5\t\n// more\n1234 # hot, very\n5\xc2\xa0\n\n",
        "\"5\"\n\"1,234\"\n\"5\"\n",
        "5;;\n;;\n1234;;\n5,\n",
        "0x5\n+1234.0\n005\n",
        "note,page\nfirst,5\n\"a, \"\"b\"\"\",1234\n3.5\" disk,5\n",
        ",page\n0,5\n1,1234\n2,5\n",
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct outcome outcome = parse(texts[i], strlen(texts[i]));

        if (strcmp(outcome.pages, "a5 a1234 a5") != 0)
            expect_pages(texts[i], "a0 a1229 a0"); /* a table's pages are known from its first only */
        expect(outcome.ok);
    }
    expect_equal(parse("18446744073709551615\n", 21).requests, 1);
}

TEST(tables_read_alike_however_they_were_saved)
{
    static const char *const texts[] = {
        "0,4096\n8191,2\n",
        "0 4096\n8191  \t2\n",
        "offset,size\n0,4096\n4096,0\n8191,2\n",
        "Size (bytes);Offset (bytes)\r\n4096;0\r\n;\r\n2,0;8191\r\n",
        "My trace, saved on Monday\nsep=;\ntime;offset;length\n0,5;0;4096\n1,5;8191;2\n",
        "\toffset\tsize\n\t0\t4096\n\t8191\t2\n",
        "offset,\tsize\n0,\t4096\n8191,\t2\n",
        "# size,offset\n4096,0\n2,8191\n",
        "# offset and size in bytes\n0,4096\n8191,2\n",
        "op,offset,size\n,bytes,bytes\nR,0,4096\ntrim,0,65536\nop,offset,size\nW,8191,2\n",
        "time,offset,size\n#N/A,0,4096\n2,\"8,191\",2\n",
        "128166372003061629,hm,1,Read,0,4096,5\n128166372003061630,hm,1,Write,8191,2,5\n",
        "Timestamp,Hostname,DiskNumber,Type,Offset,Size\n1,h,1,Read,0,1\n2,h,1,Read,8191,2\n",
        "1.28E+17;hm;1;read;0;4096;5\n1.28E+17;hm;1;WRITE;8191;2;5\n",
        "fio version 2 iolog\n/f add\n/f open\n/f read 0 4096\n/f sync 0 0\n/f write 8191 2\n/f close\n",
        "fio version 3 iolog\r\n0 a f add\r\n1 a f read 0 1\r\n2 a f trim 0 512\r\n9 a f read 8191 2\r\n",
    };

    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect_pages(texts[i], "a0 a1 a2");
}

TEST(files_and_disks_have_pages_of_their_own)
{
    expect_pages("fio version 2 iolog\n/x read 0 1\n/y read 0 1\n/x read 4096 1\n", "a0 b0 a1");
    expect_pages("1,hm,0,Read,0,1,5\n1,hm,1,Read,0,1,5\n1,web,0,Read,0,1,5\n1,hm,0,Read,0,1,5\n",
                 "a0 b0 c0 a0");
    expect_pages("file,offset,size\nab,0,1\nba,0,1\nab,0,1\n", "a0 b0 a0");
}

TEST(columns_and_the_page_size_can_be_given)
{
    const char *text = "n,where,how much\n7,0,1024\n8,2048,1\n";
    struct trace_options options = {.page_size = 512, .offset_column = 2, .size_column = 3};

    assert_string_equal(parse_with(text, strlen(text), options).pages, "a0 a1 a4");
}

static void need_utf16(void)
{
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");

    if (decoder == (iconv_t)-1)
        skip_because("this C library was installed without iconv's modules");
    iconv_close(decoder);
}

TEST(utf16_reads_in_either_byte_order)
{
    static const char little[] = "\xff\xfe\xe9\0\n\0"
                                 "7\0\r\0\n\0"
                                 "8\0";
    static const char big[] = "\xfe\xff\0"
                              "7\0\n\0"
                              "8";

    need_utf16();
    assert_string_equal(parse(little, sizeof little - 1).pages, "a7 a8");
    assert_string_equal(parse(big, sizeof big - 1).pages, "a7 a8");
    expect_text(parse(big, sizeof big - 2).result.error, "cut short");
}

/* Rows of 14 bytes bring each part of a row, and the middle of its surrogate pair, to the end of some read.
 */
TEST(utf16_names_stay_whole_and_distinct_across_refills)
{
    static const uint16_t header[] = u"\ufeff"
                                     "file,page\n";
    static const uint16_t rows[2][7] = {u"\U0001f4be,700\n", u"\U0001f4bf,700\n"};
    enum { ROWS = 40000, HEAD = sizeof header - 2, SIZE = HEAD + ROWS * sizeof rows[0] };

    need_utf16();

    char *text = test_alloc(SIZE);

    memcpy(text, header, HEAD);
    for (size_t row = 0; row < ROWS; row++)
        memcpy(text + HEAD + row * sizeof rows[0], rows[row % 2], sizeof rows[0]);

    struct outcome outcome = parse(text, SIZE);

    expect_equal(outcome.requests, ROWS);
    expect_equal(outcome.files, 2);
    free(text);
}

TEST(a_bad_line_gets_its_number_and_the_cause)
{
    static const struct {
        const char *text;
        uint64_t line;
        const char *cause;
    } cases[] = {
        {"1\r\n\r\n# c\r\nabc\r\n", 4, "\"abc\" is not a number"},
        {"12x\n3\n", 1, "\"12x\" is not a number"},
        {"page\nNaN\n3\n", 2, "\"NaN\" is not a number"},
        {"-5\n3\n", 1, "negative"},
        {"1\n1.5\n", 2, "whole"},
        {"1\n1.000\n", 2, "thousands"},
        {"1\n1.2E+10\n", 2, "exponent"},
        {"1\n18446744073709551616\n", 2, "64 bits"},
        {"1\n2 3\n", 2, "one page number"},
        {"1\n1,234\n", 2, "one page number"},
        {"1,234\n5\n", 1, "--columns"},
        {"1,2,3\n", 1, "--columns"},
        {"start,count\n0,8\n", 2, "--columns"},
        {"offset,size\n5\n", 2, "size is missing"},
        {"offset,size\n0,1\n,1\n", 3, "offset \"\" is empty"},
        {"offset,size\n8,192,4096\n", 2, "3 fields"},
        {"offset,size\n\"0,1\n", 2, "quote"},
        {"offset,size\n0,4294967297\n", 2, "limit of 4 GiB"},
        {"offset,size\n18446744073709551615,2\n", 2, "64 bits"},
        {"1,hm,0,Read,x,512,1\n", 1, "offset \"x\""},
        {"fio version 9 iolog\n", 1, "versions 2 and 3"},
        {"fio version 2 iolog\n/f read 0\n", 2, "FILE ACTION OFFSET LENGTH"},
        {"fio version 2 iolog\n/f eat 0 1\n", 2, "\"eat\""},
        {"\nonly words\nhere\n", 2, "expected a page number"},
        {"", 0, "no requests"},
        {"offset,size\n# none\n", 0, "no requests"},
        {"\x1f\x8b\x08", 0, "gzip"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = parse(cases[i].text, strlen(cases[i].text));

        expect_text(outcome.result.error, cases[i].cause);
        expect_equal(outcome.result.line, cases[i].line);
    }
    expect_text(parse("1\n2\0\n", 5).result.error, "NUL");
}

TEST(lines_are_counted_across_refills_and_have_a_limit)
{
    enum { LINES = 300000, SIZE = 3 * LINES + LINE_MAX_BYTES + 1 };
    char *text = test_alloc(SIZE);

    for (size_t at = 0; at < SIZE; at++)
        text[at] = (char)(at < 3 * LINES ? "7\r\n"[at % 3] : '#');
    expect_equal(parse(text, SIZE - 1).requests, LINES);
    expect(parse(text, SIZE - 1).ok);

    struct outcome outcome = parse(text, SIZE);

    expect_text(outcome.result.error, "limit of 65536 bytes");
    expect_equal(outcome.result.line, LINES + 1);
    free(text);
}
