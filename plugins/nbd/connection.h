/* One connection to an NBD server, from dialling to hanging up. One thread uses it at a time. */
#ifndef QUIRE_NBD_CONNECTION_H
#define QUIRE_NBD_CONNECTION_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

/* What the server said of the export in its handshake. */
struct export_facts {
    uint64_t size;
    uint32_t block;       /* every request is a multiple of this */
    uint32_t max_request; /* a multiple of `block` */
    bool read_only;
    bool can_flush;
    bool can_fua;
    bool can_zero;
};

struct connection {
    struct nbd_handle *handle; /* NULL when there is no connection */
    bool ready;                /* the handshake is over, and the fields below are valid */
    int socket;                /* a duplicate of libnbd's, which outlives the handle */
    struct export_facts facts;
};

/* Starts to connect. On failure there is no connection. */
int connection_dial(struct connection *connection, const char *uri);

/* What to poll for. The descriptor is -1 when there is no connection. */
struct pollfd connection_events(const struct connection *connection);

/* Acts on poll()'s answer, which runs the callbacks of finished commands. An error means: hang up. */
int connection_advance(struct connection *connection, short events);

/* Whether libnbd has given the connection up. */
bool connection_is_lost(const struct connection *connection);

/* Ends the connection, if there is one. No buffer of a command is touched afterwards. */
void connection_hang_up(struct connection *connection);

/*
 * Hangs up a ready connection, but keeps its socket half open and returns it. A server closes its side when
 * it has finished the requests that it took, so until then one of them may yet take effect.
 */
int connection_leave_fence(struct connection *connection, uint32_t timeout_ms);

/* Drains a readable fence, and tells whether the server's side has ended. */
bool fence_has_ended(int fence);

#endif
