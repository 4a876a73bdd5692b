/*
 * The transfers in progress on an export, and the NBD commands that carry them. It splits a transfer to the
 * server's limit, keeps many commands in flight, and finishes a change only when the server has called it
 * durable. One thread uses it.
 */
#ifndef QUIRE_NBD_PIPELINE_H
#define QUIRE_NBD_PIPELINE_H

#include "connection.h"

#include <semaphore.h>

enum transfer_kind { TRANSFER_READ, TRANSFER_WRITE, TRANSFER_ZERO };

/* What a change still needs once its commands are answered. */
enum flush_need { FLUSH_NONE, FLUSH_WANTED, FLUSH_SENT };

/* A range of whole blocks to move. Its owner may not touch it between submitting it and `done`. */
struct transfer {
    enum transfer_kind kind;
    char *data; /* unused for TRANSFER_ZERO */
    uint64_t offset;
    uint64_t length;

    int error;
    sem_t done;
    struct transfer *next;
    uint64_t sent;       /* bytes given to this connection */
    unsigned unanswered; /* commands in flight */
    unsigned losses;     /* connections that ended under it */
    enum flush_need flush;
};

/* More than the cache's workers and a few connections' worth of callers can use. */
enum { PIPELINE_DEPTH = 64 };

struct command {
    bool busy;
    bool answered;
    int error; /* a positive errno, once answered */
    int64_t sent_at;
    struct transfer *transfer; /* NULL for a flush */
};

struct pipeline {
    struct transfer *transfers; /* oldest first */
    struct command commands[PIPELINE_DEPTH];
    unsigned busy;
    bool flushing;
};

/* Takes a list of transfers. */
void pipeline_add(struct pipeline *pipeline, struct transfer *list);

/* Sends what there is room for; with `reads_only`, changes wait. */
void pipeline_send(struct pipeline *pipeline, struct connection *connection, bool reads_only, int64_t now);

/* Takes in the answers, and finishes transfers. Gives -ENOTCONN if one says that the connection is over. */
int pipeline_collect(struct pipeline *pipeline);

/* When the oldest unanswered command was sent, or INT64_MAX. */
int64_t pipeline_oldest(const struct pipeline *pipeline);

/* Whether the server holds a change that it has not answered. */
bool pipeline_has_change_in_flight(const struct pipeline *pipeline);

/*
 * After a hang-up: a transfer that had begun will start again, or fail with `error` unless `may_retry`.
 */
void pipeline_rewind(struct pipeline *pipeline, int error, bool may_retry);

/* Fails the transfers that have not begun, or only the changes among them. */
void pipeline_fail_waiting(struct pipeline *pipeline, int error, bool changes_only);

#endif
