#include "sim/layout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "output.h"

struct column_name {
    enum role role;
    uint64_t unit;
    const char *words;
};

static const struct column_name names[] = {
    {PAGE, 0, "page|pages|pagenumber|pagenum|pageno|pageid"},
    {OFFSET, 0, "offset|iooffset|off|position|pos"},
    {OFFSET, 1, "offsetbytes|offsetb|byteoffset"},
    {SIZE, 0, "size|iosize|requestsize|length|len"},
    {SIZE, 1, "sizebytes|sizeb|lengthbytes|bytes|nbytes"},
    {ACTION, 0, "type|iotype|op|opcode|operation|action|rw"},
    {HOST, 0, "host|hostname"},
    {DEVICE, 0, "disk|disknumber|diskid|device|deviceid|volume|volumeid|lun|file|filename|fileid|path"},
};

/* These count only where none of the above does their job. */
static const struct column_name second_names[] = {
    {OFFSET, SECTOR_BYTES, "sector|startsector|sectoroffset|offsetsectors|lba|lbn"},
    {SIZE, SECTOR_BYTES, "sectors|nsectors|nrsectors|sectorcount|sizesectors|lengthsectors"},
    {DEVICE, 0, "asu|dev"},
};

static const char benign_names[] = "time|timestamp|ts|date|latency|duration|responsetime|pid|tid|process|"
                                   "thread|cpu|version|flags|note|notes";

static void find_names(const struct fields *fields, const struct column_name *list, size_t count,
                       struct layout *layout)
{
    for (size_t column = 0; column < fields->count; column++) {
        for (const struct column_name *name = list; name < list + count; name++) {
            if (!has(layout, name->role) && slice_is(fields->field[column], name->words)) {
                layout->column[name->role] = column + 1;
                layout->unit[name->role] = name->unit;
            }
        }
    }
}

static bool names_column(const struct fields *fields, const char *name)
{
    for (size_t column = 0; column < fields->count; column++)
        if (slice_is(fields->field[column], name))
            return true;
    return false;
}

bool read_header(const struct fields *fields, struct layout *layout)
{
    *layout = (struct layout){.width = fields->count};
    for (size_t column = 0; column < fields->count && column < 64; column++)
        layout->benign |= (uint64_t)slice_is(fields->field[column], benign_names) << column;
    find_names(fields, names, COUNT_OF(names), layout);
    if (has(layout, OFFSET) && has(layout, SIZE))
        layout->column[PAGE] = 0;
    find_names(fields, second_names, COUNT_OF(second_names), layout);
    if (names_column(fields, "lbn") && names_column(fields, "version")) /* CloudPhysics, in any order */
        layout->actions = SCSI_OPCODE;
    return has(layout, PAGE) || (has(layout, OFFSET) && has(layout, SIZE));
}

static bool is_word(struct slice text, const char *word)
{
    return text.length == strlen(word) && strncasecmp(text.start, word, text.length) == 0;
}

/* One byte in hexadecimal. */
static enum action read_opcode(struct slice text)
{
    /* READ, WRITE, and WRITE AND VERIFY, in commands of 6, 10, 12 and 16 bytes. */
    static const unsigned char transfers[] = {0x08, 0x28, 0xa8, 0x88, 0x0a, 0x2a,
                                              0xaa, 0x8a, 0x2e, 0xae, 0x8e};
    char digits[sizeof "0xff"] = "";
    char *end;

    if (text.length == 0 || text.length >= sizeof digits || !isxdigit((unsigned char)text.start[0]))
        return UNKNOWN_ACTION;
    memcpy(digits, text.start, text.length);

    unsigned long opcode = strtoul(digits, &end, 16);

    if (*end != '\0' || opcode > UINT8_MAX)
        return UNKNOWN_ACTION;
    return memchr(transfers, (int)opcode, sizeof transfers) != NULL ? TRANSFER : NO_TRANSFER;
}

enum action read_action(struct slice text, enum action_style style)
{
    if (is_word(text, "read") || is_word(text, "write"))
        return TRANSFER;
    if (style == SCSI_OPCODE)
        return read_opcode(text);
    if (style == R_OR_W && (is_word(text, "r") || is_word(text, "w")))
        return TRANSFER;
    return slice_is(text, "trim|discard|flush|sync|fsync|datasync|syncfilerange|wait|add|open|close")
               ? NO_TRANSFER
               : UNKNOWN_ACTION;
}
