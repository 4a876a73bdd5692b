#include "run/transfer.h"

#include <errno.h>
#include <limits.h>
#include <linux/major.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "run/pins.h"

/* A quarter of the least budget, and more than a pipe or a socket usually holds. */
#define PIECE ((size_t)1 << 20)

/* Where the kernel stops short. */
#define LONGEST_TRANSFER ((size_t)0x7ffff000)

enum form { FORM_FLAT, FORM_VECTOR, FORM_MESSAGE };

/* The places of arguments. 0 is none, but for the buffer. */
static const struct kind {
    int number;
    enum form form;
    bool is_read;
    uint8_t buffer, offset, flags;
} kinds[] = {
    {SYS_read, FORM_FLAT, true, 1, 0, 0},       {SYS_write, FORM_FLAT, false, 1, 0, 0},
    {SYS_pread64, FORM_FLAT, true, 1, 3, 0},    {SYS_pwrite64, FORM_FLAT, false, 1, 3, 0},
    {SYS_recvfrom, FORM_FLAT, true, 1, 0, 3},   {SYS_sendto, FORM_FLAT, false, 1, 0, 3},
    {SYS_readv, FORM_VECTOR, true, 1, 0, 0},    {SYS_writev, FORM_VECTOR, false, 1, 0, 0},
    {SYS_preadv, FORM_VECTOR, true, 1, 3, 0},   {SYS_pwritev, FORM_VECTOR, false, 1, 3, 0},
    {SYS_preadv2, FORM_VECTOR, true, 1, 3, 0},  {SYS_pwritev2, FORM_VECTOR, false, 1, 3, 0},
    {SYS_recvmsg, FORM_MESSAGE, true, 1, 0, 2}, {SYS_sendmsg, FORM_MESSAGE, false, 1, 0, 2},
    {SYS_getrandom, FORM_FLAT, true, 0, 0, 0},
};

struct transfer {
    const struct call *call;
    const struct kind *kind;
    const struct iovec *vector;
    size_t count;
    size_t done;
};

static const struct kind *kind_of(long number)
{
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (kinds[i].number == number)
            return &kinds[i];
    }
    return NULL;
}

bool is_transfer(long number)
{
    return kind_of(number) != NULL;
}

static long call_whole(const struct call *call, const struct kind *kind)
{
    const uintptr_t *given = call->arguments;
    struct pins pins;

    pins_begin(&pins);
    if (kind->form == FORM_FLAT)
        pins_add(&pins, given[kind->buffer], given[kind->buffer + 1], kind->is_read);
    else if (kind->form == FORM_VECTOR)
        pins_add_vector(&pins, (const struct iovec *)given[1], given[2], kind->is_read);
    else
        pins_add_message(&pins, (const struct msghdr *)given[1], kind->is_read);
    if (call->number == SYS_recvfrom || call->number == SYS_sendto)
        pins_add(&pins, given[4], sizeof(struct sockaddr_storage), kind->is_read);
    if (call->number == SYS_recvfrom)
        pins_add(&pins, given[5], sizeof(socklen_t), true);
    long result = pins.error ? pins.error : gate_call(call);
    pins_end(&pins);
    return result;
}

/* Ancillary data goes with the first piece. */
static long call_message_piece(const struct transfer *transfer, struct iovec *piece)
{
    struct call call = *transfer->call;
    struct msghdr *given = (struct msghdr *)call.arguments[1];
    struct msghdr message = transfer->done ? (struct msghdr){0} : *given;

    message.msg_iov = piece;
    message.msg_iovlen = 1;
    call.arguments[1] = (uintptr_t)&message;
    long result = call_whole(&call, transfer->kind);
    if (transfer->kind->is_read && !transfer->done && result >= 0) {
        given->msg_namelen = message.msg_namelen;
        given->msg_controllen = message.msg_controllen;
        given->msg_flags = message.msg_flags;
    }
    return result;
}

static long call_piece(const struct transfer *transfer, struct iovec piece)
{
    const struct kind *kind = transfer->kind;
    struct call call = *transfer->call;

    if (kind->offset && (off_t)call.arguments[kind->offset] >= 0)
        call.arguments[kind->offset] += transfer->done;
    if (kind->form == FORM_MESSAGE)
        return call_message_piece(transfer, &piece);
    call.arguments[kind->buffer] = kind->form == FORM_FLAT ? (uintptr_t)piece.iov_base : (uintptr_t)&piece;
    call.arguments[kind->buffer + 1] = kind->form == FORM_FLAT ? piece.iov_len : 1;
    return call_whole(&call, kind);
}

static struct stat status_of(const struct transfer *transfer)
{
    struct stat status = {.st_mode = S_IFREG};

    if (transfer->kind->buffer)
        KERNEL(SYS_fstat, transfer->call->arguments[0], (uintptr_t)&status);
    return status;
}

static bool is_stream_socket(const struct transfer *transfer)
{
    int type = 0;
    socklen_t size = sizeof type;

    KERNEL(SYS_getsockopt, transfer->call->arguments[0], SOL_SOCKET, SO_TYPE, (uintptr_t)&type,
           (uintptr_t)&size);
    return type == SOCK_STREAM;
}

static uintptr_t flags_of(const struct transfer *transfer)
{
    return transfer->kind->flags ? transfer->call->arguments[transfer->kind->flags] : 0;
}

static bool must_stay_whole(const struct transfer *transfer, const struct stat *status, size_t size)
{
    /* A datagram cannot be split, and each piece of a peek would see the same bytes. */
    if (S_ISSOCK(status->st_mode))
        return !is_stream_socket(transfer) || (flags_of(transfer) & MSG_PEEK);
    /* A device may deal in messages, as /dev/fuse does. /dev/zero and its kin do not, and get huge buffers.
     */
    return S_ISCHR(status->st_mode) && major(status->st_rdev) != MEM_MAJOR && size <= LARGEST_ARGUMENT;
}

/* A read that has something must not wait for more, unless it was told to. */
static bool may_go_on(const struct transfer *transfer, mode_t type)
{
    struct pollfd ready = {(int)transfer->call->arguments[0], POLLIN, 0};

    if (!transfer->done || !transfer->kind->is_read || S_ISREG(type) || S_ISBLK(type) ||
        (flags_of(transfer) & MSG_WAITALL))
        return true;
    return transfer->kind->form != FORM_MESSAGE && KERNEL(SYS_poll, (uintptr_t)&ready, 1, 0) > 0;
}

static long call_in_pieces(struct transfer *transfer, mode_t type)
{
    for (size_t i = 0; i < transfer->count; i++) {
        struct iovec whole = transfer->vector[i];

        for (size_t at = 0, size = 0; at < whole.iov_len; at += size) {
            size = least(least(whole.iov_len - at, PIECE), LONGEST_TRANSFER - transfer->done);
            if (!size || !may_go_on(transfer, type))
                return (long)transfer->done;
            long result = call_piece(transfer, (struct iovec){(char *)whole.iov_base + at, size});
            if (result < 0)
                return transfer->done ? (long)transfer->done : result;
            transfer->done += (size_t)result;
            if ((size_t)result < size)
                return (long)transfer->done;
        }
    }
    return (long)transfer->done;
}

/* 0 for a vector that the kernel will refuse. */
static size_t paged_bytes(const struct transfer *transfer)
{
    size_t sum = 0;

    for (size_t i = 0; transfer->vector && transfer->count <= UIO_MAXIOV && i < transfer->count; i++) {
        if (transfer->vector[i].iov_len > SSIZE_MAX)
            return 0;
        sum += is_paged((uintptr_t)transfer->vector[i].iov_base)
                   ? least(transfer->vector[i].iov_len, HEAP_SIZE)
                   : 0;
    }
    return sum;
}

long transfer(const struct call *call)
{
    const struct kind *kind = kind_of(call->number);
    struct iovec flat = {(void *)call->arguments[kind->buffer], call->arguments[kind->buffer + 1]};
    struct transfer transfer = {call, kind, &flat, 1, 0};

    if (kind->form != FORM_FLAT && !flat.iov_base)
        return gate_call(call);
    if (kind->form == FORM_VECTOR)
        transfer = (struct transfer){call, kind, flat.iov_base, flat.iov_len, 0};
    if (kind->form == FORM_MESSAGE) {
        const struct msghdr *message = flat.iov_base;

        transfer = (struct transfer){call, kind, message->msg_iov, message->msg_iovlen, 0};
    }
    size_t size = paged_bytes(&transfer);
    if (size <= PIECE)
        return call_whole(call, kind);
    struct stat status = status_of(&transfer);
    return must_stay_whole(&transfer, &status, size) ? call_whole(call, kind)
                                                     : call_in_pieces(&transfer, status.st_mode);
}
