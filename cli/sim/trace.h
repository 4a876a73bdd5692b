/*
 * Reads a trace of page references: one page number a line, fio's iolog, blkparse's output, or a table with
 * offset and size columns. It prints nothing, and its memory does not grow with the input.
 */
#ifndef QUIRE_CLI_SIM_TRACE_H
#define QUIRE_CLI_SIM_TRACE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The most bytes in one request, and the most lines of titles before the first. */
#define TRACE_MAX_REQUEST (UINT64_C(1) << 32)
#define TRACE_MAX_TITLES 100

enum { TRACE_MAX_NOTES = 6, TRACE_MESSAGE_BYTES = 400 };

enum trace_family {
    TRACE_ANY,
    TRACE_MSR,
    TRACE_SPC,
    TRACE_ALIBABA,
    TRACE_CLOUDPHYSICS,
    TRACE_ARC,
    TRACE_LIRS,
    TRACE_BLKPARSE,
    TRACE_FAMILIES
};

/* But for the page size, 0 leaves a matter to the trace's content. Columns count from 1. */
struct trace_options {
    uint64_t page_size;
    enum trace_family family;
    unsigned offset_column, size_column; /* both or neither, and not with a family */
    uint64_t offset_unit, size_unit;     /* in bytes */
    unsigned device_columns[2];
    bool one_device; /* whatever the columns say */
    char event;      /* of blkparse's events, the one that is a request; 0 for Q */
};

/* Takes `count` consecutive pages. Each file or disk has its own range of numbers. False stops the reading.
 */
typedef bool trace_sink(void *context, uint64_t first, uint64_t count);

struct trace_result {
    const char *format;   /* what the trace was taken for */
    const char *unpacker; /* for a packed file, a command that unpacks a named file to standard output */
    uint64_t line;        /* where it failed, or 0 */
    char error[TRACE_MESSAGE_BYTES]; /* why; empty if the sink stopped it. It may quote any bytes but NUL. */
    size_t note_count;
    char notes[TRACE_MAX_NOTES][TRACE_MESSAGE_BYTES]; /* what was skipped or assumed, or may be misread */
};

/* True if the whole file was read, and it held a request. */
bool trace_read(FILE *file, const struct trace_options *options, trace_sink *sink, void *context,
                struct trace_result *result);

#endif
