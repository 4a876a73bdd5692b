/* What the subcommands print alike: errors, JSON values, sizes and bars. */
#ifndef QUIRE_CLI_OUTPUT_H
#define QUIRE_CLI_OUTPUT_H

#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define KIB (UINT64_C(1) << 10)
#define MIB (UINT64_C(1) << 20)
#define GIB (UINT64_C(1) << 30)

enum { EXIT_USAGE = 2 };

/* Gathers what is printed to `out`, and gives it to stderr in one write, which no other process's can split.
 */
struct error_message {
    FILE *out;
    char *text;
    size_t length;
};

void message_begin(struct error_message *message);
void message_end(struct error_message *message);

/* Prints "COMMAND: message" to stderr, and returns EXIT_FAILURE. `command` is as typed: "quire bench". */
PRINTF_LIKE(2, 3) int command_error(const char *command, const char *format, ...);

/* The same with a pointer to --help. Returns EXIT_USAGE. */
PRINTF_LIKE(2, 3) int usage_error(const char *command, const char *format, ...);

/* Explains the '?' or ':' that getopt_long() returned, given options that begin with ':'. */
int option_error(const char *command, int result, char **argv);

/* Flushes stdout. Returns `status`, or EXIT_FAILURE with a message if some output was lost. */
int finish_output(const char *command, int status);

/* Prints a user's text with control characters as \xNN, so that a file's name cannot drive the terminal. */
void print_text(FILE *out, const char *text);

/* Prints a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD, and NULL becomes null. */
void print_json_string(FILE *out, const char *text);

/* Prints a JSON number, or null for an infinity or a NaN. */
void print_json_number(FILE *out, double value);

/* Prints a bar that fills `share` (0 to 1) of `width` columns, padded to that width. */
void print_bar(FILE *out, double share, int width);

/* A short string that is returned by value: printf("%s", size_text(n).text). */
struct short_text {
    char text[32];
};

/* "64 B", "4 KiB", "1.5 GiB". */
struct short_text size_text(uint64_t bytes);

/* At least three significant digits, and no exponent: "0.0123", "1.20", "1549". */
struct short_text number_text(double value);

#ifdef __cplusplus
}
#endif

#endif
