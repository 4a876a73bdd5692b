/*
 * Prints the lines of a sorted text file that start with a prefix, as look(1) does. It searches by halves, so
 * the file may be of any size, and the pages near the top of the search stay cached from one prefix to the
 * next. Sort the file by bytes first: LC_ALL=C sort.
 */
#include <quire.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUDGET = 4 << 20 };

static void check(int64_t result)
{
    if (result >= 0)
        return;
    fprintf(stderr, "lookup: %s\n", quire_last_error());
    exit(1);
}

/* Gives the start of the next line, and copies the bytes before it to `out` unless that is NULL. */
static uint64_t pass_line(quire_object *file, uint64_t offset, FILE *out)
{
    const uint64_t size = (uint64_t)quire_size(file);
    bool ended = false;

    while (!ended && offset < size) {
        struct quire_span span;

        /* The span ends where its page does. Its bytes are the cache's own, not a copy. */
        check(quire_pin(file, offset, size - offset, 0, &span));
        const char *newline = memchr(span.data, '\n', span.length);
        size_t length = newline ? (size_t)(newline - (const char *)span.data) : span.length;

        if (out)
            fwrite(span.data, 1, length, out);
        ended = newline != NULL;
        offset += length + ended;
        quire_unpin(&span);
    }
    if (out)
        fputc('\n', out);
    return offset;
}

/* Compares the start of the line at `offset` with a prefix, as strcmp() would. */
static int compare_line(quire_object *file, uint64_t offset, const char *prefix)
{
    for (; *prefix; prefix++, offset++) {
        unsigned char byte = '\n';

        check(quire_read(file, &byte, 1, offset));
        if (byte != (unsigned char)*prefix)
            return byte == '\n' ? -1 : byte - (unsigned char)*prefix;
    }
    return 0;
}

static void print_matches(quire_object *file, uint64_t first_line, const char *prefix)
{
    const uint64_t size = (uint64_t)quire_size(file);
    uint64_t low = first_line; /* a line's start; all lines before it are less than the prefix */
    uint64_t high = size;      /* no line that starts here or later is less */

    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        uint64_t line = middle == low ? low : pass_line(file, middle - 1, NULL);

        if (line < high && compare_line(file, line, prefix) < 0)
            low = pass_line(file, line, NULL);
        else
            high = middle;
    }
    while (low < size && compare_line(file, low, prefix) == 0)
        low = pass_line(file, low, stdout);
}

int main(int argc, char **argv)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    quire_cache *cache;
    quire_object *file;

    if (argc < 3) {
        fputs("usage: lookup FILE PREFIX...\n", stderr);
        return 2;
    }
    check(quire_create(BUDGET, NULL, &cache));
    check(quire_open(cache, argv[1], O_RDONLY, NULL, &file));
    check(quire_advise(file, 0, QUIRE_TO_END, QUIRE_RANDOM));
    const uint64_t first_line = compare_line(file, 0, byte_order_mark) == 0 ? strlen(byte_order_mark) : 0;

    for (int i = 2; i < argc; i++)
        print_matches(file, first_line, argv[i]);
    check(quire_close(file));
    check(quire_destroy(cache));
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("lookup: standard output");
        return 1;
    }
    return 0;
}
