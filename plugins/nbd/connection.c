#include "connection.h"

#include "../common/descriptors.h"
#include "error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libnbd.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    /* The protocol's advice for a server that states no limit. */
    DEFAULT_MAX_REQUEST = 32 << 20,
    /* The largest minimum block that the protocol allows. */
    MAX_BLOCK = 64 << 10,
    KEEPALIVE_SECONDS = 5,
};

static int libnbd_failure(void)
{
    const char *text = nbd_get_error();
    int error = nbd_get_errno();
    return remote_fail(error > 0 ? -error : -ENOTCONN, "cannot connect to the NBD server: %s",
                       text ? text : "it closed the connection");
}

int connection_dial(struct connection *connection, const char *uri)
{
    *connection = (struct connection){0};
    if (occupy_standard_descriptors() < 0)
        return remote_fail(-errno, "cannot keep the NBD connection off descriptors 0 to 2");
    connection->handle = nbd_create();
    /* A URI names its TLS keys as local files, which libnbd does not read unless it is told to. */
    if (connection->handle && nbd_set_uri_allow_local_file(connection->handle, true) == 0 &&
        nbd_aio_connect_uri(connection->handle, uri) == 0)
        return 0;
    int error = libnbd_failure();
    connection_hang_up(connection);
    return error;
}

struct pollfd connection_events(const struct connection *connection)
{
    if (!connection->handle)
        return (struct pollfd){.fd = -1};
    unsigned direction = nbd_aio_get_direction(connection->handle);
    return (struct pollfd){
        .fd = nbd_aio_get_fd(connection->handle),
        .events = (short)((direction & LIBNBD_AIO_DIRECTION_READ ? POLLIN : 0) |
                          (direction & LIBNBD_AIO_DIRECTION_WRITE ? POLLOUT : 0)),
    };
}

static int learn_facts(struct nbd_handle *handle, struct export_facts *facts)
{
    int64_t size = nbd_get_size(handle);
    int64_t block = nbd_get_block_size(handle, LIBNBD_SIZE_MINIMUM);
    int64_t most = nbd_get_block_size(handle, LIBNBD_SIZE_MAXIMUM);
    if (size < 0 || block < 0 || most < 0)
        return libnbd_failure();
    if (block == 0)
        block = size % 512 == 0 ? 512 : 1; /* unstated: keep to sectors where the size allows */
    if (most == 0 || most > DEFAULT_MAX_REQUEST)
        most = DEFAULT_MAX_REQUEST;
    if (block > MAX_BLOCK || (block & (block - 1)) != 0 || most < block)
        return remote_fail(-EPROTO, "the NBD server states impossible block sizes: %" PRId64 " to %" PRId64,
                           block, most);
    if (size % block != 0)
        return remote_fail(-EINVAL,
                           "the export's size, %" PRId64 ", is not a multiple of its %" PRId64
                           "-byte block, so its end cannot be read: pad the image",
                           size, block);
    *facts = (struct export_facts){
        .size = (uint64_t)size,
        .block = (uint32_t)block,
        .max_request = (uint32_t)(most - most % block),
        .read_only = nbd_is_read_only(handle) == 1,
        .can_flush = nbd_can_flush(handle) == 1,
        .can_fua = nbd_can_fua(handle) == 1,
        .can_zero = nbd_can_zero(handle) == 1,
    };
    return 0;
}

static int finish_handshake(struct connection *connection)
{
    int error = learn_facts(connection->handle, &connection->facts);
    if (error)
        return error;
    connection->socket = fcntl(nbd_aio_get_fd(connection->handle), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (connection->socket < 0)
        return remote_fail(-errno, "no descriptor is left for the NBD connection");
    connection->ready = true;
    return 0;
}

bool connection_is_lost(const struct connection *connection)
{
    return nbd_aio_is_dead(connection->handle) || nbd_aio_is_closed(connection->handle);
}

int connection_advance(struct connection *connection, short events)
{
    struct nbd_handle *handle = connection->handle;
    unsigned direction = nbd_aio_get_direction(handle);
    int result = 0;
    /* A hang-up goes to whichever side libnbd waits on: it then meets the error, or tries the next address.
     */
    if ((direction & LIBNBD_AIO_DIRECTION_READ) && (events & (POLLIN | POLLHUP | POLLERR)))
        result = nbd_aio_notify_read(handle);
    else if ((direction & LIBNBD_AIO_DIRECTION_WRITE) && (events & (POLLOUT | POLLHUP | POLLERR)))
        result = nbd_aio_notify_write(handle);
    if (result < 0)
        return libnbd_failure();
    if (connection_is_lost(connection))
        return remote_fail(-ENOTCONN, "the NBD server closed the connection");
    if (!connection->ready && nbd_aio_is_ready(handle))
        return finish_handshake(connection);
    return 0;
}

void connection_hang_up(struct connection *connection)
{
    if (connection->ready) {
        /* A courtesy that keeps the server's log quiet. It does not block. */
        if (nbd_aio_is_ready(connection->handle) && nbd_aio_in_flight(connection->handle) == 0)
            (void)nbd_aio_disconnect(connection->handle, 0);
        close(connection->socket);
    }
    nbd_close(connection->handle);
    *connection = (struct connection){0};
}

int connection_leave_fence(struct connection *connection, uint32_t timeout_ms)
{
    int fence = connection->socket;
    nbd_close(connection->handle);
    *connection = (struct connection){0};

    /* A host that has gone closes nothing, so TCP must find that out. Other sockets refuse the options. */
    const int on = 1;
    const int probe = KEEPALIVE_SECONDS;
    const int limit = timeout_ms > INT_MAX ? INT_MAX : (int)timeout_ms;
    (void)setsockopt(fence, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    (void)setsockopt(fence, IPPROTO_TCP, TCP_KEEPIDLE, &probe, sizeof probe);
    (void)setsockopt(fence, IPPROTO_TCP, TCP_KEEPINTVL, &probe, sizeof probe);
    (void)setsockopt(fence, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit, sizeof limit);
    (void)shutdown(fence, SHUT_WR);
    return fence;
}

bool fence_has_ended(int fence)
{
    char late_replies[16384];
    ssize_t count = recv(fence, late_replies, sizeof late_replies, MSG_DONTWAIT);
    return count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
}
