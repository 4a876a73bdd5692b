/* Reads a trace from memory, and notes its pages as text. */
#ifndef QUIRE_TESTS_POLICY_OUTCOME_H
#define QUIRE_TESTS_POLICY_OUTCOME_H

#include "sim/trace.h"
#include "support/support.h"

/* Pages are noted as "a0 a1 b0": a letter for each file, in order of appearance, and the page within it. */
struct outcome {
    bool ok;
    struct trace_result result;
    uint64_t bases[26], requests;
    size_t files;
    char pages[256];
};

/* Pages have 4 KiB unless the options say otherwise. */
struct outcome parse_with(const char *bytes, size_t length, struct trace_options options);
struct outcome parse(const char *bytes, size_t length);

void expect_pages(const char *text, const char *pages);

#endif
