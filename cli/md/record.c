/* One line of plain fields, then the file's name to the end, so that the name may hold any byte. */
#include "md/record.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "output.h"

int record_write(const struct disk_home *home, const struct record *record)
{
    struct path draft = home_file(home, HOME_RECORD ".new");
    FILE *file = fopen(draft.text, "we");
    if (file) {
        (void)fprintf(file, "%s %s %" PRIu64 " %" PRIu64 " %s\n%s", record->type, record->token, record->size,
                      record->memory, record->read_only ? "ro" : "rw", record->file);
        bool whole = !ferror(file);
        if (fclose(file) == 0 && whole && rename(draft.text, home_file(home, HOME_RECORD).text) == 0)
            return 0;
    }
    return command_error(MD_COMMAND, "cannot write %s: %s", draft.text, strerror(errno));
}

bool record_read(const struct disk_home *home, struct record *record)
{
    *record = (struct record){0};
    FILE *file = fopen(home_file(home, HOME_RECORD).text, "re");
    if (!file)
        return false;
    char size[21];
    char memory[21];
    char mode[3];
    bool whole =
        fscanf(file, "%7s %63s %20s %20s %2s", record->type, record->token, size, memory, mode) == 5 &&
        fgetc(file) == '\n';
    if (whole) {
        record->size = strtoull(size, NULL, 10);
        record->memory = strtoull(memory, NULL, 10);
        record->read_only = strcmp(mode, "ro") == 0;
        record->file[fread(record->file, 1, RECORD_MAX_FILE, file)] = '\0';
    } else {
        *record = (struct record){0};
    }
    (void)fclose(file);
    return whole;
}
