/*
 * The link's thread alone touches the connection and the pipeline, and finishes every transfer. A caller
 * never gives up by itself, so libnbd never holds a buffer whose owner has left.
 *
 * The link is in one of three states:
 *   down     no handle. It dials when a transfer waits; an idle link wakes for nothing.
 *   dialing  a handle that is not ready.
 *   up       commands flow. One that stays unanswered for the time limit ends the connection.
 *
 * Transfers wait through an outage until `patience_ends`. After that each gets one quick try, so that a sync
 * of a thousand clusters does not take a thousand time limits.
 */
#include "link.h"

#include "../common/descriptors.h"
#include "error.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

#define NEVER INT64_MAX

enum {
    /* Short beside a server's restart, and long enough to be no load on it. */
    REDIAL_MS = 100,
    /* A quick try: several round trips to a distant server. */
    QUICK_TRY_MS = 1000,
};

/* Fields are (c) constant once the thread runs, (l) guarded by `lock`, or (t) the thread's own. */
struct link {
    char *uri;                 /* (c) */
    bool writable;             /* (c) */
    uint32_t timeout_ms;       /* (c) */
    struct export_facts first; /* (c) what every later connection must match */
    int doorbell;              /* (c) an eventfd */
    pthread_t thread;          /* (c) */

    pthread_mutex_t lock;
    struct transfer *arrivals;      /* (l) */
    struct transfer **arrivals_end; /* (l) */
    bool closing;                   /* (l) */

    struct connection connection; /* (t) */
    struct pipeline pipeline;     /* (t) */
    int fence;                    /* (t) an old connection that may still apply a change, or -1 */
    int64_t fenced_at;            /* (t) */
    int64_t dialed_at;            /* (t) */
    int64_t failed_at;            /* (t) when the last dial or connection failed */
    int64_t patience_ends;        /* (t) NEVER outside an outage */
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int poll_timeout(int64_t deadline)
{
    if (deadline == NEVER)
        return -1;
    int64_t left = deadline - now_ms();
    return left < 0 ? 0 : (int)earlier(left, INT_MAX);
}

static void end_connection(struct link *link, int error, int64_t now)
{
    /* There is at most one fence, since no change is sent while one stands. */
    if (pipeline_has_change_in_flight(&link->pipeline)) {
        link->fence = connection_leave_fence(&link->connection, link->timeout_ms);
        link->fenced_at = now;
    } else {
        connection_hang_up(&link->connection);
    }
    bool silent = error == -ETIMEDOUT; /* then the time limit is already spent */
    pipeline_rewind(&link->pipeline, error, !silent);
    link->patience_ends = silent ? now : NEVER;
    link->failed_at = now;
}

static void give_up_dialing(struct link *link, int error, int64_t now)
{
    connection_hang_up(&link->connection);
    link->failed_at = now;
    if (now >= link->patience_ends)
        pipeline_fail_waiting(&link->pipeline, error, false);
}

/* Each of the three steps below returns when it must run again, if nothing happens before. */
static int64_t step_down(struct link *link, int64_t now)
{
    if (!link->pipeline.transfers)
        return NEVER;
    /* An outage that nobody has met for a whole time limit counts as a new one. */
    if (link->patience_ends == NEVER || now - link->failed_at > link->timeout_ms + (int64_t)REDIAL_MS)
        link->patience_ends = now + link->timeout_ms;
    else if (now < link->patience_ends && now < link->failed_at + REDIAL_MS)
        return earlier(link->failed_at + REDIAL_MS, link->patience_ends);
    link->dialed_at = now;
    if (connection_dial(&link->connection, link->uri) != 0)
        give_up_dialing(link, -ENOTCONN, now);
    return now;
}

static int64_t step_dialing(struct link *link, int64_t now)
{
    int64_t dial_ends = link->dialed_at + link->timeout_ms;
    if (now >= dial_ends) {
        give_up_dialing(link, -ETIMEDOUT, now);
        return now;
    }
    int64_t try_ends = link->dialed_at + QUICK_TRY_MS;
    int64_t wait_ends = try_ends > link->patience_ends ? try_ends : link->patience_ends;
    if (now < wait_ends)
        return earlier(wait_ends, dial_ends);
    pipeline_fail_waiting(&link->pipeline, -ETIMEDOUT, false);
    return dial_ends;
}

static int64_t step_up(struct link *link, int64_t now)
{
    int64_t next = NEVER;
    bool fenced = link->fence >= 0;
    if (fenced && now < link->fenced_at + link->timeout_ms)
        next = link->fenced_at + link->timeout_ms;
    else if (fenced)
        pipeline_fail_waiting(&link->pipeline, -ETIMEDOUT, true);

    pipeline_send(&link->pipeline, &link->connection, fenced, now);
    unsigned sent = link->pipeline.busy;
    if (pipeline_collect(&link->pipeline) != 0 || connection_is_lost(&link->connection)) {
        end_connection(link, -ENOTCONN, now);
        return now;
    }
    if (link->pipeline.busy < sent)
        return now; /* answers came while sending, so there is room again */

    int64_t oldest = pipeline_oldest(&link->pipeline);
    if (oldest == NEVER)
        return next;
    if (now - oldest < link->timeout_ms)
        return earlier(next, oldest + link->timeout_ms);
    end_connection(link, -ETIMEDOUT, now);
    return now;
}

static bool is_same_export(const struct link *link)
{
    const struct export_facts *facts = &link->connection.facts;
    return facts->size == link->first.size && facts->block <= link->first.block &&
           !(facts->read_only && link->writable);
}

static void serve_socket(struct link *link, short events)
{
    bool was_up = link->connection.ready;
    int error = connection_advance(&link->connection, events);
    if (was_up) {
        if (pipeline_collect(&link->pipeline) != 0 || error)
            end_connection(link, -ENOTCONN, now_ms());
    } else if (error) {
        give_up_dialing(link, -ENOTCONN, now_ms());
    } else if (link->connection.ready && !is_same_export(link)) {
        give_up_dialing(link, -ESTALE, now_ms());
    }
}

/* Takes the new transfers. Returns false when the link is closing. */
static bool answer_doorbell(struct link *link)
{
    eventfd_t rings;
    (void)eventfd_read(link->doorbell, &rings); /* before the list, so that no ring is lost */
    pthread_mutex_lock(&link->lock);
    struct transfer *arrivals = link->arrivals;
    link->arrivals = NULL;
    link->arrivals_end = &link->arrivals;
    bool closing = link->closing;
    pthread_mutex_unlock(&link->lock);
    pipeline_add(&link->pipeline, arrivals);
    return !closing;
}

static int64_t step(struct link *link)
{
    if (link->connection.ready)
        return step_up(link, now_ms());
    return link->connection.handle ? step_dialing(link, now_ms()) : step_down(link, now_ms());
}

static void *run_link(void *argument)
{
    enum { SERVER, FENCE, DOORBELL, WATCHED };
    struct link *link = argument;
    for (;;) {
        int64_t next = step(link);
        struct pollfd watched[WATCHED] = {
            [SERVER] = connection_events(&link->connection),
            [FENCE] = {.fd = link->fence, .events = POLLIN},
            [DOORBELL] = {.fd = link->doorbell, .events = POLLIN},
        };
        if (poll(watched, WATCHED, poll_timeout(next)) <= 0)
            continue;
        if (watched[FENCE].revents && fence_has_ended(link->fence)) {
            close(link->fence);
            link->fence = -1;
        }
        if (watched[SERVER].revents)
            serve_socket(link, watched[SERVER].revents);
        if (watched[DOORBELL].revents && !answer_doorbell(link))
            return NULL;
    }
}

int link_transfer(struct link *link, enum transfer_kind kind, void *data, uint64_t offset, uint64_t length)
{
    struct transfer transfer = {.kind = kind, .data = data, .offset = offset, .length = length};
    if (length == 0)
        return 0;
    sem_init(&transfer.done, 0, 0);

    pthread_mutex_lock(&link->lock);
    bool first = !link->arrivals;
    *link->arrivals_end = &transfer;
    link->arrivals_end = &transfer.next;
    pthread_mutex_unlock(&link->lock);
    if (first)
        (void)eventfd_write(link->doorbell, 1);

    while (sem_wait(&transfer.done) != 0)
        continue; /* a signal */
    sem_destroy(&transfer.done);
    return transfer.error; /* NOLINT(clang-analyzer-core.StackAddressEscape): the thread has unlisted it */
}

/* The first connection is made by the caller's thread, which then has the reason for a failure. */
static int connect_first(struct link *link)
{
    int64_t deadline = now_ms() + link->timeout_ms;
    int error = connection_dial(&link->connection, link->uri);
    while (!error && !link->connection.ready) {
        struct pollfd server = connection_events(&link->connection);
        if (now_ms() >= deadline)
            return remote_fail(-ETIMEDOUT, "the NBD server did not answer in %u ms", link->timeout_ms);
        if (poll(&server, 1, poll_timeout(deadline)) > 0)
            error = connection_advance(&link->connection, server.revents);
    }
    if (error)
        return error;
    link->first = link->connection.facts;
    if (link->writable && link->first.read_only)
        return remote_fail(-EROFS, "the NBD export is read-only: open it read-only");
    return 0;
}

static int start_thread(struct link *link)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&link->thread, NULL, run_link, link);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return remote_fail(-error, "cannot start the NBD connection's thread");
    (void)pthread_setname_np(link->thread, "quire-nbd");
    return 0;
}

static void free_link(struct link *link)
{
    connection_hang_up(&link->connection);
    if (link->fence >= 0)
        close(link->fence);
    if (link->doorbell >= 0)
        close(link->doorbell);
    pthread_mutex_destroy(&link->lock);
    free(link->uri);
    free(link);
}

int link_open(const char *uri, bool writable, uint32_t timeout_ms, struct export_facts *facts,
              struct link **out)
{
    struct link *link = malloc(sizeof *link);
    if (!link)
        return remote_fail(-ENOMEM, "no memory for an NBD connection");
    *link = (struct link){
        .uri = strdup(uri),
        .writable = writable,
        .timeout_ms = timeout_ms,
        .doorbell = occupy_standard_descriptors() < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .arrivals_end = &link->arrivals,
        .fence = -1,
        .patience_ends = NEVER,
    };
    int error = link->uri && link->doorbell >= 0
                    ? connect_first(link)
                    : remote_fail(link->uri ? -errno : -ENOMEM, "no memory or descriptor for a connection");
    if (!error)
        error = start_thread(link);
    if (error) {
        free_link(link);
        return error;
    }
    *facts = link->first;
    *out = link;
    return 0;
}

void link_close(struct link *link)
{
    pthread_mutex_lock(&link->lock);
    link->closing = true;
    pthread_mutex_unlock(&link->lock);
    (void)eventfd_write(link->doorbell, 1);
    pthread_join(link->thread, NULL);
    free_link(link);
}
