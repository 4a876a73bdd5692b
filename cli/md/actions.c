/* The actions that change a disk. */
#include "md/actions.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "md/client.h"
#include "md/daemon.h"
#include "md/device.h"
#include "output.h"

/* How long a server gets to end once it has nothing left to write, or what it has is given up. */
enum { FORCED_STOP_SECONDS = 3, STOP_SECONDS = 120 };

/* The server runs in another directory, and `list` should name the file from anywhere. */
static int record_file(struct record *record, const char *file)
{
    size_t scheme = strspn(file, "abcdefghijklmnopqrstuvwxyz0123456789+");
    char directory[PATH_MAX] = "";
    bool relative = file[0] != '/' && strncmp(file + scheme, "://", 3) != 0;
    if (relative && !getcwd(directory, sizeof directory))
        return command_error(MD_COMMAND, "cannot find the working directory: %s", strerror(errno));
    if (snprintf(record->file, sizeof record->file, "%s%s%s", directory, relative ? "/" : "", file) >
        RECORD_MAX_FILE)
        return command_error(MD_COMMAND, "a file's name or URI has at most %d bytes", RECORD_MAX_FILE);
    return 0;
}

static int describe(const struct md_request *request, struct record *record)
{
    *record =
        (struct record){.size = request->size, .memory = request->memory, .read_only = request->read_only};
    (void)snprintf(record->type, sizeof record->type, "%s", request->type);
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return command_error(MD_COMMAND, "cannot get a random number: %s", strerror(errno));
    (void)snprintf(record->token, sizeof record->token, "quire-%s-%016" PRIx64, request->name, random);
    return request->file ? record_file(record, request->file) : 0;
}

static int check_name_is_free(const struct disk_home *home)
{
    struct record old;
    struct device device;
    if (server_pid(home) != 0)
        return command_error(MD_COMMAND, "a disk named %s exists already", home->name);
    if (record_read(home, &old) && device_find(&old, &device))
        return command_error(MD_COMMAND,
                             "the server of disk %s is dead, but %s is still attached: destroy it",
                             home->name, device.path);
    return 0;
}

int md_create(const struct disk_home *home, const struct md_request *request)
{
    if (check_name_is_free(home) != 0)
        return EXIT_FAILURE;
    home_clear(home); /* what a dead server left */

    /* The first record lets `list` show a disk that is starting, or whose `create` was interrupted. */
    struct record record;
    if (describe(request, &record) == 0 && record_write(home, &record) == 0 &&
        server_start(home, &record, &request->server) == 0 && record_write(home, &record) == 0) {
        puts(home_uri(home).text);
        return EXIT_SUCCESS;
    }
    if (server_stop(home, SIGKILL, -1) == SERVER_ENDED)
        (void)home_remove(home);
    return command_error(MD_COMMAND, "disk %s was not created", home->name);
}

static int read_running(const struct disk_home *home, struct record *record)
{
    if (record_read(home, record) && server_pid(home) != 0)
        return 0;
    return command_error(MD_COMMAND, "the server of disk %s is not running: destroy the disk", home->name);
}

int md_resize(const struct disk_home *home, const struct md_request *request)
{
    struct record record;
    if (read_running(home, &record) != 0 || server_resize(home, request->memory) != 0)
        return EXIT_FAILURE;
    record.memory = request->memory;
    return record_write(home, &record);
}

int md_attach(const struct disk_home *home, const struct md_request *request)
{
    (void)request;
    struct record record;
    struct device device;
    if (read_running(home, &record) != 0 || device_attach(home, &record, &device) != 0)
        return EXIT_FAILURE;
    uint64_t hidden = record.size % SECTOR;
    if (hidden)
        command_error(MD_COMMAND,
                      "%s shows %" PRIu64 " of the disk's %" PRIu64 " bytes, since a device has only whole "
                      "sectors of %d; to reach the last %" PRIu64 ", pad the disk to %" PRIu64 " bytes",
                      device.path, record.size - hidden, record.size, SECTOR, hidden,
                      record.size - hidden + SECTOR);
    puts(device.path);
    return EXIT_SUCCESS;
}

/* While the server runs, a failed write can be tried again. So that comes before the point of no return. */
static int write_out(const struct disk_home *home)
{
    int error = client_flush(home);
    if (!error)
        return 0;
    show_log(home_file(home, HOME_LOG).text);
    return command_error(MD_COMMAND,
                         "cannot write disk %s out: %s; it still runs, so mend its store and try again, or "
                         "give up what is unwritten with --force",
                         home->name, strerror(-error));
}

static int stop(const struct disk_home *home, bool may_kill)
{
    enum server_fate fate = server_stop(home, SIGTERM, may_kill ? FORCED_STOP_SECONDS : STOP_SECONDS);
    if (fate == SERVER_STILL_RUNS && may_kill)
        fate = server_stop(home, SIGKILL, STOP_SECONDS);
    if (fate == SERVER_ENDED)
        return 0;
    return command_error(MD_COMMAND, "the server of disk %s %s", home->name,
                         fate == SERVER_UNREACHABLE ? "cannot be signalled from here"
                                                    : "has not ended yet: try again, or use --force");
}

int md_destroy(const struct disk_home *home, const struct md_request *request)
{
    struct record record;
    (void)record_read(home, &record);
    bool running = server_pid(home) != 0;
    bool keeps_data = record.file[0] && !record.read_only;
    bool at_stake = running && keeps_data;
    bool careful = at_stake && !request->force;

    if (device_detach(home, &record, !careful) != 0 || (careful && write_out(home) != 0) ||
        stop(home, !careful) != 0)
        return EXIT_FAILURE;

    int status = EXIT_SUCCESS;
    if (keeps_data && !server_ended_cleanly(home)) {
        show_log(home_file(home, HOME_LOG).text);
        command_error(MD_COMMAND, "the server of disk %s %s: changes since the last flush may be lost",
                      home->name, running ? "could not write everything out" : "had died");
        status = at_stake ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    return home_remove(home) == 0 ? status : EXIT_FAILURE;
}
