/*
 * Sparse files behind a volatile cache. Until a flush has covered a sector, a power cut may leave it with any
 * content that it has had since the last one. Nothing here takes time, fails or is a point.
 */
#ifndef QUIRE_SIMULATOR_DISK_H
#define QUIRE_SIMULATOR_DISK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DISK_SECTOR = 512, DISK_BLOCK = 4096 };

struct disk_file;

/* With no name, nothing of it survives a cut. It lasts until disk_erase(). */
struct disk_file *disk_create(const char *name);
struct disk_file *disk_find(const char *name);
void disk_erase(void);

const char *disk_name(const struct disk_file *file);
uint64_t disk_inode(const struct disk_file *file);
uint64_t disk_size(const struct disk_file *file);

/* Reads zeros past the end. */
void disk_read(const struct disk_file *file, void *buffer, size_t length, uint64_t offset);
void disk_write(struct disk_file *file, const void *buffer, size_t length, uint64_t offset);
void disk_punch(struct disk_file *file, uint64_t offset, uint64_t length);
void disk_resize(struct disk_file *file, uint64_t size);

/* As lseek() with SEEK_HOLE or SEEK_DATA. */
int64_t disk_seek(const struct disk_file *file, uint64_t offset, bool hole);

/* A flush covers what was written before it began, and only once it has ended. */
uint64_t disk_flush_begin(struct disk_file *file);

/* After a failure, as on Linux, later flushes pass over the blocks that this one was to write. */
void disk_flush_end(struct disk_file *file, uint64_t ticket, bool succeeded);

/* Lets the next flush cover those blocks after all. */
void disk_forgive(struct disk_file *file);

/* Reads what a power cut at this moment might leave. Gives false if the file might end before the range does.
 */
bool disk_read_after_cut(const struct disk_file *file, void *buffer, size_t length, uint64_t offset);

#endif
