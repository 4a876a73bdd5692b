/* `quire md list`. It takes no lock, so that a slow create or destroy does not hold it up. */
#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "md/actions.h"
#include "md/device.h"
#include "md/link.h"
#include "output.h"

#define ROW "%-*s  %-6s  %-8s  %10s  %10s  %-4s  %-11s  "

struct entry {
    struct disk_home home;
    struct record record;
    struct device device;
    bool attached;
    pid_t pid;
    const char *state;
};

static bool look_up(const char *name, struct entry *entry)
{
    if (!home_find(name, &entry->home))
        return false;
    (void)record_read(&entry->home, &entry->record);
    entry->attached = device_find(&entry->record, &entry->device);
    entry->pid = server_pid(&entry->home);
    if (entry->pid == 0)
        entry->state = "dead";
    else if (entry->attached && link_is_broken(&entry->home))
        entry->state = "broken";
    else
        entry->state = access(home_file(&entry->home, HOME_READY).text, F_OK) == 0 ? "running" : "starting";
    return true;
}

static void print_row(const struct entry *entry, int name_width)
{
    const struct record *record = &entry->record;
    printf(ROW, name_width, entry->home.name, record->type[0] ? record->type : "-", entry->state,
           size_text(record->size).text, size_text(record->memory).text, record->read_only ? "ro" : "rw",
           entry->attached ? entry->device.path : "-");
    print_text(stdout, record->file[0] ? record->file : "-");
    putchar('\n');
}

static void print_member(const char *name, const char *text)
{
    printf(", \"%s\": ", name);
    print_json_string(stdout, text && text[0] ? text : NULL);
}

static void print_object(const struct entry *entry, bool first)
{
    const struct record *record = &entry->record;
    printf("%s\n  {\"name\": \"%s\"", first ? "" : ",", entry->home.name);
    print_member("type", record->type);
    print_member("state", entry->state);
    printf(", \"size\": %" PRIu64 ", \"memory\": %" PRIu64 ", \"read_only\": %s", record->size,
           record->memory, record->read_only ? "true" : "false");
    print_member("file", record->file);
    print_member("uri", home_uri(&entry->home).text);
    print_member("device", entry->attached ? entry->device.path : NULL);
    print_member("log", home_file(&entry->home, HOME_LOG).text);
    if (entry->pid > 0)
        printf(", \"pid\": %d}", entry->pid);
    else
        printf(", \"pid\": null}");
}

static int names_a_disk(const struct dirent *entry)
{
    return is_disk_name(entry->d_name);
}

int md_list(const struct md_request *request)
{
    struct path root;
    struct dirent **names;
    if (home_root(&root) != 0)
        return EXIT_FAILURE;
    int count = scandir(root.text, &names, names_a_disk, versionsort);
    if (count < 0)
        return command_error(MD_COMMAND, "cannot read %s: %s", root.text, strerror(errno));

    int width = (int)strlen("NAME");
    for (int i = 0; i < count; i++) {
        if ((int)strlen(names[i]->d_name) > width)
            width = (int)strlen(names[i]->d_name);
    }
    if (request->json)
        putchar('[');
    else
        printf(ROW "FILE\n", width, "NAME", "TYPE", "STATE", "SIZE", "MEMORY", "MODE", "DEVICE");
    int shown = 0;
    for (int i = 0; i < count; i++) {
        struct entry entry;
        bool exists = look_up(names[i]->d_name, &entry);
        if (exists && request->json)
            print_object(&entry, shown++ == 0);
        else if (exists)
            print_row(&entry, width);
        free(names[i]);
    }
    free(names);
    if (request->json)
        puts(shown ? "\n]" : "]");
    return EXIT_SUCCESS;
}
