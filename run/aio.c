/*
 * POSIX asynchronous I/O. The C library does it on threads that block every signal, and so cannot touch paged
 * memory. In a process that pages, a request is therefore done by the time that its call returns.
 */
#include <errno.h>
#include <fcntl.h>

#include "run/gate.h"
#include "run/process.h"

enum { OPERATION_SYNC = -1 };

/* A list with no request gives its notice at once. */
static void notify(const struct sigevent *event)
{
    struct sigevent copy = *event;

    next()->lio_listio(LIO_NOWAIT, (struct aiocb *[]){NULL}, 1, &copy);
}

static void complete(struct aiocb *request, int operation)
{
    void *buffer = (void *)(uintptr_t)request->aio_buf;
    int fd = request->aio_fildes;
    ssize_t result = operation == LIO_READ    ? pread(fd, buffer, request->aio_nbytes, request->aio_offset)
                     : operation == LIO_WRITE ? pwrite(fd, buffer, request->aio_nbytes, request->aio_offset)
                                              : fsync(fd);
    struct sigevent event = request->aio_sigevent; /* a request that is done may be freed */

    request->__return_value = result;
    atomic_thread_fence(memory_order_release);
    request->__error_code = result < 0 ? errno : 0;
    notify(&event);
}

static int pass_on(struct aiocb *request, int operation)
{
    return operation == LIO_READ    ? next()->aio_read(request)
           : operation == LIO_WRITE ? next()->aio_write(request)
                                    : next()->aio_fsync(O_SYNC, request);
}

/* A pipe or a socket may be waiting for the caller, so its request cannot be done on the spot. */
static int submit(struct aiocb *request, int operation)
{
    if (KERNEL(SYS_lseek, (uintptr_t)request->aio_fildes, 0, SEEK_CUR) != -ESPIPE) {
        complete(request, operation);
        return 0;
    }
    if (!is_paged((uintptr_t)request) && !is_paged((uintptr_t)request->aio_buf))
        return pass_on(request, operation);
    say("%s: refusing POSIX AIO between paged memory and a pipe or socket", program_invocation_short_name);
    request->__return_value = -1;
    request->__error_code = ENOSYS;
    return (int)with_errno(-ENOSYS);
}

static int interposed_read(struct aiocb *request)
{
    return is_paging() ? submit(request, LIO_READ) : next()->aio_read(request);
}
EXPORT(aio_read, interposed_read);
EXPORT(aio_read64, interposed_read);

static int interposed_write(struct aiocb *request)
{
    return is_paging() ? submit(request, LIO_WRITE) : next()->aio_write(request);
}
EXPORT(aio_write, interposed_write);
EXPORT(aio_write64, interposed_write);

static int interposed_fsync(int kind, struct aiocb *request)
{
    bool is_valid = (kind == O_SYNC || kind == O_DSYNC) && fcntl(request->aio_fildes, F_GETFL) >= 0;

    return is_paging() && is_valid ? submit(request, OPERATION_SYNC) : next()->aio_fsync(kind, request);
}
EXPORT(aio_fsync, interposed_fsync);
EXPORT(aio_fsync64, interposed_fsync);

static int interposed_list(int mode, struct aiocb *const *requests, int count, struct sigevent *event)
{
    bool has_failed = false;

    if ((mode != LIO_WAIT && mode != LIO_NOWAIT) || !is_paging())
        return next()->lio_listio(mode, requests, count, event);
    for (int i = 0; i < count; i++) {
        if (!requests[i] || requests[i]->aio_lio_opcode == LIO_NOP)
            continue;
        complete(requests[i], requests[i]->aio_lio_opcode); /* a pipe or a socket gives ESPIPE */
        has_failed |= mode == LIO_WAIT && requests[i]->__error_code;
    }
    if (mode == LIO_NOWAIT && event)
        notify(event);
    return has_failed ? (int)with_errno(-EIO) : 0;
}
EXPORT(lio_listio, interposed_list);
EXPORT(lio_listio64, interposed_list);
