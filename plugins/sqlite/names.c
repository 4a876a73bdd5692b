#include "names.h"

#include <ctype.h>
#include <quire.h>
#include <string.h>

/* What precedes the list of names in the library's refusal of an unknown setting. */
#define LIST_INTRODUCTION "the settings are "

enum { MAX_LETTERS = 40 };

/* A name without its case and punctuation. One that is cut short is still far longer than any of ours. */
struct word {
    char letters[MAX_LETTERS];
    size_t length;
};

static struct word word_of(const char *text, size_t length)
{
    struct word word = {.length = 0};

    for (size_t i = 0; i < length && word.length < MAX_LETTERS; i++)
        if (!strchr("_-. ", text[i]))
            word.letters[word.length++] = (char)tolower((unsigned char)text[i]);
    return word;
}

/* Whether `edits` insertions, deletions, replacements or swaps of neighbours make one the other. */
static bool is_within(const char *a, size_t a_length, const char *b, size_t b_length, unsigned edits)
{
    if (a_length == 0 || b_length == 0)
        return a_length + b_length <= edits;
    if (*a == *b)
        return is_within(a + 1, a_length - 1, b + 1, b_length - 1, edits);
    if (edits == 0)
        return false;
    bool swapped = a_length > 1 && b_length > 1 && a[0] == b[1] && a[1] == b[0];
    return is_within(a + 1, a_length - 1, b, b_length, edits - 1) ||
           is_within(a, a_length, b + 1, b_length - 1, edits - 1) ||
           is_within(a + 1, a_length - 1, b + 1, b_length - 1, edits - 1) ||
           (swapped && is_within(a + 2, a_length - 2, b + 2, b_length - 2, edits - 1));
}

/* Two slips in a long name, and none in a short one: "work" is no attempt at "fork", nor "cache_size" at
 * "page_size". */
static bool resembles(const struct word *key, const char *name, size_t length)
{
    struct word ours = word_of(name, length);
    unsigned edits = ours.length >= 8 ? 2 : (unsigned)ours.length / 5;

    return is_within(key->letters, key->length, ours.letters, ours.length, edits);
}

/* The library's own list, as "name, name", so that no copy here can fall behind it. NULL if it gave none. */
static const char *setting_names(void)
{
    quire_cache *none;

    (void)quire_create(0, "?=", &none);
    const char *list = strstr(quire_last_error(), LIST_INTRODUCTION);
    return list ? list + strlen(LIST_INTRODUCTION) : NULL;
}

bool qvfs_name_resembles_ours(const char *key)
{
    struct word word = word_of(key, strlen(key));
    const char *names = setting_names();

    if (!names || resembles(&word, "budget", strlen("budget")))
        return true;
    while (*names) {
        size_t length = strcspn(names, ",");
        if (resembles(&word, names, length))
            return true;
        names += length + (names[length] == ',');
    }
    return false;
}
