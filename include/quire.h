/*
 * Quire: the page cache, pager and swap that a program runs for itself, inside a fixed memory budget.
 *
 * Read this first:
 * - Dirty pages live in this process. Until a sync or a close, they die with it, at a normal exit too.
 * - A cache takes itself for a file's only writer. Others see its changes after QUIRE_SYNC_WRITTEN, and it
 *   sees theirs after quire_refresh().
 * - After fork() the parent is unaffected. The child gets -ECHILD from inherited caches, and may create
 *   its own. Inherited pointers into pins and mappings raise SIGSEGV there. With fork=copy the child has a
 *   cache of its own instead: a snapshot of anonymous objects and read-only handles on files, at the same
 *   addresses. Only pagers and queues then give -ECHILD.
 *
 * Everywhere:
 * - A call returns 0 (or a count) or a negative errno, and quire_last_error() explains a failure. A NULL
 *   argument, an unknown flag or a range that overflows is -EINVAL.
 * - Every call is thread-safe, except that a handle may not be used during or after its close.
 * - Any argument may lie in a pin or a mapping, even of the same cache.
 * - Ranges are bytes, with any alignment. A length of 0 is an empty range.
 * - The library never prints or exits, and installs no signal handler unless faults=signal. Its threads block
 * all signals, and its descriptors are close-on-exec and above 2. If the program closes them, calls give
 * -EBADF.
 * - A write past RLIMIT_FSIZE can raise SIGXFSZ in the caller, as write() does. Ignore it to get -EFBIG.
 */
#ifndef QUIRE_H
#define QUIRE_H

#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define QUIRE_API __attribute__((visibility("default")))

/* One memory budget. */
typedef struct quire_cache quire_cache;

/* A handle on a file, on anonymous memory or on a pager. */
typedef struct quire_object quire_object;

/* Objects that share a floor, a ceiling and counters. */
typedef struct quire_group quire_group;

/* As a length: up to the object's end. */
#define QUIRE_TO_END UINT64_MAX

/* The largest budget. More is -EINVAL. */
#define QUIRE_MAX_BUDGET (UINT64_C(1) << 40)

/* The largest object. Growth past it is -EFBIG. */
#define QUIRE_MAX_SIZE (UINT64_C(1) << 62)

/* The most bytes in a string of settings, or in one name or value. More is -EINVAL. */
#define QUIRE_MAX_SETTINGS 8192

/* The most requests in one batch. More is -EINVAL. */
#define QUIRE_MAX_BATCH 1048576

/* The most operations that one queue has pending. More is -EINVAL. */
#define QUIRE_MAX_DEPTH 4096

/* The most groups in one cache. More is -ENOSPC. */
#define QUIRE_MAX_GROUPS 64

/* The library's version, as "major.minor.patch". */
QUIRE_API const char *quire_version(void);

/*
 * This thread's last failure: what failed, on which object, and the fix where there is one. The text is
 * empty before the first failure, and holds until this thread's next one.
 */
QUIRE_API const char *quire_last_error(void);

/*
 * Reads a size as people type it: "4096", "64k", "1.5G", "256 MiB", "256mb". All units are binary. Gives
 * -EINVAL for anything else, or for a size that does not fit in 63 bits.
 */
QUIRE_API int quire_parse_size(const char *text, uint64_t *out);

/* ---- Caches ---- */

/*
 * Makes a cache. `budget` covers its pages and its bookkeeping; threads' stacks and the like may add up to
 * 4 MiB. The least is 4 MiB or 64
 * pages, whichever is more; 0 means a quarter of the machine's memory, of the cgroup's memory.max or
 * memory.high, or of the address space that resource limits leave, whichever is least. mlockall() does not
 * cover this memory.
 *
 * `settings` is NULL or "name=value,name=value", in any case and with any spaces. QUIRE_SETTINGS in the
 * environment overrides it, page_size excepted. An unknown name or a bad value is -EINVAL, and the message
 * lists the valid ones. The names are page_size, io, direct, read_ahead, write_cluster, dirty_limit,
 * dirty_age, free_target, idle_zero, idle_zero_nocache, idle_zero_rate, swap_dir, swap_limit, stats_file,
 * faults, fork, budget, max_budget, follow_limit, release_after, compress, forecast, trace_file and name.
 */
QUIRE_API int quire_create(uint64_t budget, const char *settings, quire_cache **out);

/*
 * Ends a cache, with its groups, and frees its memory. Gives -EBUSY while it has an object or a queue. Soon
 * after, the kernel's release of its io_urings can give EINTR to a call such as epoll_wait() in a thread that
 * made or used the cache.
 */
QUIRE_API int quire_destroy(quire_cache *cache);

/*
 * Changes one setting. page_size, io, faults, fork, max_budget and compress are fixed at creation; direct
 * applies to files opened later.
 *
 * `budget` may be anything up to max_budget. A smaller one evicts the coldest pages, and the call returns
 * once their memory is back with the kernel. If pins or pages that cannot be written prevent that, it gives
 * -EBUSY, and the budget is as it was.
 */
QUIRE_API int quire_set(quire_cache *cache, const char *name, const char *value);

/* Reads one counter. An unknown name is -EINVAL, and the message lists the valid ones. */
QUIRE_API int quire_counter(quire_cache *cache, const char *name, uint64_t *out);

/*
 * Stores the miss ratio, 0 to 1, that recent traffic would have had with another budget, from 1/8 to 4 times
 * today's (else -ERANGE). A page that would be read ahead counts as a miss, and hits in mappings are not
 * seen. Gives -ENOTSUP unless forecast=on, and -EAGAIN until there is enough traffic to say.
 */
QUIRE_API int quire_forecast(quire_cache *cache, uint64_t budget, double *miss_ratio);

/* The forms of a report. */
enum quire_format { QUIRE_FORMAT_TEXT, QUIRE_FORMAT_JSON, QUIRE_FORMAT_PROMETHEUS };

/*
 * Describes a cache: its counters, its settings, and which fallbacks are in use and why. Like snprintf(), it
 * returns the length of the whole report and stores what fits; `buf` may be NULL when `size` is 0.
 */
QUIRE_API ssize_t quire_report(quire_cache *cache, enum quire_format format, char *buf, size_t size);

/* ---- Groups ---- */

/*
 * Makes a group, which objects join through their options. `name` is up to 63 bytes of UTF-8 with no control
 * characters; "default" and a name in use are -EEXIST. `settings` is NULL, or sets these as for a cache:
 *
 * floor    A size or a share; 0 at first. While the group holds no more, others' misses take none of its
 * pages, unless they would otherwise fail. What it does not use is free to all. Floors that add up to more
 * than 7/8 of the budget are -EINVAL; if the budget shrinks under them, they shrink in proportion. ceiling  A
 * size or a share; 100% at first. There the group evicts its own pages, and only those that are pinned or
 * cannot be written take it further. One of under 16 pages counts as 16.
 */
QUIRE_API int quire_group_create(quire_cache *cache, const char *name, const char *settings,
                                 quire_group **out);

/* Changes one setting. A lower ceiling has been reached when it returns. */
QUIRE_API int quire_group_set(quire_group *group, const char *name, const char *value);

/* Reads resident_pages, dirty_pages, floor_pages, ceiling_pages, hits, misses or evictions. */
QUIRE_API int quire_group_counter(quire_group *group, const char *name, uint64_t *out);

/* Ends a group. Gives -EBUSY while it has an object. */
QUIRE_API int quire_group_destroy(quire_group *group);

/* ---- Objects ---- */

/*
 * How to open an object. Zero the struct, then set struct_size and the fields that you need.
 *
 * Callbacks may block, and run concurrently on any thread. They may not use this cache (-EDEADLK) or its
 * mappings, nor wait for something that is held across a Quire call: keep a log in a plain file or in
 * another cache. They return 0 or a negative errno. `length` is short for the object's last page.
 * A change of size does not pass that page through before_write, so with checksums keep the size a
 * whole number of pages. Anonymous memory has no backing store of its own, and never calls them.
 */
struct quire_object_options {
    size_t struct_size; /* sizeof this struct, so that it can grow */
    mode_t mode;        /* with O_CREAT; 0 means 0666 */
    uint64_t map_size;  /* address space to reserve, or QUIRE_TO_END; 0: no mapping, no pin across pages */
    void *context;
    /* For each page read from the backing store, before anyone sees it: verify a checksum here.
     * An error reaches the reader unchanged, and the page is not cached. */
    int (*after_read)(void *context, uint64_t offset, const void *page, size_t length);
    /* On a private copy of each page about to be written, on every path: flush the write-ahead log and
     * stamp a checksum here. An error leaves the page dirty, and reaches sync. */
    int (*before_write)(void *context, uint64_t offset, void *page, size_t length);
    quire_group *group; /* NULL: the cache's default group */
};

/*
 * A backing store of the caller's own, under the same rules as the callbacks above. It is never asked for
 * bytes past the object's end. Without `resize` the size is fixed: a write past the end is -ENOSPC, and a
 * truncation -ENOTSUP. A range given to `discard` must read as zeros afterwards; if `discard` is NULL or
 * returns -ENOTSUP, zeros are written instead.
 */
struct quire_pager {
    size_t struct_size;
    int (*read)(void *context, const struct iovec *iov, int count, uint64_t offset);  /* all of it, or fail */
    int (*write)(void *context, const struct iovec *iov, int count, uint64_t offset); /* NULL: read-only */
    int (*flush)(void *context); /* the rest may be NULL */
    int (*resize)(void *context, uint64_t size);
    int (*discard)(void *context, uint64_t offset, uint64_t length);
    void (*close)(void *context);
};

/*
 * Opens a regular file or a block device, with O_RDONLY, O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC,
 * O_NOFOLLOW and O_CLOEXEC. `options` may be NULL. The file must be readable even for O_WRONLY, since a
 * write to part of a page reads the rest.
 *
 * Handles on one file (device and inode; rename and unlink do not matter) in one cache share its pages,
 * descriptors, map_size, callbacks and group. A later open inherits them with NULL options, and gets -EINVAL
 * on a conflict. Access mode and advice belong to the handle; a call that the mode forbids is -EBADF.
 */
QUIRE_API int quire_open(quire_cache *cache, const char *path, int open_flags,
                         const struct quire_object_options *options, quire_object **out);

/* Opens the file behind `fd` anew, with the access mode of `fd`, which stays the caller's. Needs /proc. */
QUIRE_API int quire_open_fd(quire_cache *cache, int fd, const struct quire_object_options *options,
                            quire_object **out);

/*
 * Opens memory that reads as zeros until written, and swaps when the budget is short. Sync does nothing to
 * it. With no swap left, a write that needs a new page is -ENOMEM or -ENOSPC, and what was stored stays.
 */
QUIRE_API int quire_open_anonymous(quire_cache *cache, uint64_t size,
                                   const struct quire_object_options *options, quire_object **out);

/* Opens a store of the caller's own, of `size` bytes. The table is copied. A failed open calls nothing. */
QUIRE_API int quire_open_pager(quire_cache *cache, const struct quire_pager *pager, void *context,
                               uint64_t size, const struct quire_object_options *options, quire_object **out);

/*
 * Writes dirty pages out, as QUIRE_SYNC_WRITTEN does, and ends the handle. If that fails, or the handle has
 * pins, a mapping or a pending operation (-EBUSY), it stays open and nothing is lost. The last close drops
 * the file's pages; like any close, it ends the process's POSIX locks on that file. No earlier call does.
 */
QUIRE_API int quire_close(quire_object *object);

/* Closes without writing: the last handle drops unwritten changes. Pins or a mapping give -EBUSY. */
QUIRE_API int quire_abandon(quire_object *object);

/* ---- Reading and writing ---- */

/*
 * Reads as pread() does. A short read means the object's end, never an error. A read that races with a
 * quire_write() sees, within each page, all of that write or none of it. `buf` may lie in a pin or a
 * mapping, even of the same object.
 */
QUIRE_API ssize_t quire_read(quire_object *object, void *buf, size_t length, uint64_t offset);

/*
 * Writes as pwrite() does, and grows the object where needed. A short count means that the rest met an
 * error, which quire_last_error() explains. A write of whole pages reads nothing first.
 */
QUIRE_API ssize_t quire_write(quire_object *object, const void *buf, size_t length, uint64_t offset);

/* Flags for pins, batches and mappings. */
enum {
    QUIRE_WRITE = 1,     /* pin or map for writing */
    QUIRE_NOWAIT = 2,    /* pin or batch: on a miss, start the read and give -EAGAIN */
    QUIRE_HOLD = 4,      /* write pin: not written until unpinned; a sync waits a second, then gives -EBUSY */
    QUIRE_OVERWRITE = 8, /* write pin: a missing page that it wholly covers starts as zeros, unread */
};

/* One read of a batch. */
struct quire_request {
    quire_object *object;
    void *buf; /* NULL: only bring the range into the cache */
    size_t length;
    uint64_t offset;
    ssize_t result; /* as quire_read's */
};

/*
 * Serves many reads at once, overlapping their misses, and their memory latency on hits. Every request
 * gets its result. Returns 0, or the first error. `flags` is 0 or QUIRE_NOWAIT.
 */
QUIRE_API int quire_read_batch(struct quire_request *requests, size_t count, unsigned flags);

/* Pinned bytes. A span may be moved by copying, and any thread may unpin it. */
struct quire_span {
    void *data;
    size_t length;
    uint64_t reserved[4];
};

/*
 * Keeps bytes in memory at one address, congruent to `offset` modulo the system's page size, with no copy.
 * A pin is not a lock: like a mapping, it sees later writes. A range past the end is -ERANGE, and so is one
 * of several pages that goes past map_size. A failure zeroes the span.
 *
 * Without map_size, a span stops at its page's end, and span->length says so. With it, a pin is all or
 * nothing. Past pin_limit pages, a pin fails at once with -ENOBUFS; reads and writes go on.
 *
 * A write-pinned page stays dirty until a write begun after its last unpin succeeds. Without QUIRE_HOLD, a
 * sync writes a copy and does not wait. The zeros of QUIRE_OVERWRITE appear when the pin succeeds; one that
 * fails changes nothing.
 */
QUIRE_API int quire_pin(quire_object *object, uint64_t offset, size_t length, unsigned flags,
                        struct quire_span *span);

/* Ends a pin and zeroes the span. Unpinning a zeroed span does nothing. */
QUIRE_API void quire_unpin(struct quire_span *span);

/* ---- Size, durability and advice ---- */

/* The object's size, unwritten growth included. */
QUIRE_API int64_t quire_size(quire_object *object);

/* Sets the size. New bytes read as zeros. Cutting into a pinned page is -EBUSY. */
QUIRE_API int quire_truncate(quire_object *object, uint64_t size);

/*
 * Reserves room in the backing store, so that -ENOSPC comes now and not later. On anonymous memory it
 * reserves swap. It never changes the size. A file system that cannot reserve gives -ENOTSUP.
 */
QUIRE_API int quire_allocate(quire_object *object, uint64_t offset, uint64_t length);

/*
 * Frees the range's space; it then reads as zeros. It never changes the size. A pinned page is -EBUSY. Part
 * of a page is zeroed as by a write, which may wait for room or fail; the whole pages have gone by then.
 */
QUIRE_API int quire_discard(quire_object *object, uint64_t offset, uint64_t length);

/* Drops the range's clean pages and rereads the size, to see others' changes. A pinned page is -EBUSY. */
QUIRE_API int quire_refresh(quire_object *object, uint64_t offset, uint64_t length);

/*
 * Finds the next data, or with `hole` the next hole, as lseek() does with SEEK_DATA and SEEK_HOLE. Dirty
 * pages are data. Gives -ENXIO at or past the end, or when no data follows.
 */
QUIRE_API int64_t quire_seek(quire_object *object, uint64_t offset, int hole);

/* How far a sync goes. */
enum quire_sync_level {
    QUIRE_SYNC_START,   /* begin writing, and return */
    QUIRE_SYNC_WRITTEN, /* survives the death of this process */
    QUIRE_SYNC_DURABLE, /* survives a power cut */
};

/*
 * Writes every change to the range that was made before the call, through any handle, pin or mapping, and
 * the object's size. A page whose write failed stays dirty, and the next sync tries it again. After a failed
 * flush, which may have lost pages that are no longer held, no durable sync of that object succeeds again.
 * When no frame can be had because writes keep failing, the caller who needs one gets that error.
 */
QUIRE_API int quire_sync(quire_object *object, uint64_t offset, uint64_t length, enum quire_sync_level level);

/* What a caller knows about its coming accesses. */
enum quire_advice {
    QUIRE_NORMAL,     /* for this handle, from now on: clears the next three */
    QUIRE_RANDOM,     /* never read ahead */
    QUIRE_SEQUENTIAL, /* read ahead at once, and let what was read leave early */
    QUIRE_NOREUSE,    /* leave others' pages alone; independent of the access pattern */
    QUIRE_WILLNEED,   /* for the range, now: start reading it, and do not wait */
    QUIRE_DONTNEED,   /* let the range go, but for pinned and partly covered pages; no data is lost */
};

/* Gives advice. The first four kinds ignore the range. */
QUIRE_API int quire_advise(quire_object *object, uint64_t offset, uint64_t length, enum quire_advice advice);

/* A shared read-only region of zeros that costs no memory. Stores its size in `length`, unless that is NULL.
 */
QUIRE_API const void *quire_zeros(size_t *length);

/* ---- Queues ---- */

/*
 * Operations that go on while their thread does something else. One thread uses a queue at a time, and a
 * cache may have any number. A queue that nobody reaps holds up no other thread.
 */
typedef struct quire_queue quire_queue;

/* What an operation does: the same as the call of that name. */
enum quire_op { QUIRE_OP_READ, QUIRE_OP_WRITE, QUIRE_OP_PIN, QUIRE_OP_SYNC };

/* Zero it, then fill in the first part. It and its buffer are Quire's until it is done. */
struct quire_operation {
    uint32_t op;    /* enum quire_op */
    uint32_t flags; /* a pin's flags, or a sync's level */
    quire_object *object;
    void *buf; /* a read with NULL only brings the range in */
    size_t length;
    uint64_t offset;
    void *user_data;

    ssize_t result;         /* as the blocking call's */
    const char *error;      /* after a failure, as quire_last_error(); holds until the queue's next call */
    struct quire_span span; /* a pin's; end it with quire_unpin() */
    uint64_t reserved[4];
};

/* Makes a queue for up to `depth` pending operations. The budget pays for it: about a kilobyte for each. */
QUIRE_API int quire_queue_create(quire_cache *cache, unsigned depth, quire_queue **out);

/* Ends a queue. Gives -EBUSY while an operation is pending. */
QUIRE_API int quire_queue_destroy(quire_queue *queue);

/*
 * A descriptor for poll(), readable whenever quire_reap() has work to do. Do not read or close it. As with
 * any io_uring, the end of a read can give EINTR to the epoll_wait() of the thread that submitted it.
 */
QUIRE_API int quire_queue_fd(quire_queue *queue);

/*
 * Gives 1 if the operation is done at once, well or badly; it is then never reaped. A hit is, with no system
 * call. Gives 0 if it is pending, -EAGAIN if the queue is full, and -EINVAL if it is malformed. It never
 * waits for a device, a callback, a frame or dirty_limit, unless it faults on a buffer in a mapping: pin
 * those.
 *
 * Pending operations are not ordered among themselves. A sync covers the writes that were done before it was
 * submitted. Closing a handle that has an operation pending is -EBUSY.
 */
QUIRE_API int quire_submit(quire_queue *queue, struct quire_operation *operation);

/*
 * Starts what was submitted, stores up to `most` operations that are done, and returns how many. It waits for
 * the first as poll() would for `timeout_ms`: 0 never sleeps, and -1 has no limit unless nothing is pending.
 */
QUIRE_API int quire_reap(quire_queue *queue, struct quire_operation **done, unsigned most, int timeout_ms);

/*
 * Asks for an early end. The operation is still reaped: with -ECANCELED if it changed no object and took no
 * pin, and otherwise with its result, which for a write may be a short count. A cancelled read may have
 * filled part of its buffer, and a cancelled sync have written some pages. A transfer that the store has
 * begun ends first. Gives -ENOENT for an operation that is not pending in this queue.
 */
QUIRE_API int quire_cancel(quire_queue *queue, struct quire_operation *operation);

/* ---- Mappings ---- */

/*
 * Gives the address of the object's first map_size bytes. `flags` is 0 or QUIRE_WRITE. A handle has one
 * mapping at a time (-EBUSY), and all handles on an object get the same address.
 *
 * Ordinary loads and stores page the object in and out under the cache's budget, coherent with every other
 * call. The address holds while the object grows up to map_size. As with mmap(), a failed read or an access
 * past the end raises SIGBUS in the faulting thread; pin first to get an error code instead. An unprivileged
 * process gets user-mode faults only, so it must pin mapped memory that it passes to a system call.
 *
 * Where userfaultfd is denied, as under Docker's default profile, this is -ENOTSUP, unless the cache has
 * faults=signal. The faulting thread then serves its own fault, in a handler for SIGSEGV and SIGBUS that the
 * cache's first mapping installs; other faults go to the handler that was there before. Neither signal may be
 * blocked at an access, and a system call needs a pin in any process.
 */
QUIRE_API int quire_map(quire_object *object, unsigned flags, void **address);

/*
 * Ends the handle's mapping, or gives -EINVAL if it has none. Dirty pages stay dirty, and pins stay valid.
 * The addresses stay the object's until its last close: a stray access reaches its bytes or raises a signal.
 */
QUIRE_API int quire_unmap(quire_object *object);

/*
 * For a program that installs its own handler for SIGSEGV or SIGBUS after a mapping with faults=signal. Call
 * it first there, with the handler's second and third arguments. 1: the fault was Quire's, so return. 0: it
 * is yours.
 */
QUIRE_API int quire_handle_fault(const void *info, const void *context);

#ifdef __cplusplus
}
#endif

#endif
