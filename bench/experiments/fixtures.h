/* What the experiments set up alike: an object in its own cache, a file in the kernel's, an order of pages.
 */
#ifndef QUIRE_BENCH_FIXTURES_H
#define QUIRE_BENCH_FIXTURES_H

#include <quire.h>

#include "bench/harness.h"

/* The unit of the experiments' accesses, whatever the system's page size. */
#define BLOCK (4 * KIB)

/* Quire's least budget at every usual page size. */
#define LEAST_BUDGET (4 * MIB)

/* ---- An object in a cache of its own, which swaps into the scratch directory ---- */

struct subject {
    quire_cache *cache;
    quire_object *object;
    char *map;             /* after subject_map() */
    char map_refusal[512]; /* why that failed */
};

/* `settings` may be NULL. With `windowed`, the object can be mapped and pinned at any length. */
void subject_open_file(struct subject *subject, uint64_t budget, const char *settings, int fd, bool windowed);
void subject_open_anonymous(struct subject *subject, uint64_t budget, const char *settings, uint64_t size,
                            bool windowed);

/* Returns NULL, or the reason why this machine allows no mapping. */
const char *subject_map(struct subject *subject, unsigned flags);

/* A store whose reads and writes do nothing, so that only Quire's own work is timed. */
extern const struct quire_pager idle_pager;

/* Brings the first `size` bytes into the cache. */
void subject_load(const struct subject *subject, uint64_t size);

/* Drops every clean page, so that the next access is cold. */
void subject_drop(const struct subject *subject);

/* Pins each page of a range in turn, and hands it to `visit`. */
void subject_visit(const struct subject *subject, uint64_t offset, uint64_t length, unsigned flags,
                   void (*visit)(char *bytes, size_t length, uint64_t offset));

uint64_t subject_counter(const struct subject *subject, const char *name);

/* Writes nothing out. A zeroed subject is left alone. */
void subject_close(struct subject *subject);

/* A budget that holds `size` bytes with room to spare. */
uint64_t budget_to_hold(uint64_t size);

/* ---- A file that is resident in the kernel's cache, and mapped ---- */

struct resident_file {
    int fd;
    char *map;
    uint64_t size;
};

/*
 * Large writes leave a file in large folios where the file system has them, and small random reads leave it
 * in single pages. The first are faster to read and to map, the second to dirty and to sync.
 */
enum folios { FOLIOS_LARGE, FOLIOS_SMALL };

/* A scratch file of bench_pattern(), clean and mapped for writing. `size` is a multiple of BLOCK. */
void resident_file_create(struct resident_file *file, uint64_t size, enum folios folios);
void resident_file_close(struct resident_file *file);

/* Maps a file's first `size` bytes, shared. */
char *map_file(int fd, uint64_t size, int protection);

/* Faults a mapping in, and locks it where that is allowed: some systems drop an idle cache within seconds. */
void keep_resident(const char *map, uint64_t size);

/* Drops a mapped file from the kernel's cache. It writes nothing. */
void drop_mapped_file(int fd, char *map, uint64_t size);

/* Another descriptor on the file, with O_DIRECT, or -1. */
int reopen_direct(int fd, int access_mode);
#define NO_DIRECT "the file cannot be opened with O_DIRECT"

/* Whether the file lives in memory, so that no read of it is cold. */
bool file_is_in_memory(int fd);

/* ---- The blocks of a range in random order, each once ---- */

struct shuffle {
    uint32_t *blocks;
    uint64_t count;
    uint64_t taken;
    uint64_t seed;
};

void shuffle_init(struct shuffle *shuffle, uint64_t size);

/* Makes sure that `count` more blocks can be taken with no repeat. True if it had to start over for that. */
bool shuffle_reserve(struct shuffle *shuffle, uint64_t count);

/* The offset of the next block. */
uint64_t shuffle_next(struct shuffle *shuffle);

void shuffle_free(struct shuffle *shuffle);

/* ---- Odds and ends ---- */

/* The memory that an experiment may fill: half of the machine's, or of the cgroup's limit. */
uint64_t usable_memory(void);

/* Runs `body` on `count` threads that start together on separate cores, each with its element of `items`. */
void run_on_threads(unsigned count, void (*body)(void *item), void *items, size_t item_size);

/* Runs two functions in that way, both on `context`. */
void run_side_by_side(void (*first)(void *context), void (*second)(void *context), void *context);

/* Starts each block of `bytes` with its own offset. */
void stamp_blocks(char *bytes, size_t length, uint64_t offset);

/* The rate of `bytes` since `start`, a bench_now(), in MiB/s. */
double mib_per_second(uint64_t bytes, double start);

/* Reports how much the process grew, beside what a cache of `budget` bytes allows. */
void report_memory(struct bench *bench, const char *work, uint64_t growth, uint64_t budget);

/* Reports `value` as the figure "WORK: WHAT", beside the most that it should be. */
void report_at_most(struct bench *bench, const char *work, const char *what, double value, const char *unit,
                    double most);

/* Formats a row's name into `work`, and says whether that row is wanted. */
PRINTF_LIKE(3, 4)
bool name_row(const struct bench *bench, char work[BENCH_MAX_WORK], const char *format, ...);

static inline uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t most_of(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

#endif
