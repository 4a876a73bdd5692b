/* Bytes that say where they belong and which write made them. */
#include "support/support.h"

enum { WORD = sizeof(uint64_t) };

/* No byte of a pattern is zero, so a lost byte never passes for a hole. */
static uint64_t word_at(uint64_t offset, uint64_t tag)
{
    uint64_t bits = (offset / WORD + 1) * UINT64_C(0x9e3779b97f4a7c15) + tag * UINT64_C(0xd1b54a32d192ed03);

    return tag ? (bits ^ (bits >> 29)) | UINT64_C(0x0101010101010101) : 0;
}

static unsigned char byte_at(uint64_t offset, uint64_t tag)
{
    uint64_t word = word_at(offset, tag);

    return ((const unsigned char *)&word)[offset % WORD];
}

void pattern_fill(void *buf, size_t length, uint64_t offset, uint64_t tag)
{
    unsigned char *bytes = buf;
    size_t done = 0;

    for (; done < length && (offset + done) % WORD != 0; done++)
        bytes[done] = byte_at(offset + done, tag);
    for (; length - done >= WORD; done += WORD) {
        uint64_t word = word_at(offset + done, tag);

        memcpy(bytes + done, &word, WORD);
    }
    for (; done < length; done++)
        bytes[done] = byte_at(offset + done, tag);
}

size_t pattern_match(const void *buf, size_t length, uint64_t offset, uint64_t tag)
{
    const unsigned char *bytes = buf;
    size_t done = 0;

    while (done < length) {
        if ((offset + done) % WORD == 0 && length - done >= WORD) {
            uint64_t word;

            memcpy(&word, bytes + done, WORD);
            if (word == word_at(offset + done, tag)) {
                done += WORD;
                continue;
            }
        }
        if (bytes[done] != byte_at(offset + done, tag))
            break;
        done++;
    }
    return done;
}
