/* The `quire` command: picks a subcommand. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <quire.h>

#include "../plugins/common/descriptors.h"
#include "commands.h"
#include "output.h"

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"bench", bench_main, "measure Quire beside the kernel on this machine"},
    {"doctor", doctor_main, "say what this machine allows, and how to fix what it refuses"},
    {"md", md_main, "serve a memory disk"},
    {"run", run_main, "run an unmodified program in less memory, with compression and swap"},
    {"sim", sim_main, "replay a trace through the replacement policy"},
    {"stat", stat_main, "watch a running cache"},
};

static void print_usage(FILE *out)
{
    (void)fputs("Usage: quire COMMAND [ARGUMENT...]\n"
                "       quire --version\n\n"
                "Quire is the page cache, pager and swap that a program runs for itself.\n\n"
                "Commands:\n",
                out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        (void)fprintf(out, "  %-8s%s\n", commands[i].name, commands[i].summary);
    (void)fputs("\nExamples:\n"
                "  quire run --memory 256M -- python3 job.py\n"
                "  quire doctor /srv/data\n"
                "  quire bench read\n"
                "  quire help bench\n",
                out);
}

static int run_command(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[0], commands[i].name) == 0)
            return commands[i].run(argc, argv);
    }
    return usage_error("quire", "unknown %s '%s'", argv[0][0] == '-' ? "option" : "command", argv[0]);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0) {
        printf("quire %s\n", quire_version());
        return EXIT_SUCCESS;
    }
    if (strcmp(argv[1], "help") == 0 && argc > 2) {
        char help[] = "--help";
        return run_command(2, (char *[]){argv[2], help, NULL});
    }
    if (strcmp(argv[1], "help") == 0 || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_usage(stdout);
        return EXIT_SUCCESS;
    }
    return run_command(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
    if (occupy_standard_descriptors() < 0)
        return command_error("quire", "cannot stand in for a closed standard descriptor: %s",
                             strerror(errno));
    return finish_output("quire", dispatch(argc, argv));
}
