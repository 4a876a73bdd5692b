#include "stop.h"

#include <dirent.h>
#include <fcntl.h>
#include <nbdkit-plugin.h>
#include <netinet/in.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    QUIT_SIGNALS = 4,
    MAX_LISTENERS = 16,
    /* The sweep is repeated, for a client that was being accepted as the signal came. */
    SWEEP_INTERVAL_NS = 10000000,
};

union address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_storage storage;
};

static const int quit_signals[QUIT_SIGNALS] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
static struct sigaction nbdkit_actions[QUIT_SIGNALS];
static union address listeners[MAX_LISTENERS];
static size_t listener_count;
static pthread_t watcher;
static sem_t wake;
static atomic_bool ending;

static void on_quit_signal(int number)
{
    int saved = errno;
    for (size_t i = 0; i < QUIT_SIGNALS; i++) {
        if (quit_signals[i] == number)
            nbdkit_actions[i].sa_handler(number);
    }
    sem_post(&wake);
    errno = saved;
}

/* nbdkit shows a plugin no socket, so they are found among the process's descriptors. */
static void each_socket(void (*visit)(int socket, const union address *local, bool listening))
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int listening;
        socklen_t length = sizeof listening;
        int fd = entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);
        /* Only a socket may be duplicated: closing a file's descriptor would drop the POSIX locks on it. */
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &length) != 0)
            continue;
        /* The duplicate stays what it is, should the number be closed and used again meanwhile. */
        int socket = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (socket < 0)
            continue;
        union address local = {.storage = {0}};
        length = sizeof local;
        if (getsockname(socket, &local.any, &length) == 0)
            visit(socket, &local, listening);
        close(socket);
    }
    closedir(descriptors);
}

static void note_listener(int socket, const union address *local, bool listening)
{
    (void)socket;
    if (listening && listener_count < MAX_LISTENERS)
        listeners[listener_count++] = *local;
}

/* An accepted socket has its listener's address; on IP only its port, since a listener may take any host. */
static bool came_from(const union address *local, const union address *listener)
{
    if (local->any.sa_family != listener->any.sa_family)
        return false;
    if (local->any.sa_family == AF_INET)
        return local->ipv4.sin_port == listener->ipv4.sin_port;
    if (local->any.sa_family == AF_INET6)
        return local->ipv6.sin6_port == listener->ipv6.sin6_port;
    return memcmp(&local->storage, &listener->storage, sizeof local->storage) == 0;
}

static void dismiss_client(int socket, const union address *local, bool listening)
{
    for (size_t i = 0; i < listener_count && !listening; i++) {
        if (came_from(local, &listeners[i]))
            (void)shutdown(socket, SHUT_RD);
    }
}

static void *watch(void *unused)
{
    (void)unused;
    while (sem_wait(&wake) != 0)
        continue;
    while (!atomic_load(&ending)) {
        each_socket(dismiss_client);
        (void)nanosleep(&(struct timespec){.tv_nsec = SWEEP_INTERVAL_NS}, NULL);
    }
    return NULL;
}

int stop_watch_start(void)
{
    each_socket(note_listener);
    sem_init(&wake, 0, 0);
    int error = pthread_create(&watcher, NULL, watch, NULL);
    if (error) {
        nbdkit_error("cannot start a thread: %s", strerror(error));
        return -1;
    }
    for (size_t i = 0; i < QUIT_SIGNALS; i++) {
        struct sigaction *theirs = &nbdkit_actions[i];
        (void)sigaction(quit_signals[i], NULL, theirs);
        if (theirs->sa_handler == SIG_DFL || theirs->sa_handler == SIG_IGN || (theirs->sa_flags & SA_SIGINFO))
            continue;
        struct sigaction ours = *theirs;
        ours.sa_handler = on_quit_signal;
        (void)sigaction(quit_signals[i], &ours, NULL);
    }
    return 0;
}

void stop_watch_end(void)
{
    for (size_t i = 0; i < QUIT_SIGNALS; i++)
        (void)sigaction(quit_signals[i], &nbdkit_actions[i], NULL);
    atomic_store(&ending, true);
    sem_post(&wake);
    pthread_join(watcher, NULL);
}
