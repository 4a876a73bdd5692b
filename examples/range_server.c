/*
 * Serves ranges of a file over a Unix socket, from one thread that never waits for the disk. A client sends
 * lines of "OFFSET LENGTH". Each gets a line with a count of bytes and then those bytes, or a line that
 * starts with "error". The bytes go from the cache's own pages to the socket, through a pin.
 */
#include <quire.h>

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { CLIENTS_MOST = 256, PIECE = 32 << 10, LINE = 256 };

/* A client has one operation at most, so the queue is never full. */
struct client {
    int fd; /* 0 while the entry is free */
    struct quire_operation pin;
    uint64_t next, end; /* what is still to be pinned */
    const char *unsent;
    size_t unsent_length;
    size_t request_length;
    char request[LINE], reply[LINE];
};

static struct client clients[CLIENTS_MOST];
static quire_object *file;
static quire_queue *queue;
static int poller;

static int check(int result, const char *cause)
{
    if (result >= 0)
        return result;
    fprintf(stderr, "range_server: %s\n", cause ? cause : quire_last_error());
    exit(1);
}

/* The next event is the last, so a client whose pin is pending is left alone. */
static void watch(struct client *client, uint32_t events)
{
    epoll_ctl(poller, EPOLL_CTL_MOD, client->fd,
              &(struct epoll_event){events | EPOLLONESHOT, {.ptr = client}});
}

static void dismiss(struct client *client)
{
    quire_unpin(&client->pin.span);
    close(client->fd);
    *client = (struct client){0};
}

static void answer(struct client *client, const char *line)
{
    uint64_t size = (uint64_t)quire_size(file);
    char *rest = NULL;
    uint64_t offset = strtoull(line, &rest, 10);
    const char *second = rest;
    uint64_t length = strtoull(second, &rest, 10);
    bool is_good = rest > second && !rest[strspn(rest, " \r")] && !strchr(line, '-');

    client->next = is_good && offset < size ? offset : size;
    client->end = length < size - client->next ? client->next + length : size;
    if (is_good)
        snprintf(client->reply, LINE, "%llu\n", (unsigned long long)(client->end - client->next));
    else
        snprintf(client->reply, LINE, "error: a request is OFFSET LENGTH\n");
    client->unsent = client->reply;
    client->unsent_length = strlen(client->reply);
}

/* Each of these three gives false if the client has to wait, or has gone. */

static bool take_request(struct client *client)
{
    char *newline = memchr(client->request, '\n', client->request_length);

    if (newline) {
        *newline = '\0';
        answer(client, client->request);
        client->request_length -= (size_t)(newline + 1 - client->request);
        memmove(client->request, newline + 1, client->request_length);
        return true;
    }
    ssize_t got = read(client->fd, client->request + client->request_length, LINE - client->request_length);
    if (got > 0)
        client->request_length += (size_t)got;
    else if (got < 0 && errno == EAGAIN)
        watch(client, EPOLLIN);
    else
        dismiss(client);
    return got > 0;
}

static bool send_some(struct client *client)
{
    ssize_t sent = send(client->fd, client->unsent, client->unsent_length, MSG_NOSIGNAL);

    if (sent < 0) {
        errno == EAGAIN ? watch(client, EPOLLOUT) : dismiss(client);
        return false;
    }
    client->unsent += sent;
    client->unsent_length -= (size_t)sent;
    if (!client->unsent_length)
        quire_unpin(&client->pin.span);
    return true;
}

/* The count has been sent by now, so all that a failure can do is to hang up. */
static bool take_pin(struct client *client)
{
    if (client->pin.result < 0) {
        fprintf(stderr, "range_server: %s\n", client->pin.error);
        dismiss(client);
        return false;
    }
    client->unsent = client->pin.span.data;
    client->unsent_length = client->pin.span.length;
    client->next += client->pin.span.length;
    return true;
}

static bool pin_next(struct client *client)
{
    client->pin = (struct quire_operation){
        .op = QUIRE_OP_PIN,
        .object = file,
        .offset = client->next,
        .length = client->end - client->next < PIECE ? client->end - client->next : PIECE,
        .user_data = client,
    };
    return check(quire_submit(queue, &client->pin), NULL) == 1 && take_pin(client);
}

static void serve(struct client *client)
{
    while (client->unsent_length        ? send_some(client)
           : client->next < client->end ? pin_next(client)
                                        : take_request(client))
        continue;
}

static void admit(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    struct client *client = clients;

    while (client < clients + CLIENTS_MOST && client->fd)
        client++;
    if (fd > 0 && client < clients + CLIENTS_MOST) {
        client->fd = fd;
        epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.ptr = client}});
    } else if (fd >= 0) {
        close(fd);
    }
}

static void reap(void)
{
    struct quire_operation *done = NULL;

    /* One at a time, since a message holds only until the queue's next call. */
    while (check(quire_reap(queue, &done, 1, 0), NULL))
        if (take_pin(done->user_data))
            serve(done->user_data);
}

static int listen_on(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    check(strlen(path) < sizeof address.sun_path ? 0 : -1, "the socket's path is too long");
    memcpy(address.sun_path, path, strlen(path));
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, SOMAXCONN)) {
        fprintf(stderr, "range_server: cannot listen on %s: %s\n", path, strerror(errno));
        exit(1);
    }
    return fd;
}

int main(int argc, char **argv)
{
    struct quire_object_options options = {.struct_size = sizeof options, .map_size = QUIRE_TO_END};
    quire_cache *cache = NULL;
    uint64_t budget = 0;

    if (argc < 3 || argc > 4) {
        fputs("usage: range_server FILE SOCKET [BUDGET]\n", stderr);
        return 2;
    }
    check(quire_parse_size(argc > 3 ? argv[3] : "64M", &budget), NULL);
    check(quire_create(budget, NULL, &cache), NULL);
    check(quire_open(cache, argv[1], O_RDONLY, &options, &file), NULL);
    check(quire_queue_create(cache, CLIENTS_MOST, &queue), NULL);
    poller = check(epoll_create1(EPOLL_CLOEXEC), "cannot make an epoll descriptor");

    int listener = listen_on(argv[2]);
    epoll_ctl(poller, EPOLL_CTL_ADD, listener, &(struct epoll_event){EPOLLIN, {.ptr = &listener}});
    epoll_ctl(poller, EPOLL_CTL_ADD, check(quire_queue_fd(queue), NULL),
              &(struct epoll_event){EPOLLIN, {.ptr = queue}});
    for (;;) {
        struct epoll_event event;

        if (epoll_wait(poller, &event, 1, -1) != 1)
            continue;
        if (event.data.ptr == &listener)
            admit(listener);
        else if (event.data.ptr == queue)
            reap();
        else
            serve(event.data.ptr);
    }
}
