#include "resize.h"

#include <errno.h>
#include <inttypes.h>
#include <nbdkit-plugin.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    BACKLOG = 8,
    MAX_REQUEST = 64,
    MAX_ANSWER = 1024,
    /* Callers are served in turn, so one that says nothing holds up the others for this long. */
    REQUEST_SECONDS = 2,
    /* The pause after an accept() that found no descriptor or no memory. */
    RETRY_MS = 100,
};

static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int listener = -1;
static const struct disk *served;
static pthread_t server;

/* What a killed server left. One that still listens is somebody's, and makes bind() fail. */
static void remove_stale_socket(void)
{
    struct stat status;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return;
    if (lstat(address.sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
        connect(probe, (const struct sockaddr *)&address, sizeof address) != 0 && errno == ECONNREFUSED)
        (void)unlink(address.sun_path);
    close(probe);
}

int resize_listen(const char *path)
{
    if (strlen(path) >= sizeof address.sun_path) {
        nbdkit_error("%s is longer than a socket's %zu bytes", path, sizeof address.sun_path - 1);
        return -1;
    }
    memcpy(address.sun_path, path, strlen(path));
    remove_stale_socket();
    /* Linux gives the file the mode that the socket has when it is bound. */
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
        bind(fd, (const struct sockaddr *)&address, sizeof address) == 0 && listen(fd, BACKLOG) == 0) {
        listener = fd;
        return 0;
    }
    nbdkit_error("cannot listen on %s: %s", path, strerror(errno));
    if (fd >= 0)
        close(fd);
    return -1;
}

/* False unless a whole line arrives: half of "512M" is a size too. */
static bool read_request(int caller, char *line, size_t size)
{
    const struct timeval limit = {.tv_sec = REQUEST_SECONDS};
    (void)setsockopt(caller, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    for (size_t length = 0; length < size && TEMP_FAILURE_RETRY(read(caller, &line[length], 1)) == 1;
         length++) {
        if (line[length] == '\n') {
            line[length] = '\0';
            return true;
        }
    }
    return false;
}

static void serve_caller(int caller)
{
    char request[MAX_REQUEST];
    char answer[MAX_ANSWER];
    uint64_t budget = 0;
    const char *refusal = read_request(caller, request, sizeof request)
                              ? disk_resize(served, request, &budget)
                              : "send a size and a newline";
    if (refusal)
        (void)snprintf(answer, sizeof answer, "error %.*s\n", (int)(sizeof answer - sizeof "error \n"),
                       refusal);
    else
        (void)snprintf(answer, sizeof answer, "ok %" PRIu64 "\n", budget);
    (void)send(caller, answer, strlen(answer), MSG_NOSIGNAL);
}

static void *serve(void *unused)
{
    (void)unused;
    for (;;) {
        int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (caller >= 0) {
            serve_caller(caller);
            close(caller);
        } else if (errno == EINVAL) { /* resize_end() has shut the socket down */
            return NULL;
        } else {
            (void)poll(NULL, 0, RETRY_MS);
        }
    }
}

int resize_start(const struct disk *disk)
{
    if (listener < 0)
        return 0;
    served = disk;
    int error = pthread_create(&server, NULL, serve, NULL);
    if (error) {
        served = NULL;
        nbdkit_error("cannot start a thread: %s", strerror(error));
    }
    return error ? -1 : 0;
}

void resize_end(void)
{
    if (listener < 0)
        return;
    (void)shutdown(listener, SHUT_RDWR);
    if (served)
        pthread_join(server, NULL);
    close(listener);
    listener = -1;
    (void)unlink(address.sun_path);
}
