/* A trace is refused with a reason, or reads the same when it is saved with CRLF and a byte-order mark. */
#include "fuzz.h"

#include "sim/trace.h"

enum { PAGE_BYTES = 4096 };

/* Folds the requests into a number that is never 0. */
static bool take(void *context, uint64_t first, uint64_t count)
{
    uint64_t *digest = context;

    REQUIRE(count <= TRACE_MAX_REQUEST / PAGE_BYTES + 1);
    REQUIRE(count == 0 || first + (count - 1) >= first);
    *digest = ((*digest * 31 + first) * 31 + count) << 1 | 1;
    return true;
}

/* 0 if the trace is refused. */
static uint64_t digest_of(void *data, size_t size, struct trace_options options)
{
    FILE *file = fmemopen(data, size, "r");
    struct trace_result result;
    uint64_t digest = 0;

    REQUIRE(file);
    bool accepted = trace_read(file, &options, take, &digest, &result);
    fclose(file);
    if (accepted)
        REQUIRE(digest && result.format);
    else
        REQUIRE(result.error[0] && memchr(result.error, '\0', sizeof result.error));
    return accepted ? digest : 0;
}

static bool is_plain(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (data[i] == '\0' || data[i] == '\r' || data[i] > 0x7f)
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
    const struct trace_options guessed = {.page_size = PAGE_BYTES};
    const struct trace_options told = {.page_size = PAGE_BYTES,
                                       .offset_column = 3,
                                       .size_column = 1,
                                       .offset_unit = 512,
                                       .device_columns = {2}};
    const struct trace_options named = {.page_size = PAGE_BYTES, .family = size % TRACE_FAMILIES};
    uint8_t *copy = malloc(sizeof mark + 2 * size);

    REQUIRE(copy);
    memcpy(copy, data, size);
    digest_of(copy, size, told);
    digest_of(copy, size, named);
    uint64_t digest = digest_of(copy, size, guessed);

    if (digest && is_plain(data, size)) {
        size_t length = sizeof mark;

        memcpy(copy, mark, sizeof mark);
        for (size_t i = 0; i < size; i++) {
            if (data[i] == '\n')
                copy[length++] = '\r';
            copy[length++] = data[i];
        }
        REQUIRE(digest_of(copy, length, guessed) == digest);
    }
    free(copy);
    return 0;
}
