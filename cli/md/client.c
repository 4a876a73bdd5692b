/* The fixed newstyle handshake with NBD_OPT_EXPORT_NAME, and one command. Numbers are big-endian. */
#include "md/client.h"

#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/nbd.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#define GREETING "NBDMAGICIHAVEOPT"
#define OPTION_MAGIC UINT64_C(0x49484156454f5054)

enum {
    FLAG_FIXED_NEWSTYLE = 1,
    FLAG_NO_ZEROES = 2,
    OPTION_EXPORT_NAME = 1,
    /* A handshake touches no store, so only a server that is stopped takes this long. */
    HANDSHAKE_SECONDS = 10,
};

struct __attribute__((packed)) greeting {
    char magic[sizeof GREETING - 1];
    uint16_t flags;
};

struct __attribute__((packed)) choice {
    uint32_t client_flags;
    uint64_t magic;
    uint32_t option;
    uint32_t name_length;
};

struct __attribute__((packed)) export
{
    uint64_t size;
    uint16_t flags;
};

static int receive(int socket, void *data, size_t length)
{
    ssize_t got = recv(socket, data, length, MSG_WAITALL);
    if (got < 0)
        return errno == EAGAIN ? -ETIMEDOUT : -errno;
    return (size_t)got == length ? 0 : -ECONNRESET;
}

static int transmit(int socket, const void *data, size_t length)
{
    return send(socket, data, length, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

static int limit_waits(int socket, time_t seconds)
{
    const struct timeval limit = {.tv_sec = seconds};
    return setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) == 0 ? 0 : -errno;
}

static int shake_hands(struct client *client)
{
    const uint16_t wanted = FLAG_FIXED_NEWSTYLE | FLAG_NO_ZEROES;
    struct greeting greeting;
    int error = receive(client->socket, &greeting, sizeof greeting);
    if (error)
        return error;
    if (memcmp(greeting.magic, GREETING, sizeof greeting.magic) != 0 ||
        (be16toh(greeting.flags) & wanted) != wanted)
        return -EPROTO;

    const struct choice choice = {htobe32(wanted), htobe64(OPTION_MAGIC), htobe32(OPTION_EXPORT_NAME), 0};
    struct export export = {0};
    error = transmit(client->socket, &choice, sizeof choice);
    if (!error)
        error = receive(client->socket, &export, sizeof export);
    client->size = be64toh(export.size);
    client->flags = be16toh(export.flags);
    return error;
}

/* Returns a socket whose waits are limited as a handshake's are. */
static int dial(const struct disk_home *home, const char *file)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct path path = home_file(home, file);
    size_t length = strlen(path.text);
    if (length >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path.text, length);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    int error = limit_waits(fd, HANDSHAKE_SECONDS);
    if (!error && connect(fd, (const struct sockaddr *)&address, sizeof address) != 0)
        error = -errno;
    if (error)
        close(fd);
    return error ? error : fd;
}

int client_connect(const struct disk_home *home, struct client *client)
{
    client->socket = dial(home, HOME_SOCKET);
    if (client->socket < 0)
        return client->socket;
    int error = shake_hands(client);
    if (!error)
        error = limit_waits(client->socket, 0);
    if (error)
        close(client->socket);
    return error;
}

static int send_command(const struct client *client, uint32_t type)
{
    const struct nbd_request request = {.magic = htobe32(NBD_REQUEST_MAGIC), .type = htobe32(type)};
    return transmit(client->socket, &request, sizeof request);
}

void client_leave(const struct client *client)
{
    (void)send_command(client, NBD_CMD_DISC);
    close(client->socket);
}

int client_flush(const struct disk_home *home)
{
    struct client client = {.socket = -1};
    int error = client_connect(home, &client);
    if (error)
        return error;
    struct nbd_reply reply = {0};
    error = send_command(&client, NBD_CMD_FLUSH);
    if (!error)
        error = receive(client.socket, &reply, sizeof reply);
    if (!error) /* NBD's errors have Linux's numbers */
        error = be32toh(reply.magic) == NBD_REPLY_MAGIC ? -(int)be32toh(reply.error) : -EPROTO;
    client_leave(&client);
    return error;
}

int client_resize(const struct disk_home *home, uint64_t memory, char *answer, size_t size)
{
    int fd = dial(home, HOME_RESIZE);
    if (fd < 0)
        return fd;
    int length = snprintf(answer, size, "%" PRIu64 "\n", memory);
    int error = transmit(fd, answer, (size_t)length);
    if (!error)
        error = limit_waits(fd, 0);
    ssize_t got = error ? 0 : recv(fd, answer, size, MSG_WAITALL);
    if (got < 0)
        error = -errno;
    close(fd);
    if (error || got == 0 || answer[got - 1] != '\n')
        return error ? error : -ECONNRESET;
    answer[got - 1] = '\0';
    return 0;
}
