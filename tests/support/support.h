/*
 * What the test programs share. A program is a set of TEST(name) { ... } blocks; main() comes from here.
 *
 *   test_x              runs every test
 *   test_x 'pin_*'      runs those whose names match
 *   test_x --list       names them
 *   test_x --cuts=5000  sets a number that a test reads with test_option()
 *
 * --signal=1 gives every cache faults=signal, and --contained=1 denies userfaultfd, io_uring and privilege.
 * QUIRE_TEST_SEED replays a run, QUIRE_TEST_DIR chooses the file system, and QUIRE_TEST_TIMEOUT is the
 * seconds that one test may take.
 */
#ifndef QUIRE_TEST_SUPPORT_H
#define QUIRE_TEST_SUPPORT_H

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#include <quire.h>

#define KIB UINT64_C(1024)
#define MIB (KIB * KIB)
#define GIB (KIB * MIB)
#define TIB (KIB * GIB)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* The system's page size, which is a cache's by default. */
#define PAGE ((uint64_t)sysconf(_SC_PAGESIZE))

/* ---- Tests (main.c) ---- */

/* Defines a test. After it the fault hook is removed, and so is the scratch directory. */
#define TEST(name)                                                 \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        test_register(#name, name);                                \
    }                                                              \
    static void name(void)

void test_register(const char *name, void (*body)(void));

/* The value of --NAME=N on the command line, or `fallback`. */
uint64_t test_option(const char *name, uint64_t fallback);

/* ---- Assertions (expect.c). Off the main thread, or in a child, a failure ends the process. ---- */

#define fail_because(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define expect(condition) ((condition) ? (void)0 : fail_because("not true: %s", #condition))
#define expect_equal(got, wanted) \
    test_compare(__FILE__, __LINE__, #got, (int64_t)(got), '=', (int64_t)(wanted))
#define expect_at_most(got, most) test_compare(__FILE__, __LINE__, #got, (int64_t)(got), '<', (int64_t)(most))
#define expect_at_least(got, least) \
    test_compare(__FILE__, __LINE__, #got, (int64_t)(got), '>', (int64_t)(least))
#define expect_ok(call) expect_equal(call, 0)
#define expect_text(text, part) test_contains(__FILE__, __LINE__, text, part)

/* The call gives -`error`, and quire_last_error() contains `part`. */
#define expect_error(call, error, part) (expect_equal(call, -(error)), expect_text(quire_last_error(), part))

/* The exit status of a process that skipped. */
#define SKIP_STATUS 77

/* Ends the test as skipped, saying why. It works on the main thread, in a child too. */
_Noreturn void skip_because(const char *format, ...) __attribute__((format(printf, 1, 2)));

_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_compare(const char *file, int line, const char *text, int64_t got, char relation, int64_t wanted);
void test_contains(const char *file, int line, const char *text, const char *part);

/* Zeroed memory aligned to a page, for free(). */
void *test_alloc(size_t size);

/* ---- Random numbers (random.c) ---- */

struct rng {
    uint64_t state;
};

/* QUIRE_TEST_SEED, or a fixed number. The first call prints it. */
uint64_t test_seed(void);

/* A generator that depends on the seed and on `stream`, such as a thread's number. */
struct rng rng_start(uint64_t stream);
uint64_t rng_next(struct rng *rng);
uint64_t rng_below(struct rng *rng, uint64_t bound);

/* ---- Patterns (pattern.c): bytes that depend on their offset and a tag. Tag 0 is zeros. ---- */

void pattern_fill(void *buf, size_t length, uint64_t offset, uint64_t tag);

/* How many bytes at the start of `buf` follow the pattern. */
size_t pattern_match(const void *buf, size_t length, uint64_t offset, uint64_t tag);

#define expect_pattern(buf, length, offset, tag) expect_equal(pattern_match(buf, length, offset, tag), length)

/* ---- Scratch files (scratch.c), under QUIRE_TEST_DIR, else TMPDIR, else /var/tmp ---- */

/* A directory of this test's own, made on first use. It and the paths below hold until scratch_remove(). */
const char *scratch_dir(void);
const char *scratch_path(const char *name);
void scratch_remove(void);

/* Makes a file of `size` bytes of a pattern, all a hole for tag 0, and gives its path. */
const char *scratch_file(const char *name, uint64_t size, uint64_t tag);

/* These go round Quire. */
uint64_t file_size(const char *path);
void file_write(const char *path, uint64_t offset, uint64_t length, uint64_t tag);
uint64_t file_match(const char *path, uint64_t offset, uint64_t length, uint64_t tag);

/* A whole file with a NUL after it, for free(), or NULL if it cannot be opened. */
char *file_text(const char *path);

#define expect_file(path, offset, length, tag) expect_equal(file_match(path, offset, length, tag), length)

/* ---- Caches and objects (caches.c). Each of these fails the test on an error. ---- */

/* The least budget at the system's page size. */
#define LEAST_BUDGET (64 * PAGE > 4 * MIB ? 64 * PAGE : 4 * MIB)

/* A cache that swaps into the scratch directory. `settings` may be NULL. */
quire_cache *make_cache(uint64_t budget, const char *settings);

/* Runs the invariant checker. */
void check_cache(quire_cache *cache);

/* Runs the checker, and destroys the cache. */
void end_cache(quire_cache *cache);

/* Closes a cache's last object, then ends the cache. */
void end_both(quire_cache *cache, quire_object *object);

uint64_t counter(quire_cache *cache, const char *name);

/* Waits until a counter lies within [least, most]. */
void await_counter(quire_cache *cache, const char *name, uint64_t least, uint64_t most);

/* A whole report, for free(). */
char *report_text(quire_cache *cache, enum quire_format format);

/* Options with only struct_size and map_size set. */
struct quire_object_options window_options(uint64_t map_size);

quire_object *open_file(quire_cache *cache, const char *path, int flags, uint64_t map_size);

/* Pins a range, which must come whole. */
struct quire_span pin_whole(quire_object *object, uint64_t offset, size_t length, unsigned flags);

/* Syncs a whole object, and gives the result. */
int sync_all(quire_object *object, enum quire_sync_level level);

/* Maps an object, or gives NULL where userfaultfd is denied. */
void *try_map(quire_object *object, unsigned flags);

void object_write(quire_object *object, uint64_t offset, uint64_t length, uint64_t tag);
uint64_t object_match(quire_object *object, uint64_t offset, uint64_t length, uint64_t tag);

#define expect_object(object, offset, length, tag) \
    expect_equal(object_match(object, offset, length, tag), length)

/* ---- Threads and waiting (wait.c) ---- */

void sleep_ms(uint64_t milliseconds);
uint64_t now_ms(void);

/* Polls until the condition holds. The limit is there to name a hang, and is no measure of speed. */
#define PATIENCE_MS 60000
#define await(condition)                                            \
    for (uint64_t await_start = now_ms(); !(condition);             \
         await_step(__FILE__, __LINE__, #condition, await_start)) { \
    }

void await_step(const char *file, int line, const char *text, uint64_t start);

/* Whether a thread is blocked in a system call, such as SYS_futex. True if /proc cannot tell. Uses no heap.
 */
bool is_in_system_call(pid_t thread, long number);

/* A function running on a thread of its own. */
struct task {
    pthread_t thread;
    int64_t (*body)(void *argument);
    void *argument;
    int64_t result;
    atomic_bool done;
};

void task_start(struct task *task, int64_t (*body)(void *argument), void *argument);

/* Waits for the task, and gives its result. */
int64_t task_finish(struct task *task);

/* One call for a task to make: task_start(&call.task, call_read, &call). */
struct call {
    struct task task;
    quire_object *object;
    uint64_t offset, length;
    uint64_t tag; /* the pattern to write, or to expect of a read that succeeds */
    enum quire_sync_level level;
};

/* Each gives what the call gave. */
int64_t call_read(void *call);
int64_t call_write(void *call);
int64_t call_overwrite(void *call); /* pins to overwrite, and unpins */
int64_t call_sync(void *call);

/* ---- Child processes (child.c) ---- */

/* Forks. The child runs `body` with default signal handlers, then exits with 0. */
pid_t child_start(void (*body)(void *argument), void *argument);

/* Waits for a child, and gives its status as waitpid() does. */
int child_wait(pid_t child);

/* Runs `body` in a child. The test fails or skips if the child does. */
void run_in_child(void (*body)(void *argument), void *argument);

/* Calls `touch` with a stream locked, while one thread waits for it in fflush(NULL) and another forks. */
void touch_beside_flush_and_fork(void (*touch)(void *argument), void *argument);

/* For a child: makes a system call, such as SYS_io_uring_setup, fail with `error`. Skips without seccomp. */
void deny_system_call(long number, int error);

/* For a child: becomes the user nobody if it is root, keeping the scratch directory writable. */
void drop_privileges(void);

/* The last two, for outside a test. */
bool try_deny_system_call(long number, int error);
bool try_drop_privileges(void);

/* For a child: mounts a tmpfs of `size` bytes that only it sees, and gives the path. Skips if it may not. */
const char *mount_small_file_system(uint64_t size);

/* The same for a new file system on a loop device. `options` are for mount(8). */
const char *mount_new_file_system(const char *mkfs, const char *mkfs_option, const char *options);

/* The same for an ext4 that takes O_DIRECT and buffers anyway. Skips where statx() cannot tell. */
const char *mount_journalled_ext4(void);

/* ---- This process (process.c) ---- */

/* "ASan", "TSan" or "emulation" where the process's memory and threads are not only its own, else NULL. */
const char *instrumentation(void);
bool is_emulated(void);

/* Skips the test under instrumentation. */
void require_plain_process(void);

/* Skips the test under emulation, whose signals for faults are not the kernel's. */
void require_true_faults(void);

/* Resident memory plus page tables, in bytes. It also starts a new peak. */
uint64_t footprint_start(void);

/* The peak of resident memory since footprint_start(), plus page tables now. */
uint64_t footprint_peak(void);

/* Gives the peak and starts a new one. Page tables displace pages while their sweep is slow, so a loop that
 * makes many must add them only to a recent peak. */
uint64_t footprint_lap(void);

/* The number after "`name`:" in a file like /proc/self/status. */
uint64_t proc_number(const char *path, const char *name, int base);

/* Closes every descriptor from `first` on, as closefrom() does where the C library has it. */
void close_all_from(int first);

/* The process's threads, without the workers that the kernel adds for io_uring and ends when it likes. */
size_t count_own_threads(void);

/* Calls `visit`, unless it is NULL, with each name in a directory, and counts them. */
size_t each_entry(const char *directory, void (*visit)(const char *name, void *context), void *context);

#endif
