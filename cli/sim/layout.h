/* What the columns of a table hold, and how a header tells that. */
#ifndef QUIRE_CLI_SIM_LAYOUT_H
#define QUIRE_CLI_SIM_LAYOUT_H

#include "sim/fields.h"

enum { SECTOR_BYTES = 512 };

enum role { PAGE, OFFSET, SIZE, ACTION, HOST, DEVICE, ROLES };

enum action_style { ANY_WORD, R_OR_W, SCSI_OPCODE };

/* All zeros is a table of which nothing is known. */
struct layout {
    size_t column[ROLES]; /* from 1; 0 if there is none */
    uint64_t unit[ROLES]; /* the bytes that an offset or a size counts; 0 where 1 is only presumed */
    enum action_style actions;
    size_t width;    /* the most fields in a row; 0 for any number */
    uint64_t benign; /* a bit for each of the first columns, if its name shows that it is no device */
    bool certain;    /* false for a title or comment that may only happen to have a column's name in it */
};

static inline bool has(const struct layout *layout, enum role role)
{
    return layout->column[role] != 0;
}

/* Empty if the layout or the row lacks that column. */
static inline struct slice field_for(const struct layout *layout, const struct fields *row, enum role role)
{
    size_t column = layout->column[role];

    return column != 0 && column <= row->count ? row->field[column - 1] : (struct slice){"", 0};
}

/* Whether the fields name the columns that a trace needs. */
bool read_header(const struct fields *fields, struct layout *layout);

enum action { TRANSFER, NO_TRANSFER /* brings no page into a cache */, UNKNOWN_ACTION };

enum action read_action(struct slice text, enum action_style style);

#endif
