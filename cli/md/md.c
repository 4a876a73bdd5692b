/* `quire md`: reads the command line, and runs one action. */
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <quire.h>

#include "commands.h"
#include "md/actions.h"
#include "output.h"

static const char help[] =
    "Usage: quire md create NAME [OPTION...]   start a disk, and print its NBD URI\n"
    "       quire md list [--json]             show your disks\n"
    "       quire md attach NAME               print a block device for the disk (as root)\n"
    "       quire md resize NAME --memory SIZE change the budget of a running disk\n"
    "       quire md destroy NAME [--force]    detach the disk, write it out and stop it\n\n"
    "A name has up to 32 letters, digits, '_', '-' and '.', and starts with a letter or digit.\n\n"
    "Options of create:\n"
    "  --type malloc      memory with no swap: writes fail when the budget is full\n"
    "         swap        memory that spills to swap; the default with --size alone\n"
    "         vnode       a cache in front of --file, which implies this type\n"
    "         null        reads zeros, and discards writes\n"
    "  --size SIZE        such as 512M or 1.5G; an image is created or grown to it\n"
    "  --memory SIZE      the budget: by default all of a malloc disk, else a quarter of\n"
    "                     the machine's memory\n"
    "  --compress KIND    lz4 or zstd: compress the cold pages of a malloc or swap disk\n"
    "                     within its budget; off by default\n"
    "  --file PATH|URI    an image, a block device or an NBD export\n"
    "  --read-only\n"
    "  --reserve          claim all the space now, so that no write runs out of it\n"
    "  --settings TEXT    Quire's settings, such as swap_dir=/scratch,swap_limit=8G\n"
    "  --timeout SECONDS  how long an NBD export may be silent or away (30)\n\n"
    "resize returns once the memory is given back, and changes nothing if what the disk\n"
    "holds cannot leave. A disk can grow to the machine's memory, or its max_budget setting.\n\n"
    "destroy refuses a disk that is mounted, and one that cannot be written out;\n"
    "--force gives up the unwritten changes.\n\n"
    "Examples:\n"
    "  uri=$(quire md create scratch --size 8G --memory 1G) && nbdinfo \"$uri\"\n"
    "  quire md create vm --file disk.img --memory 512M\n"
    "  quire md create zram --type malloc --size 4G --memory 1G --compress lz4\n"
    "  mkfs.ext4 \"$(quire md attach scratch)\"\n"
    "  quire stat scratch 1\n"
    "  quire md resize scratch --memory 256M\n"
    "  quire md destroy scratch\n";

static const struct option create_options[] = {
    {"type", required_argument, NULL, 't'},
    {"size", required_argument, NULL, 's'},
    {"memory", required_argument, NULL, 'm'},
    {"file", required_argument, NULL, 'f'},
    {"read-only", no_argument, NULL, 'r'},
    {"reserve", no_argument, NULL, 'R'},
    {"settings", required_argument, NULL, 'S'},
    {"timeout", required_argument, NULL, 'T'},
    {"compress", required_argument, NULL, 'c'},
    {"help", no_argument, NULL, 'h'},
    {0},
};
static const struct option list_options[] = {
    {"json", no_argument, NULL, 'j'}, {"help", no_argument, NULL, 'h'}, {0}};
static const struct option attach_options[] = {{"help", no_argument, NULL, 'h'}, {0}};
static const struct option resize_options[] = {
    {"memory", required_argument, NULL, 'm'}, {"help", no_argument, NULL, 'h'}, {0}};
static const struct option destroy_options[] = {
    {"force", no_argument, NULL, 'F'}, {"help", no_argument, NULL, 'h'}, {0}};

static const struct action {
    const char *name;
    const struct option *options;
    int (*change)(const struct disk_home *home, const struct md_request *request); /* NULL for list */
} actions[] = {
    {"create", create_options, md_create},    {"list", list_options, NULL},
    {"attach", attach_options, md_attach},    {"resize", resize_options, md_resize},
    {"destroy", destroy_options, md_destroy},
};

static int print_help(void)
{
    (void)fputs(help, stdout);
    return finish_output(MD_COMMAND, EXIT_SUCCESS);
}

static int take_size(const char *option, const char *text, uint64_t *size)
{
    if (quire_parse_size(text, size) == 0 && *size > 0)
        return 0;
    return usage_error(MD_COMMAND, "%s takes a size above 0, such as 512M or 1.5G, not '%s'", option, text);
}

static int take_type(const char *text, struct md_request *request)
{
    static const char *const types[] = {"malloc", "swap", "vnode", "null"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcasecmp(text, types[i]) == 0) {
            request->type = types[i];
            return 0;
        }
    }
    return usage_error(MD_COMMAND, "unknown type '%s': use malloc, swap, vnode or null", text);
}

static int take_compression(const char *text, struct md_request *request)
{
    request->server.compress = text;
    if (strcasecmp(text, "lz4") == 0 || strcasecmp(text, "zstd") == 0 || strcasecmp(text, "off") == 0)
        return 0;
    return usage_error(MD_COMMAND, "unknown compression '%s': use lz4, zstd or off", text);
}

static int take_option(int option, char **argv, struct md_request *request)
{
    switch (option) {
    case 't':
        return take_type(optarg, request);
    case 's':
        return take_size("--size", optarg, &request->size);
    case 'm':
        return take_size("--memory", optarg, &request->memory);
    case 'c':
        return take_compression(optarg, request);
    case 'f':
        request->file = optarg;
        return optarg[0] ? 0 : usage_error(MD_COMMAND, "--file is empty");
    case 'r':
        request->read_only = true;
        return 0;
    case 'R':
        request->server.reserve = true;
        return 0;
    case 'S':
        request->server.settings = optarg;
        return 0;
    case 'T':
        request->server.timeout = optarg;
        return 0;
    case 'j':
        request->json = true;
        return 0;
    case 'F':
        request->force = true;
        return 0;
    default:
        return option_error(MD_COMMAND, option, argv);
    }
}

static int settle_type(struct md_request *request)
{
    if (!request->type)
        request->type = request->file ? "vnode" : "swap";
    bool vnode = strcmp(request->type, "vnode") == 0;
    if (vnode && !request->file)
        return usage_error(MD_COMMAND, "a vnode disk needs --file");
    if (!vnode && request->file)
        return usage_error(MD_COMMAND, "a %s disk takes no --file", request->type);
    if (!vnode && request->size == 0)
        return usage_error(MD_COMMAND, "the disk needs --size, or --file");
    return 0;
}

static int change_disk(const struct action *action, struct md_request *request)
{
    if (!is_disk_name(request->name))
        return usage_error(MD_COMMAND,
                           "'%.80s' is not a name: use up to %d letters, digits, '_', '-' and '.', with a "
                           "letter or digit first",
                           request->name, MD_MAX_NAME);
    bool creating = action->change == md_create;
    if (creating && settle_type(request) != 0)
        return EXIT_USAGE;
    if (action->change == md_resize && request->memory == 0)
        return usage_error(MD_COMMAND, "resize needs --memory");
    struct disk_home home;
    if (home_lock(request->name, creating, &home) != 0)
        return EXIT_FAILURE;
    int status = action->change(&home, request);
    home_unlock(&home);
    return status;
}

static int run_action(const struct action *action, int argc, char **argv)
{
    struct md_request request = {0};
    for (int option; (option = getopt_long(argc, argv, ":h", action->options, NULL)) != -1;) {
        if (option == 'h')
            return print_help();
        if (take_option(option, argv, &request) != 0)
            return EXIT_USAGE;
    }
    int names = action->change ? 1 : 0;
    if (argc - optind < names)
        return usage_error(MD_COMMAND, "%s needs a disk's name", action->name);
    if (argc - optind > names)
        return usage_error(MD_COMMAND, "unexpected argument '%s'", argv[optind + names]);
    request.name = argv[optind];
    return finish_output(MD_COMMAND, action->change ? change_disk(action, &request) : md_list(&request));
}

int md_main(int argc, char **argv)
{
    if (argc < 2)
        return usage_error(MD_COMMAND, "give an action: create, list, attach, resize or destroy");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_help();
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        if (strcmp(argv[1], actions[i].name) == 0)
            return run_action(&actions[i], argc - 1, argv + 1);
    }
    return usage_error(MD_COMMAND, "unknown action '%s': use create, list, attach, resize or destroy",
                       argv[1]);
}
