/* Numbers with units, as people type them: in any case, with a fraction, and with spaces around each part. */
#ifndef QUIRE_BASE_QUANTITY_H
#define QUIRE_BASE_QUANTITY_H

#include <stdbool.h>
#include <stdint.h>

/* Each is false for other text, and for a value that does not fit in 63 bits. */
bool quantity_size(const char *text, uint64_t *bytes);
bool quantity_duration(const char *text, uint64_t *nanoseconds);

/* A share such as "12.5%", in millionths. */
#define WHOLE_SHARE UINT64_C(1000000)
bool quantity_share(const char *text, uint64_t *millionths);

/* Letters and spaces by ASCII's rules, whatever the program's locale. */
bool is_space(char character);
bool is_word(const char *text, const char *lower_case_word);

#endif
