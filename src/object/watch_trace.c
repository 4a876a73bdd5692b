#include "object/watch_trace.h"

#include "base/error.h"
#include "base/text.h"
#include "os/descriptor.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#define HEADER "fio version 2 iolog\n"

/* Each half of the buffer takes this part of the budget, within bounds. Longer writes would be no faster. */
#define HALF_SHARE 512
#define HALF_LEAST (UINT64_C(8) << 10)
#define HALF_MOST (UINT64_C(256) << 10)

/* Room that one access may need: the line before it, a word of a loss, and its object's name. */
#define NAME_MOST 512
#define ENTRY_MOST (NAME_MOST + 256)

/* A line covers no more, which any reader of iologs takes. */
#define LINE_BYTES_MOST (UINT64_C(1) << 30)

/* Objects that are known to have been named. One that is pushed out is named again. */
#define NAMED 256

/* The file lags by no more than this. */
#define DELAY SECOND

struct recorder {
    struct trace *trace;
    os_thread thread;
    os_claim file;
    uint64_t file_size; /* the thread's */
    size_t half;
    unsigned shift;

    /* (L) */
    bool is_ending, is_parents;
    struct trace_status status;
    uint64_t untold_loss;
    struct transit last; /* not yet a line, since the next access may continue it */
    char *front;
    size_t length;
    uint32_t named[NAMED];
    char halves[];
};

/* ---- Lines. printf() would take most of a hit's time. ---- */

static void put_text(struct recorder *recorder, const char *text, size_t length)
{
    memcpy(recorder->front + recorder->length, text, length);
    recorder->length += length;
}

#define PUT_LITERAL(recorder, literal) put_text(recorder, literal, sizeof(literal) - 1)

static void put_number(struct recorder *recorder, uint64_t number, char after)
{
    char digits[24];
    char *first = digits + sizeof digits;

    *--first = after;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    put_text(recorder, first, (size_t)(digits + sizeof digits - first));
}

/* Ends the last run, and tells of what was lost after it. */
static void put_last(struct recorder *recorder)
{
    struct transit *last = &recorder->last;

    if (last->pages) {
        put_number(recorder, last->owner, ' ');
        if (last->is_write)
            PUT_LITERAL(recorder, "write ");
        else
            PUT_LITERAL(recorder, "read ");
        put_number(recorder, last->first << recorder->shift, ' ');
        put_number(recorder, last->pages << recorder->shift, '\n');
    }
    if (recorder->untold_loss) {
        PUT_LITERAL(recorder, "# lost ");
        put_number(recorder, recorder->untold_loss, '\n');
    }
    last->pages = recorder->untold_loss = 0;
}

static void put_name(struct recorder *recorder, uint32_t owner, const char *name)
{
    struct text text = text_start(recorder->front + recorder->length, NAME_MOST);

    text_add(&text, "# %" PRIu32 " is ", owner);
    text_add_escaped(&text, name);
    recorder->length += min_u64(text.length, NAME_MOST - 1);
    PUT_LITERAL(recorder, "\n");
    recorder->named[owner % NAMED] = owner;
}

static bool continues(const struct recorder *recorder, const struct transit *transit)
{
    const struct transit *last = &recorder->last;

    return last->pages && last->first + last->pages == transit->first && last->owner == transit->owner &&
           last->is_write == transit->is_write && !recorder->untold_loss &&
           last->pages + transit->pages <= LINE_BYTES_MOST >> recorder->shift;
}

/* ---- Callers ---- */

static bool is_empty(const struct recorder *recorder)
{
    return !recorder->length && !recorder->last.pages;
}

static bool is_worth_writing(const struct recorder *recorder)
{
    return recorder->length >= recorder->half / 4;
}

/* The rest is kept for callers that cannot wait. */
static bool is_crowded(const struct recorder *recorder)
{
    return recorder && !recorder->status.error && recorder->length >= recorder->half / 2;
}

static void add(struct recorder *recorder, const struct transit *transit, const char *name)
{
    bool was_empty = is_empty(recorder);
    bool was_due = is_worth_writing(recorder);

    if (continues(recorder, transit)) {
        recorder->last.pages += transit->pages;
    } else if (recorder->length + (size_t)2 * ENTRY_MOST > recorder->half) {
        recorder->status.lost += transit->pages;
        recorder->untold_loss += transit->pages;
        return;
    } else {
        put_last(recorder);
        if (recorder->named[transit->owner % NAMED] != transit->owner)
            put_name(recorder, transit->owner, name);
        recorder->last = *transit;
    }
    recorder->status.recorded += transit->pages;
    if (was_empty || was_due != is_worth_writing(recorder))
        event_signal(&recorder->trace->call);
}

/* The lock is dropped meanwhile. */
static void await_signal(struct trace *trace, struct event *event, uint64_t deadline, const char *what)
{
    uint32_t ticket = event_arm(event);

    lock_release(&trace->lock);
    event_sleep(event, ticket, deadline, what);
    lock_acquire(&trace->lock);
}

void trace_add(struct trace *trace, const struct transit *transit, const char *name)
{
    bool may_wait = !os_local.locks && !os_local.hurries;

    lock_acquire(&trace->lock);
    while (may_wait && is_crowded(trace->recorder))
        await_signal(trace, &trace->room, NEVER, "room in the trace");
    if (trace->recorder && !trace->recorder->status.error)
        add(trace->recorder, transit, name);
    lock_release(&trace->lock);
}

struct trace_status trace_status(struct trace *trace)
{
    lock_acquire(&trace->lock);
    const struct recorder *recorder = trace->recorder;
    struct trace_status status =
        recorder && !recorder->is_parents ? recorder->status : (struct trace_status){0};
    lock_release(&trace->lock);
    return status;
}

/* ---- The writer ---- */

/* After a failure the file ends with a whole line, so that what it has can still be read. */
static int write_lines(struct recorder *recorder, char *lines, size_t length)
{
    int fd = os_claimed(recorder->file);
    ssize_t result = fd < 0 ? -EBADF : os_may_grow_to(recorder->file_size + length) ? 1 : -EFBIG;
    size_t done = 0;

    while (result > 0 && done < length) {
        result = os_transfer(fd, true, &(struct iovec){lines + done, length - done}, 1,
                             recorder->file_size + done);
        done += result > 0 ? (size_t)result : 0;
    }
    while (done && lines[done - 1] != '\n')
        done--;
    recorder->file_size += done;
    if (result > 0)
        return 0;
    if (fd >= 0)
        (void)os_truncate(fd, recorder->file_size);
    return result ? (int)result : -ENOSPC;
}

static void await_lines(struct recorder *recorder)
{
    struct trace *trace = recorder->trace;

    while (!recorder->is_ending && is_empty(recorder))
        await_signal(trace, &trace->call, NEVER, "an access to trace");
    for (uint64_t due = os_now() + DELAY;
         !recorder->is_ending && !is_worth_writing(recorder) && os_now() < due;)
        await_signal(trace, &trace->call, due, "more accesses to trace");
}

static void *run_writer(void *argument)
{
    struct recorder *recorder = argument;
    struct trace *trace = recorder->trace;

    lock_acquire(&trace->lock);
    for (bool is_last = false; !is_last && !recorder->status.error;) {
        await_lines(recorder);
        put_last(recorder);

        char *lines = recorder->front;
        size_t length = recorder->length;

        is_last = recorder->is_ending;
        recorder->front = lines == recorder->halves ? lines + recorder->half : recorder->halves;
        recorder->length = 0;
        event_signal(&trace->room);
        lock_release(&trace->lock);
        int error = write_lines(recorder, lines, length);
        lock_acquire(&trace->lock);
        recorder->status.error = error;
    }
    event_signal(&trace->room);
    lock_release(&trace->lock);
    return NULL;
}

/* ---- Beginning and ending ---- */

size_t recorder_size(uint64_t budget)
{
    return sizeof(struct recorder) + 2 * clamp_u64(budget / HALF_SHARE, HALF_LEAST, HALF_MOST);
}

size_t recorder_size_of(const struct recorder *recorder)
{
    return sizeof *recorder + 2 * recorder->half;
}

static int refuse_path(const char *path, const char *cause)
{
    return error_cause(-EINVAL, "bad value \"%.300s\" for trace_file, which cannot be written: %s", path,
                       cause);
}

/* Only its owner may read it, since it has the names of files. */
static int open_file(const char *path)
{
    struct os_file_status status = {0};

    if (os_stat_path(path, true, &status) == 0 && status.kind == OS_BLOCK_DEVICE)
        return refuse_path(path, "it is a block device");

    int fd = os_open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (fd >= 0 && status.kind == OS_SPECIAL && os_seek(fd, 0, false) == -ESPIPE) {
        os_close(fd);
        fd = -ENXIO;
    }
    if (fd == -ENXIO)
        return refuse_path(path, "it is a pipe, a socket or a terminal, and not a file");
    return fd < 0 ? refuse_path(path, error_text(fd)) : fd;
}

int recorder_open(struct recorder *recorder, size_t size, struct trace *trace, const char *path,
                  unsigned page_shift)
{
    int fd = open_file(path);

    if (fd < 0)
        return fd;
    recorder->trace = trace;
    recorder->file = os_claim_descriptor(fd);
    recorder->half = (size - sizeof *recorder) / 2;
    recorder->shift = page_shift;
    recorder->front = recorder->halves;
    PUT_LITERAL(recorder, HEADER "# page_size ");
    put_number(recorder, UINT64_C(1) << page_shift, '\n');

    int error = os_thread_start(&recorder->thread, "quire-trace", run_writer, recorder);
    if (!error)
        return 0;
    os_close_claimed(recorder->file);
    return error_cause(error, "the thread that writes trace_file cannot be started: %s", error_text(error));
}

void trace_begin(struct trace *trace, struct recorder *recorder)
{
    lock_acquire(&trace->lock);
    trace->recorder = recorder;
    lock_release(&trace->lock);
}

struct recorder *trace_end(struct trace *trace)
{
    struct recorder *recorder = trace->recorder;

    if (!recorder)
        return NULL;
    lock_acquire(&trace->lock);
    trace->recorder = NULL;
    recorder->is_ending = true;
    event_signal(&trace->call);
    lock_release(&trace->lock);
    if (!recorder->is_parents) {
        os_thread_join(recorder->thread);
        os_close_claimed(recorder->file);
    }
    return recorder;
}

void trace_forget_parent(struct trace *trace)
{
    struct recorder *recorder = trace->recorder;

    *trace = (struct trace){.recorder = recorder};
    if (recorder && !recorder->is_parents)
        os_close_claimed(recorder->file);
    if (recorder)
        recorder->is_parents = true;
}
