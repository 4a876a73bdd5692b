#include "output.h"

#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_MESSAGE = 8192, DELETE = 0x7f };

void message_begin(struct error_message *message)
{
    *message = (struct error_message){0};
    message->out = open_memstream(&message->text, &message->length);
    if (!message->out)
        message->out = stderr;
}

void message_end(struct error_message *message)
{
    if (message->out != stderr && fclose(message->out) == 0)
        (void)fwrite(message->text, 1, message->length, stderr);
    free(message->text);
}

PRINTF_LIKE(3, 0)
static void print_message(const char *command, bool offers_help, const char *format, va_list arguments)
{
    char text[MAX_MESSAGE];
    (void)vsnprintf(text, sizeof text, format, arguments);

    struct error_message message;
    message_begin(&message);
    (void)fprintf(message.out, "%s: ", command);
    print_text(message.out, text);
    (void)fputc('\n', message.out);
    if (offers_help)
        (void)fprintf(message.out, "Try '%s --help'.\n", command);
    message_end(&message);
}

int command_error(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(command, false, format, arguments);
    va_end(arguments);
    return EXIT_FAILURE;
}

int usage_error(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(command, true, format, arguments);
    va_end(arguments);
    return EXIT_USAGE;
}

int option_error(const char *command, int result, char **argv)
{
    const char *word = argv[optind - 1];
    if (result == ':')
        return usage_error(command, "%s needs a value", word);
    if (optopt != 0 && strncmp(word, "--", 2) != 0)
        return usage_error(command, "unknown option '-%c'", optopt);
    return usage_error(command, "unknown option '%s'", word);
}

int finish_output(const char *command, int status)
{
    errno = EIO; /* stands for a failure that an earlier write met */
    if (fflush(stdout) != 0 || ferror(stdout))
        return command_error(command, "cannot write the output: %s", strerror(errno));
    return status;
}

void print_text(FILE *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (*at < ' ' || *at == DELETE)
            (void)fprintf(out, "\\x%02x", *at);
        else
            (void)fputc(*at, out);
    }
}

/* The length of the well-formed UTF-8 sequence of several bytes at `at`, or 0. */
static size_t utf8_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0xc0 || at[0] >= 0xf8)
        return 0;
    size_t length = 2 + (size_t)(at[0] >= 0xe0) + (size_t)(at[0] >= 0xf0);
    uint32_t point = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (at[i] & 0x3fU);
    }
    if (point < least[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        return 0;
    return length;
}

void print_json_string(FILE *out, const char *text)
{
    if (!text) {
        (void)fputs("null", out);
        return;
    }
    (void)fputc('"', out);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t length = *at <= DELETE ? 1 : utf8_length(at);
        if (length == 0)
            (void)fputs("\\ufffd", out);
        else if (*at == '"' || *at == '\\')
            (void)fprintf(out, "\\%c", *at);
        else if (*at < ' ' || *at == DELETE)
            (void)fprintf(out, "\\u%04x", *at);
        else
            (void)fwrite(at, 1, length, out);
        at += length ? length : 1;
    }
    (void)fputc('"', out);
}

void print_json_number(FILE *out, double value)
{
    if (isfinite(value))
        (void)fprintf(out, "%.9g", value);
    else
        (void)fputs("null", out);
}

void print_bar(FILE *out, double share, int width)
{
    int filled = 0;
    if (share >= 1)
        filled = width;
    else if (share > 0)
        filled = 1 + (int)(share * (width - 1) + 0.5);
    for (int column = 0; column < width; column++)
        (void)fputc(column < filled ? '#' : ' ', out);
}

struct short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    uint64_t scale = 1;
    while (bytes / scale >= KIB) {
        scale *= KIB;
        unit++;
    }
    struct short_text result;
    (void)snprintf(result.text, sizeof result.text, "%.*f %s", bytes % scale ? 1 : 0,
                   (double)bytes / (double)scale, units[unit]);
    return result;
}

struct short_text number_text(double value)
{
    enum { MOST_DECIMALS = 6 };
    double scaled = value < 0 ? -value : value;
    int decimals = 0;
    for (; scaled > 0 && scaled < 99.95 && decimals < MOST_DECIMALS; decimals++)
        scaled *= 10;
    struct short_text result;
    (void)snprintf(result.text, sizeof result.text, "%.*f", decimals, value);
    return result;
}
