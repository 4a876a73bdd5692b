#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

struct text text_start(char *buffer, size_t size)
{
    if (size)
        buffer[0] = '\0';
    return (struct text){buffer, size, 0};
}

void text_add(struct text *text, const char *format, ...)
{
    size_t room = text->length < text->size ? text->size - text->length : 0;
    va_list arguments;

    va_start(arguments, format);
    int length = vsnprintf(room ? text->buffer + text->length : NULL, room, format, arguments);
    va_end(arguments);
    if (length > 0)
        text->length += (size_t)length;
}

/* Decodes one UTF-8 character of several bytes. Gives its length, or 0 if it is malformed. */
static int decode(const unsigned char *bytes, uint32_t *character)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    int length = __builtin_clz(~((uint32_t)bytes[0] << 24));

    if (length < 2 || length > 4)
        return 0;
    *character = bytes[0] & (0x7FU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3FU);
    }
    if (*character < least[length] || *character > 0x10FFFF || (*character >= 0xD800 && *character < 0xE000))
        return 0;
    return length;
}

static bool is_control(uint32_t character)
{
    return character < 0x20 || (character >= 0x7F && character < 0xA0);
}

void text_add_escaped(struct text *text, const char *string)
{
    while (*string) {
        uint32_t character = (unsigned char)*string;
        int length = character < 0x80 ? 1 : decode((const unsigned char *)string, &character);

        if (length == 0)
            text_add(text, "\\ufffd");
        else if (character == '"' || character == '\\')
            text_add(text, "\\%c", *string);
        else if (is_control(character))
            text_add(text, "\\u%04x", character);
        else
            text_add(text, "%.*s", length, string);
        string += length ? length : 1;
    }
}

bool text_is_plain(const char *string)
{
    while (*string) {
        uint32_t character = (unsigned char)*string;
        int length = character < 0x80 ? 1 : decode((const unsigned char *)string, &character);

        if (length == 0 || is_control(character))
            return false;
        string += length;
    }
    return true;
}
