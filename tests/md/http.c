#include "md/http.h"

#include "support/support.h"

#include <inttypes.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/socket.h>

#define RANGE "Range: bytes="

struct site {
    int listener;
    uint64_t size;
    uint64_t tag;
};

static void answer(const struct site *site, FILE *client)
{
    char line[1024];
    uint64_t first = 0;
    uint64_t last = site->size - 1;
    bool head = fgets(line, sizeof line, client) && strncmp(line, "HEAD", strlen("HEAD")) == 0;
    while (fgets(line, sizeof line, client) && line[0] != '\r') {
        if (strncmp(line, RANGE, strlen(RANGE)) != 0)
            continue;
        char *dash;
        first = strtoull(line + strlen(RANGE), &dash, 10);
        uint64_t asked = strtoull(dash + 1, NULL, 10);
        last = asked < last ? asked : last;
    }
    size_t length = last - first + 1;
    int fd = fileno(client);
    dprintf(fd, "HTTP/1.1 %s\r\nConnection: close\r\nAccept-Ranges: bytes\r\nContent-Length: %zu\r\n",
            head ? "200 OK" : "206 Partial Content", length);
    if (head) {
        dprintf(fd, "\r\n");
        return;
    }
    dprintf(fd, "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n\r\n", first, last, site->size);
    void *body = test_alloc(length);
    pattern_fill(body, length, first, site->tag);
    (void)send(fd, body, length, 0);
    free(body);
}

static void serve(void *argument)
{
    const struct site *site = argument;
    (void)signal(SIGPIPE, SIG_IGN);
    for (;;) {
        FILE *client = fdopen(accept(site->listener, NULL, NULL), "r");
        expect(client);
        answer(site, client);
        (void)fclose(client);
    }
}

pid_t http_start(uint64_t size, uint64_t tag, uint16_t *port)
{
    struct site site = {socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), size, tag};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    if (bind(site.listener, (struct sockaddr *)&address, length) != 0)
        skip_because("there is no loopback interface: %s", strerror(errno));
    expect_ok(listen(site.listener, SOMAXCONN));
    expect_ok(getsockname(site.listener, (struct sockaddr *)&address, &length));
    *port = ntohs(address.sin_port);
    pid_t server = child_start(serve, &site);
    close(site.listener);
    return server;
}
