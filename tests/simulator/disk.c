#include "simulator/disk.h"

#include "simulator/failure.h"
#include "simulator/scheduler.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* One content of a block, or one size of a file. The oldest in a list is durable. */
struct version {
    struct version *older;
    uint64_t ticket;
    uint64_t size; /* of a block, 0 if it is a hole */
    bool is_lost;
    uint8_t bytes[];
};

struct block {
    uint64_t number;
    struct version *newest;
};

struct disk_file {
    struct disk_file *next;
    char *name;
    uint64_t inode;
    uint64_t ticket; /* counts the flushes begun */
    struct version *size;
    struct block *blocks; /* in order */
    size_t count;
};

static struct disk_file *files;

static void *require(void *memory)
{
    if (!memory)
        sim_fail("there is no memory for the disk");
    return memory;
}

static void free_versions(struct version *version)
{
    for (struct version *older = NULL; version; version = older) {
        older = version->older;
        free(version);
    }
}

static struct version *add_version(struct version **list, uint64_t ticket, uint64_t size, size_t room)
{
    struct version *version = require(malloc(sizeof *version + room));

    *version = (struct version){.older = *list, .ticket = ticket, .size = size};
    *list = version;
    return version;
}

/* Keeps the newest content, the durable one, and one other for each flush. */
static void thin_out(const struct disk_file *file, struct version *newest)
{
    struct version *second = newest->older;
    struct version *third = second ? second->older : NULL;

    if (!file->name) {
        free_versions(second);
        newest->older = NULL;
    } else if (third && third->older && third->ticket == second->ticket) {
        second->older = third->older;
        free(third);
    }
}

struct disk_file *disk_create(const char *name)
{
    struct disk_file *file = require(malloc(sizeof *file));

    *file = (struct disk_file){.next = files, .inode = files ? files->inode + 1 : 1};
    file->name = name ? require(strdup(name)) : NULL;
    add_version(&file->size, 0, 0, 0);
    files = file;
    return file;
}

struct disk_file *disk_find(const char *name)
{
    struct disk_file *file = files;

    while (file && (!file->name || strcmp(file->name, name) != 0))
        file = file->next;
    return file;
}

void disk_erase(void)
{
    for (struct disk_file *next = NULL; files; files = next) {
        next = files->next;
        for (size_t i = 0; i < files->count; i++)
            free_versions(files->blocks[i].newest);
        free_versions(files->size);
        free(files->blocks);
        free(files->name);
        free(files);
    }
}

const char *disk_name(const struct disk_file *file)
{
    return file->name;
}

uint64_t disk_inode(const struct disk_file *file)
{
    return file->inode;
}

uint64_t disk_size(const struct disk_file *file)
{
    return file->size->size;
}

/* The index of the first block from `number` on. */
static size_t search(const struct disk_file *file, uint64_t number)
{
    size_t low = 0;

    for (size_t high = file->count; low < high;) {
        size_t middle = (low + high) / 2;

        if (file->blocks[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const struct version *find(const struct disk_file *file, uint64_t number)
{
    size_t at = search(file, number);

    return at < file->count && file->blocks[at].number == number ? file->blocks[at].newest : NULL;
}

static struct block *find_or_add(struct disk_file *file, uint64_t number)
{
    size_t at = search(file, number);

    if (at == file->count || file->blocks[at].number != number) {
        file->blocks = require(realloc(file->blocks, (file->count + 1) * sizeof *file->blocks));
        memmove(file->blocks + at + 1, file->blocks + at, (file->count++ - at) * sizeof *file->blocks);
        file->blocks[at] = (struct block){.number = number};
        add_version(&file->blocks[at].newest, 0, 0, 0);
    }
    return &file->blocks[at];
}

static void copy_out(const struct version *version, uint8_t *buffer, size_t length, size_t skip)
{
    length = opaque_length(length);
    if (version && version->size)
        memcpy(buffer, version->bytes + skip, length);
    else
        memset(buffer, 0, length);
}

/* Stores zeros if `bytes` is NULL. */
static void change(struct disk_file *file, struct block *block, const uint8_t *bytes, size_t length,
                   size_t skip)
{
    size_t size = bytes || length < DISK_BLOCK ? DISK_BLOCK : 0;
    struct version *version = add_version(&block->newest, file->ticket, size, size);

    if (length < DISK_BLOCK)
        copy_out(version->older, version->bytes, DISK_BLOCK, 0);
    if (bytes)
        memcpy(version->bytes + skip, bytes, length);
    else if (size)
        memset(version->bytes + skip, 0, length);
    thin_out(file, version);
}

void disk_read(const struct disk_file *file, void *buffer, size_t length, uint64_t offset)
{
    for (size_t done = 0, part = 0; done < length; done += part) {
        size_t skip = (offset + done) % DISK_BLOCK;

        part = min_u64(length - done, DISK_BLOCK - skip);
        copy_out(find(file, (offset + done) / DISK_BLOCK), (uint8_t *)buffer + done, part, skip);
    }
}

void disk_write(struct disk_file *file, const void *buffer, size_t length, uint64_t offset)
{
    for (size_t done = 0, part = 0; done < length; done += part) {
        size_t skip = (offset + done) % DISK_BLOCK;

        part = min_u64(length - done, DISK_BLOCK - skip);
        change(file, find_or_add(file, (offset + done) / DISK_BLOCK), (const uint8_t *)buffer + done, part,
               skip);
    }
    if (length && offset + length > disk_size(file))
        disk_resize(file, offset + length);
}

void disk_punch(struct disk_file *file, uint64_t offset, uint64_t length)
{
    for (size_t at = search(file, offset / DISK_BLOCK); at < file->count; at++) {
        uint64_t first = file->blocks[at].number * DISK_BLOCK;
        uint64_t start = max_u64(first, offset);
        uint64_t end = min_u64(first + DISK_BLOCK, offset + length);

        if (start >= end)
            break;
        if (file->blocks[at].newest->size)
            change(file, &file->blocks[at], NULL, end - start, start - first);
    }
}

void disk_resize(struct disk_file *file, uint64_t size)
{
    if (size < disk_size(file))
        disk_punch(file, size, round_up(disk_size(file), DISK_BLOCK) - size);
    add_version(&file->size, file->ticket, size, 0);
}

int64_t disk_seek(const struct disk_file *file, uint64_t offset, bool hole)
{
    if (offset >= disk_size(file))
        return -ENXIO;
    for (size_t at = search(file, offset / DISK_BLOCK); at < file->count; at++) {
        uint64_t first = file->blocks[at].number * DISK_BLOCK;

        if (!file->blocks[at].newest->size)
            continue;
        if (!hole)
            return (int64_t)max_u64(offset, first);
        if (first > offset)
            break;
        offset = first + DISK_BLOCK;
    }
    return hole ? (int64_t)min_u64(offset, disk_size(file)) : -ENXIO;
}

uint64_t disk_flush_begin(struct disk_file *file)
{
    return file->ticket++;
}

static void settle(struct version *version, uint64_t ticket, bool succeeded)
{
    while (version && version->ticket > ticket)
        version = version->older;
    if (!version)
        return;
    version->is_lost |= !succeeded;
    if (!version->is_lost) {
        free_versions(version->older);
        version->older = NULL;
    }
}

void disk_flush_end(struct disk_file *file, uint64_t ticket, bool succeeded)
{
    for (size_t i = 0; i < file->count; i++)
        settle(file->blocks[i].newest, ticket, succeeded);
    if (succeeded)
        settle(file->size, ticket, true);
}

void disk_forgive(struct disk_file *file)
{
    for (size_t i = 0; i < file->count; i++)
        for (struct version *version = file->blocks[i].newest; version; version = version->older)
            version->is_lost = false;
}

static const struct version *choose_version(const struct version *newest)
{
    while (newest && newest->older && !sim_one_in(3))
        newest = newest->older;
    return newest;
}

bool disk_read_after_cut(const struct disk_file *file, void *buffer, size_t length, uint64_t offset)
{
    for (size_t done = 0, part = 0; done < length; done += part) {
        const struct version *newest = find(file, (offset + done) / DISK_BLOCK);
        size_t unit = newest && newest->older ? DISK_SECTOR : DISK_BLOCK;

        part = min_u64(length - done, unit - (offset + done) % unit);
        copy_out(choose_version(newest), (uint8_t *)buffer + done, part, (offset + done) % DISK_BLOCK);
    }
    for (const struct version *size = file->size; size; size = size->older)
        if (size->size < offset + length)
            return false;
    return true;
}
