/*
 * Reads a trace of page references, telling its format from its content: one page number a line, fio's iolog,
 * or a table with offset and size columns. It prints nothing, and its memory does not grow with the input.
 */
#ifndef QUIRE_CLI_SIM_TRACE_H
#define QUIRE_CLI_SIM_TRACE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The most bytes in one request, and the most lines of titles before the first. */
#define TRACE_MAX_REQUEST (UINT64_C(1) << 32)
#define TRACE_MAX_TITLES 100

struct trace_options {
    uint64_t page_size;                  /* not 0 */
    unsigned offset_column, size_column; /* from 1; both 0 to go by the header or the layout */
};

/* Takes `count` consecutive pages. Each file or disk has its own range of numbers. False stops the reading.
 */
typedef bool trace_sink(void *context, uint64_t first, uint64_t count);

struct trace_result {
    const char *format;   /* what the trace was taken for */
    uint64_t titles;      /* lines before the first request that were neither a header nor comments */
    uint64_t first_title; /* the number of the first such line */
    const char *unpacker; /* for a packed file, a command that unpacks a named file to standard output */
    uint64_t line;        /* where it failed, or 0 */
    char error[320];      /* why it failed; empty if the sink stopped it. It may quote any bytes but NUL. */
};

/* True if the whole file was read, and it held a request. */
bool trace_read(FILE *file, const struct trace_options *options, trace_sink *sink, void *context,
                struct trace_result *result);

#endif
