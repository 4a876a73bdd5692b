#include "cli/run/watch.h"

#include <inttypes.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "output.h"
#include "run/layout.h"

static void print_advice(FILE *out, const struct ledger *ledger)
{
    if (ledger->ran_short)
        (void)fprintf(out, "  more memory  would have helped: memory and swap ran out\n");
    else if (!ledger->totals[TOTAL_EVICTIONS])
        (void)fprintf(out, "  more memory  would not have helped\n");
    else if (ledger->peaks[LEVEL_HEAP] <= ledger->memory)
        (void)fprintf(out, "  more memory  would have helped: pages were evicted\n");
    else
        (void)fprintf(out, "  more memory  would have helped: about %s holds the whole heap\n",
                      size_text(ledger->peaks[LEVEL_HEAP]).text);
}

void watch_print_summary(struct ledger *ledger)
{
    struct error_message message;

    message_begin(&message);
    FILE *out = message.out;
    ledger_lock(ledger);
    (void)fprintf(out, "quire run: summary\n  peak         %s of %s, in %" PRIu32 " %s that paged\n",
                  size_text(ledger->peaks[LEVEL_USED]).text, size_text(ledger->memory).text,
                  ledger->processes, ledger->processes == 1 ? "process" : "processes");
    (void)fprintf(out, "  compressed   %s at most, into %s\n",
                  size_text(ledger->peaks[LEVEL_COMPRESSED]).text,
                  size_text(ledger->peaks[LEVEL_PACKED]).text);
    (void)fprintf(out, "  swapped      %s at most; %s written, %s read\n",
                  size_text(ledger->peaks[LEVEL_DISK]).text, size_text(ledger->totals[TOTAL_WRITTEN]).text,
                  size_text(ledger->totals[TOTAL_READ]).text);
    (void)fprintf(out, "  faults       %" PRIu64 ", which took %.2f s\n", ledger->totals[TOTAL_FAULTS],
                  (double)ledger->fault_nanoseconds / 1e9);
    (void)fprintf(out, "  not paged    code, stacks, static data, and each process's first 4 MiB\n");
    for (enum unpaged reason = 0; reason < UNPAGED_REASONS; reason++) {
        if (ledger->unpaged >> reason & 1)
            (void)fprintf(out, "               %s\n", unpaged_text(reason));
    }
    print_advice(out, ledger);
    ledger_unlock(ledger);
    message_end(&message);
}

static socklen_t address_of(const char *name, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length =
        snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "quire-run/%u/%.64s", geteuid(), name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

/* An abstract socket has no permissions. */
static bool is_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid();
}

int watch_listen(const char *name)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || (bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    (void)close(fd);
    return -1;
}

int watch_connect(const char *name)
{
    struct sockaddr_un address;
    socklen_t size = address_of(name, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || (connect(fd, (struct sockaddr *)&address, size) == 0 && is_same_user(fd)))
        return fd;
    (void)close(fd);
    return -1;
}

static size_t format_counters(struct ledger *ledger, char *text, size_t size)
{
    uint64_t page = ledger->page_size;
    uint64_t used = ledger_sum(ledger, LEVEL_USED);
    uint64_t packed = ledger_sum(ledger, LEVEL_PACKED);
    const struct {
        const char *name;
        uint64_t value;
    } counters[] = {
        {"budget", ledger->memory},
        {"page_size", page},
        {"resident_pages", (used - packed) / page},
        {"free_pages", (ledger->memory - least(used, ledger->memory)) / page},
        {"dirty_pages", 0}, /* it counts pages of files, which are mapped read-only */
        {"pinned_pages", ledger_sum(ledger, LEVEL_PINNED) / page},
        {"swapped_pages", ledger_sum(ledger, LEVEL_SWAPPED) / page},
        {"compressed_pages", ledger_sum(ledger, LEVEL_COMPRESSED) / page},
        {"compressed_bytes", packed},
        {"hits_total", ledger->totals[TOTAL_HITS]},
        {"misses_total", ledger->totals[TOTAL_MISSES]},
        {"evictions_total", ledger->totals[TOTAL_EVICTIONS]},
        {"backing_read_bytes_total", ledger->totals[TOTAL_READ]},
        {"backing_write_bytes_total", ledger->totals[TOTAL_WRITTEN]},
        {"map_faults_total", ledger->totals[TOTAL_FAULTS]},
        {"io_errors_total", ledger->totals[TOTAL_ERRORS]},
    };
    size_t length = 0;

    for (size_t i = 0; i < COUNT_OF(counters); i++)
        length += (size_t)snprintf(text + length, size - length, "quire_%s %" PRIu64 "\n", counters[i].name,
                                   counters[i].value);
    return length;
}

void watch_answer(int listener, struct ledger *ledger)
{
    char text[2048];
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0)
        return;
    ledger_lock(ledger);
    size_t length = format_counters(ledger, text, sizeof text);
    ledger_unlock(ledger);
    if (is_same_user(fd))
        (void)send(fd, text, length, MSG_NOSIGNAL);
    (void)close(fd);
}
