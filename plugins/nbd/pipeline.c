#include "pipeline.h"

#include <errno.h>
#include <libnbd.h>
#include <string.h>

/* A request that keeps killing its server must not be sent for ever. */
enum { MAX_LOSSES = 3 };

void pipeline_add(struct pipeline *pipeline, struct transfer *list)
{
    struct transfer **end = &pipeline->transfers;
    while (*end)
        end = &(*end)->next;
    *end = list;
}

static bool is_finished(const struct transfer *transfer)
{
    if (transfer->unanswered > 0)
        return false;
    return transfer->error != 0 || (transfer->sent == transfer->length && transfer->flush == FLUSH_NONE);
}

static void release_finished(struct pipeline *pipeline)
{
    struct transfer **place = &pipeline->transfers;
    while (*place) {
        struct transfer *transfer = *place;
        if (is_finished(transfer)) {
            *place = transfer->next;
            sem_post(&transfer->done); /* the transfer is its owner's again */
        } else {
            place = &transfer->next;
        }
    }
}

/* libnbd calls this under its own lock, so it only takes a note. */
static int note_answer(void *context, int *error) /* NOLINT(readability-non-const-parameter): libnbd's type */
{
    struct command *command = context;
    command->answered = true;
    command->error = *error;
    return 1; /* retires the command */
}

static struct command *claim_command(struct pipeline *pipeline, struct transfer *transfer, int64_t now)
{
    struct command *command = pipeline->commands;
    while (command->busy)
        command++;
    *command = (struct command){.busy = true, .sent_at = now, .transfer = transfer};
    pipeline->busy++;
    return command;
}

/* A command that libnbd refused has no callback to come, so it is answered here. */
static void check_issued(struct command *command, const struct connection *connection, int64_t cookie)
{
    if (cookie >= 0)
        return;
    int error = nbd_get_errno();
    if (connection_is_lost(connection))
        error = ENOTCONN;
    command->answered = true;
    command->error = error > 0 ? error : EIO;
}

static void send_piece(struct pipeline *pipeline, struct connection *connection, struct transfer *transfer,
                       int64_t now)
{
    const struct export_facts *facts = &connection->facts;
    uint64_t left = transfer->length - transfer->sent;
    size_t length = left < facts->max_request ? (size_t)left : facts->max_request;
    uint64_t offset = transfer->offset + transfer->sent;
    uint32_t flags = facts->can_fua ? LIBNBD_CMD_FLAG_FUA : 0;
    struct command *command = claim_command(pipeline, transfer, now);
    nbd_completion_callback answer = {.callback = note_answer, .user_data = command};

    int64_t cookie;
    if (transfer->kind == TRANSFER_READ)
        cookie =
            nbd_aio_pread(connection->handle, transfer->data + transfer->sent, length, offset, answer, 0);
    else if (transfer->kind == TRANSFER_WRITE)
        cookie = nbd_aio_pwrite(connection->handle, transfer->data + transfer->sent, length, offset, answer,
                                flags);
    else
        cookie = nbd_aio_zero(connection->handle, length, offset, answer, flags);
    check_issued(command, connection, cookie);

    transfer->sent += length;
    transfer->unanswered++;
    if (transfer->kind != TRANSFER_READ && !flags && facts->can_flush)
        transfer->flush = FLUSH_WANTED;
}

/* One flush at a time serves all changes answered before it. Two at once could hide each other's failure. */
static void send_flush(struct pipeline *pipeline, struct connection *connection, int64_t now)
{
    if (pipeline->flushing || pipeline->busy == PIPELINE_DEPTH)
        return;
    for (struct transfer *transfer = pipeline->transfers; transfer; transfer = transfer->next) {
        if (transfer->flush == FLUSH_WANTED && transfer->sent == transfer->length && !transfer->unanswered) {
            transfer->flush = FLUSH_SENT;
            pipeline->flushing = true;
        }
    }
    if (pipeline->flushing) {
        struct command *command = claim_command(pipeline, NULL, now);
        nbd_completion_callback answer = {.callback = note_answer, .user_data = command};
        check_issued(command, connection, nbd_aio_flush(connection->handle, answer, 0));
    }
}

void pipeline_send(struct pipeline *pipeline, struct connection *connection, bool reads_only, int64_t now)
{
    send_flush(pipeline, connection, now);
    for (struct transfer *transfer = pipeline->transfers; transfer; transfer = transfer->next) {
        if (transfer->kind == TRANSFER_ZERO && !connection->facts.can_zero)
            transfer->error = -ENOTSUP;
        if (reads_only && transfer->kind != TRANSFER_READ)
            continue;
        while (!transfer->error && transfer->sent < transfer->length && pipeline->busy < PIPELINE_DEPTH)
            send_piece(pipeline, connection, transfer, now);
    }
}

static void take_flush_answer(struct pipeline *pipeline, int error)
{
    pipeline->flushing = false;
    for (struct transfer *transfer = pipeline->transfers; transfer; transfer = transfer->next) {
        /* A failed flush may have dropped any change that had reached the server, not only its own. */
        if (error && transfer->kind != TRANSFER_READ && transfer->sent > 0)
            transfer->error = error;
        if (transfer->flush == FLUSH_SENT)
            transfer->flush = FLUSH_NONE;
    }
}

int pipeline_collect(struct pipeline *pipeline)
{
    int lost = 0;
    for (struct command *command = pipeline->commands; command < pipeline->commands + PIPELINE_DEPTH;
         command++) {
        if (!command->busy || !command->answered)
            continue;
        if (command->error == ENOTCONN || command->error == ESHUTDOWN) {
            lost = -ENOTCONN; /* its fate is unknown, so it stays in flight until the rewind */
            continue;
        }
        command->busy = false;
        pipeline->busy--;
        if (!command->transfer) {
            take_flush_answer(pipeline, -command->error);
            continue;
        }
        command->transfer->unanswered--;
        if (command->error)
            command->transfer->error = -command->error;
    }
    release_finished(pipeline);
    return lost;
}

int64_t pipeline_oldest(const struct pipeline *pipeline)
{
    int64_t oldest = INT64_MAX;
    for (unsigned i = 0; i < PIPELINE_DEPTH; i++) {
        if (pipeline->commands[i].busy && pipeline->commands[i].sent_at < oldest)
            oldest = pipeline->commands[i].sent_at;
    }
    return oldest;
}

bool pipeline_has_change_in_flight(const struct pipeline *pipeline)
{
    for (const struct transfer *transfer = pipeline->transfers; transfer; transfer = transfer->next) {
        if (transfer->kind != TRANSFER_READ && transfer->unanswered > 0)
            return true;
    }
    return false;
}

void pipeline_rewind(struct pipeline *pipeline, int error, bool may_retry)
{
    memset(pipeline->commands, 0, sizeof pipeline->commands);
    pipeline->busy = 0;
    pipeline->flushing = false;
    for (struct transfer *transfer = pipeline->transfers; transfer; transfer = transfer->next) {
        if (transfer->sent > 0 && (!may_retry || ++transfer->losses >= MAX_LOSSES))
            transfer->error = error;
        /* Answered pieces go again too: a flush on the next connection says nothing about them. */
        transfer->sent = 0;
        transfer->unanswered = 0;
        transfer->flush = FLUSH_NONE;
    }
    release_finished(pipeline);
}

void pipeline_fail_waiting(struct pipeline *pipeline, int error, bool changes_only)
{
    for (struct transfer *transfer = pipeline->transfers; transfer; transfer = transfer->next) {
        if (transfer->sent == 0 && !(changes_only && transfer->kind == TRANSFER_READ))
            transfer->error = error;
    }
    release_finished(pipeline);
}
