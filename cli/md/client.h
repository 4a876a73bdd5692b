/* As much of a client as the command needs of its own servers, so that it runs without libnbd. */
#ifndef QUIRE_CLI_MD_CLIENT_H
#define QUIRE_CLI_MD_CLIENT_H

#include <stddef.h>
#include <stdint.h>

#include "md/home.h"

struct client {
    int socket; /* past the handshake, with simple replies, as the kernel's driver wants it */
    uint64_t size;
    uint16_t flags;
};

/* This and the calls below return 0 or a negative errno, and print nothing. */
int client_connect(const struct disk_home *home, struct client *client);

/* Takes leave of the server, and closes the socket. */
void client_leave(const struct client *client);

/* Connects, has the disk flushed, and leaves. It waits as long as the flush takes. */
int client_flush(const struct disk_home *home);

/* Asks for a budget on the plugin's resize socket, and stores the line that comes back, however late. */
int client_resize(const struct disk_home *home, uint64_t memory, char *answer, size_t size);

#endif
