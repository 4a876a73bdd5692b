#include "cli/run/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <quire.h>

#include "md/home.h"
#include "output.h"
#include "run/ledger.h"

#define LEAST_MEMORY (4 * MIB)

void run_print_help(void)
{
    printf("Usage: " RUN_COMMAND " [OPTION...] [--] PROGRAM [ARGUMENT...]\n\n"
           "Runs a program with its heap in a fixed amount of memory. Cold pages are compressed, and then\n"
           "swapped to a file. It needs no privilege, and no change to the program.\n\n"
           "Options:\n"
           "  --memory SIZE      one budget for the program and all that it starts\n"
           "                     (default: most of the container's limit)\n"
           "  --swap-dir DIR     where swap files are made (default: /var/tmp)\n"
           "  --swap-limit SIZE  the most swap; 0 is none (default: no limit)\n"
           "  --compress KIND    lz4, zstd or off (default: lz4)\n"
           "  --map GLOB         serve read-only mappings of matching files from the budget too\n"
           "  --name NAME        let `quire stat NAME` watch it\n"
           "  --summary          say what happened, on standard error, at the end\n"
           "  -h, --help         print this\n\n"
           "The exit status is the program's, or 125 for a failure of this command, 126 for a program that\n"
           "cannot be run, and 127 for one that was not found.\n\n"
           "Examples:\n"
           "  " RUN_COMMAND " --memory 256M -- python3 job.py\n"
           "  " RUN_COMMAND " --summary --map '*.npy' -- python3 job.py\n");
}

static int parse_size(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *size)
{
    if (quire_parse_size(text, size))
        return usage_error(RUN_COMMAND, "%s needs a size such as 256M, not '%s'", option, text);
    if (*size < least || *size > most)
        return usage_error(RUN_COMMAND, "%s must be from %s to %s, not '%s'", option, size_text(least).text,
                           size_text(most).text, text);
    return 0;
}

/* The library sees a file's absolute path, and the program may change directory. */
static int add_glob(struct run_options *options, const char *glob)
{
    char directory[PATH_MAX] = "";
    char *joined = NULL;

    if (!glob[0] || strchr(glob, '\n'))
        return usage_error(RUN_COMMAND, "--map needs a pattern of one line, such as '*.npy'");
    if (strchr(glob, '/') && glob[0] != '/' && glob[0] != '*' && !getcwd(directory, sizeof directory))
        return command_error(RUN_COMMAND, "cannot find the current directory: %s", strerror(errno));
    if (asprintf(&joined, "%s%s%s%s\n", options->globs ? options->globs : "", directory,
                 directory[0] && directory[1] ? "/" : "", glob + (strncmp(glob, "./", 2) == 0 ? 2 : 0)) < 0)
        return command_error(RUN_COMMAND, "out of memory");
    free(options->globs);
    options->globs = joined;
    return 0;
}

static int take_option(int option, char **argv, struct run_options *options)
{
    switch (option) {
    case 'm':
        return parse_size("--memory", optarg, LEAST_MEMORY, QUIRE_MAX_BUDGET, &options->memory);
    case 'l':
        return parse_size("--swap-limit", optarg, 0, QUIRE_MAX_SIZE, &options->swap_limit);
    case 'd':
        options->swap_dir = optarg;
        return 0;
    case 'c':
        options->compress = optarg;
        if (strcmp(optarg, "lz4") == 0 || strcmp(optarg, "zstd") == 0 || strcmp(optarg, "off") == 0)
            return 0;
        return usage_error(RUN_COMMAND, "--compress is lz4, zstd or off, not '%s'", optarg);
    case 'g':
        return add_glob(options, optarg);
    case 'n':
        options->name = optarg;
        if (is_disk_name(optarg))
            return 0;
        return usage_error(RUN_COMMAND, "--name takes up to %d letters, digits, '_', '-' and '.', not '%s'",
                           MD_MAX_NAME, optarg);
    case 's':
        options->summary = true;
        return 0;
    case 'h':
        options->help = true;
        return 0;
    default:
        return option_error(RUN_COMMAND, option, argv);
    }
}

bool run_options_parse(int argc, char **argv, struct run_options *options)
{
    static const struct option known[] = {{"memory", required_argument, NULL, 'm'},
                                          {"swap-dir", required_argument, NULL, 'd'},
                                          {"swap-limit", required_argument, NULL, 'l'},
                                          {"compress", required_argument, NULL, 'c'},
                                          {"map", required_argument, NULL, 'g'},
                                          {"name", required_argument, NULL, 'n'},
                                          {"summary", no_argument, NULL, 's'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};

    *options = (struct run_options){.swap_limit = NO_SWAP_LIMIT, .swap_dir = "/var/tmp"};
    for (int option; (option = getopt_long(argc, argv, "+:h", known, NULL)) != -1;) {
        if (take_option(option, argv, options))
            return false;
    }
    options->program = argv + optind;
    if (optind == argc && !options->help)
        usage_error(RUN_COMMAND, "name a program to run");
    return optind < argc || options->help;
}
