#include "sim/families.h"

#include <string.h>

const struct family families[TRACE_FAMILIES] = {
    /* Timestamp,Hostname,DiskNumber,Type,Offset,Size,ResponseTime */
    [TRACE_MSR] = {"msr",
                   "the MSR Cambridge layout",
                   {.column = {[HOST] = 2, [DEVICE] = 3, [ACTION] = 4, [OFFSET] = 5, [SIZE] = 6},
                    .unit = {[OFFSET] = 1, [SIZE] = 1},
                    .width = 7}},
    /* ASU,LBA,Size,Opcode,Timestamp and any number of optional fields */
    [TRACE_SPC] = {"spc",
                   "the SPC layout",
                   {.column = {[DEVICE] = 1, [OFFSET] = 2, [SIZE] = 3, [ACTION] = 4},
                    .unit = {[OFFSET] = SECTOR_BYTES, [SIZE] = 1},
                    .actions = R_OR_W}},
    /* device_id,opcode,offset,length,timestamp */
    [TRACE_ALIBABA] = {"alibaba",
                       "the Alibaba layout",
                       {.column = {[DEVICE] = 1, [ACTION] = 2, [OFFSET] = 3, [SIZE] = 4},
                        .unit = {[OFFSET] = 1, [SIZE] = 1},
                        .actions = R_OR_W,
                        .width = 5}},
    /* version,time,op,size,lbn */
    [TRACE_CLOUDPHYSICS] = {"cloudphysics",
                            "the CloudPhysics layout",
                            {.column = {[ACTION] = 3, [SIZE] = 4, [OFFSET] = 5},
                             .unit = {[OFFSET] = SECTOR_BYTES, [SIZE] = 1},
                             .actions = SCSI_OPCODE,
                             .width = 5}},
    /* The first block, the number of blocks, a field with no use, and the request's number. */
    [TRACE_ARC] = {"arc",
                   "the ARC layout",
                   {.column = {[OFFSET] = 1, [SIZE] = 2},
                    .unit = {[OFFSET] = SECTOR_BYTES, [SIZE] = SECTOR_BYTES},
                    .width = 4}},
    [TRACE_LIRS] = {.name = "lirs", .title = "page numbers"},
    [TRACE_BLKPARSE] = {.name = "blkparse", .title = "blkparse's output"},
};

static bool is_whole(struct slice text)
{
    uint64_t number;

    return parse_count(text, &number) == NULL;
}

static bool has_fraction(struct slice text)
{
    return memchr(text.start, '.', text.length) != NULL || memchr(text.start, ',', text.length) != NULL;
}

static bool is_whole_sectors(struct slice text)
{
    uint64_t bytes;

    return parse_count(text, &bytes) == NULL && bytes > 0 && bytes % SECTOR_BYTES == 0;
}

/* Whether the row has a number for the family's offset and size, and a read or a write for its action. */
static bool fits(const struct fields *row, enum trace_family family)
{
    const struct layout *layout = &families[family].layout;

    return looks_numeric(field_for(layout, row, OFFSET)) && looks_numeric(field_for(layout, row, SIZE)) &&
           (!has(layout, ACTION) || read_action(field_for(layout, row, ACTION), layout->actions) == TRANSFER);
}

/* Published traces number their devices from 0 to 999 at most. A time in that column is longer. */
static bool is_device_number(struct slice text)
{
    uint64_t number;

    return parse_count(text, &number) == NULL && number < 1000;
}

struct likeness row_likeness(const struct fields *row)
{
    enum { EPOCH_MICROSECOND_DIGITS = 16 };
    const struct slice *field = row->field;

    if ((row->count == 6 || row->count == 7) && read_action(field[3], ANY_WORD) == TRANSFER)
        return (struct likeness){TRACE_MSR, true};
    if (row->count >= 5 && is_whole(field[0]) && fits(row, TRACE_SPC))
        return (struct likeness){TRACE_SPC, is_device_number(field[0]) && has_fraction(field[4])};
    if (row->count == 5 && is_whole(field[0]) && fits(row, TRACE_ALIBABA))
        return (struct likeness){TRACE_ALIBABA,
                                 is_device_number(field[0]) && field[4].length >= EPOCH_MICROSECOND_DIGITS};
    if (row->count == 5 && fits(row, TRACE_CLOUDPHYSICS) && is_whole_sectors(field[3]))
        return (struct likeness){TRACE_CLOUDPHYSICS, false};
    if (row->count == 4 && fits(row, TRACE_ARC) && looks_numeric(field[2]) && slice_is(field[3], "0"))
        return (struct likeness){TRACE_ARC, false}; /* its requests are numbered from 0 */
    return (struct likeness){TRACE_ANY, false};
}
