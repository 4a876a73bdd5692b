#include "sim/doubts.h"

#include "sim/index.h"

/* A request's count of sectors, or a device's number, seldom needs more than 16 bits. */
#define SMALL_NUMBER 65536

void doubts_watch_columns(struct doubts *doubts, const struct layout *layout)
{
    doubts->watched = ((1U << WATCHED_COLUMNS) - 1) & ~(unsigned)layout->benign;
    for (enum role role = 0; role < ROLES; role++)
        if (has(layout, role) && layout->column[role] <= WATCHED_COLUMNS)
            doubts->watched &= ~(1U << (layout->column[role] - 1));
}

/* A small whole number, or a name that is no action. */
static bool may_name_device(struct slice text)
{
    uint64_t number;

    if (looks_numeric(text))
        return parse_count(text, &number) == NULL && number < SMALL_NUMBER;
    return text.length > 0 && read_action(text, R_OR_W) == UNKNOWN_ACTION &&
           !slice_is(text, "rs|ws|ra|rm|wm");
}

/* False once the column cannot be a device. */
static bool add_value(struct column_values *values, struct slice text)
{
    uint64_t hash = mix_text(0, text.start, text.length);

    for (size_t i = 0; i < values->count; i++)
        if (values->hashes[i] == hash)
            return true;
    if (values->count == WATCHED_VALUES || !may_name_device(text))
        return false;
    values->hashes[values->count++] = hash;
    return true;
}

void doubts_add_row(struct doubts *doubts, const struct fields *row)
{
    doubts->rows++;
    for (size_t column = 0; doubts->watched >> column != 0; column++)
        if ((doubts->watched >> column & 1) != 0 &&
            (column >= row->count || !add_value(&doubts->columns[column], row->field[column])))
            doubts->watched &= ~(1U << column);
}

void doubts_add_range(struct doubts *doubts, uint64_t offset, uint64_t size)
{
    doubts->ranges++;
    doubts->whole_sizes += size % SECTOR_BYTES == 0;
    doubts->small_sizes += size < SECTOR_BYTES;
    if (size > doubts->largest_size)
        doubts->largest_size = size;
    doubts->later_offsets += offset > 0;
    doubts->sector_offsets += offset > 0 && (offset % SECTOR_BYTES != 0 || offset == doubts->next_sector);
    doubts->next_sector = offset + size / SECTOR_BYTES;
}

/* What moves only whole sectors also starts at one, and does not step a 512th of the way through its last
 * range. */
bool offsets_look_like_sectors(const struct doubts *doubts)
{
    return doubts->whole_sizes == doubts->ranges && doubts->sector_offsets > doubts->later_offsets / 4;
}

/* Read as sectors, a size under 512 is a request under 256 KiB, as most of a disk's are. */
bool sizes_look_like_sectors(const struct doubts *doubts)
{
    return doubts->largest_size <= SMALL_NUMBER && doubts->small_sizes > doubts->ranges / 2;
}

size_t device_like_column(const struct doubts *doubts)
{
    for (size_t column = 0; column < WATCHED_COLUMNS; column++) {
        size_t count = doubts->columns[column].count;

        if ((doubts->watched >> column & 1) != 0 && count > 1 && 3 * count <= 2 * doubts->rows)
            return column + 1;
    }
    return 0;
}
