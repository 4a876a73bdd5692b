/*
 * What a process tree shares: its settings, each process's part of the budget, and totals. It is a memfd that
 * every process inherits, so it goes with the last of them, however they end.
 */
#ifndef QUIRE_RUN_LEDGER_H
#define QUIRE_RUN_LEDGER_H

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define LEDGER_VARIABLE "QUIRE_RUN"    /* the descriptor's number */
#define GLOBS_VARIABLE "QUIRE_RUN_MAP" /* the patterns of --map, one a line */
#define LEDGER_NAME "quire-run"
#define LEDGER_LINK "/memfd:" LEDGER_NAME /* as /proc shows it */
#define LEDGER_MAGIC UINT64_C(0x316e757265726971)
#define NO_SWAP_LIMIT UINT64_MAX
#define LEDGER_SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW)

enum { LEDGER_SEATS = 512 };

/* Why some memory is not paged. */
enum unpaged {
    UNPAGED_STATIC,
    UNPAGED_ENVIRONMENT,
    UNPAGED_GO,
    UNPAGED_ALLOCATOR,
    UNPAGED_DEVICE,
    UNPAGED_STACKS,
    UNPAGED_RESERVATION,
    UNPAGED_HELD,
    UNPAGED_FILE,
    UNPAGED_FAILURE,
    UNPAGED_REASONS
};

static inline const char *unpaged_text(enum unpaged reason)
{
    static const char *const texts[UNPAGED_REASONS] = {
        [UNPAGED_STATIC] = "a statically linked program",
        [UNPAGED_ENVIRONMENT] = "a program that is started without LD_PRELOAD or QUIRE_RUN",
        [UNPAGED_GO] = "a Go program",
        [UNPAGED_ALLOCATOR] = "a program with a sanitizer or a malloc of its own",
        [UNPAGED_DEVICE] = "a program that lends memory to io_uring or a device",
        [UNPAGED_STACKS] = "a program that runs coroutines on stacks from malloc",
        [UNPAGED_RESERVATION] = "address space that a runtime reserves and protects for itself",
        [UNPAGED_HELD] =
            "memory that is protected, locked, mapped over, lent to the kernel or used as a stack",
        [UNPAGED_FILE] = "a file that matches --map and cannot be served",
        [UNPAGED_FAILURE] = "a process that cannot make its cache",
    };
    return texts[reason];
}

/* Levels are in bytes, and leave the sum with their process. */
enum level {
    LEVEL_USED,
    LEVEL_COMPRESSED,
    LEVEL_PACKED,
    LEVEL_SWAPPED,
    LEVEL_DISK,
    LEVEL_PINNED,
    LEVEL_HEAP,
    LEVELS
};

/* Totals outlive the processes that added to them. */
enum total {
    TOTAL_HITS,
    TOTAL_MISSES,
    TOTAL_EVICTIONS,
    TOTAL_READ,
    TOTAL_WRITTEN,
    TOTAL_FAULTS,
    TOTAL_ERRORS,
    TOTALS
};

/* One process that pages. */
struct seat {
    pthread_mutex_t alive; /* robust, and held by a thread of the process: death and exec both release it */
    bool is_taken;
    bool is_hungry; /* it evicted pages of late */
    uint64_t granted;
    uint64_t wanted;
    uint64_t levels[LEVELS];
};

struct ledger {
    /* The command writes these once. */
    uint64_t magic;
    uint64_t memory;
    uint64_t page_size;
    uint64_t swap_limit;
    bool follows_limit;
    bool is_watched;
    char compress[8];
    char swap_dir[PATH_MAX];
    uint64_t error_device, error_inode; /* of its standard error */

    _Atomic uint32_t changes; /* a futex, raised when a share may have to move */
    _Atomic uint32_t unpaged; /* a bit for each reason that has come up */
    _Atomic uint32_t told;    /* and for each that has had its line */
    _Atomic uint32_t processes;
    atomic_bool ran_short; /* of memory and swap together */
    _Atomic uint64_t fault_nanoseconds;
    _Atomic uint64_t totals[TOTALS];

    pthread_mutex_t lock; /* robust; guards the rest */
    uint64_t peaks[LEVELS];
    uint32_t seats_used;
    struct seat seats[LEDGER_SEATS];
};

void ledger_init_mutex(pthread_mutex_t *mutex);

/* Also empties the seats of processes that have ended. */
void ledger_lock(struct ledger *ledger);
void ledger_unlock(struct ledger *ledger);

/*
 * Records a reason, and gives whether to print its line: once in the tree, and only on the command's own
 * standard error. Wherever else the program has pointed it, the line could be taken for data.
 */
bool ledger_note_unpaged(struct ledger *ledger, enum unpaged reason);

/* The ledger is locked. */
uint64_t ledger_sum(const struct ledger *ledger, enum level level);

#endif
