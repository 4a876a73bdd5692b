/* `quire sim`: replays a trace through the cache's own policy, to tell how much memory a workload needs. */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "output.h"
#include "sim/options.h"

#define BAR_WIDTH 32

static void print_json(const struct study *study)
{
    const char *before = "[\n";

    for (size_t policy = 0; policy < study->policy_count; policy++) {
        for (size_t size = 0; size < study->size_count; size++) {
            printf("%s  {\"policy\": \"%s\", \"pages\": %" PRIu32 ", \"requests\": %" PRIu64
                   ", \"misses\": %" PRIu64 "}",
                   before, sim_policy_names[study->policies[policy]], study->sizes[size], study->requests,
                   study->misses[policy][size]);
            before = ",\n";
        }
    }
    printf("\n]\n");
}

static void print_table(const struct sim_request *request, const struct study *study, const char *format)
{
    printf("%" PRIu64 " requests", study->requests);
    if (request->pages == NULL)
        printf(" for %" PRIu32 " distinct pages", study->sizes[study->size_count - 1]);
    printf(", read as %s\n\n%10s %10s", format, "pages", "memory");
    for (size_t policy = 0; policy < study->policy_count; policy++)
        printf(" %8s", sim_policy_names[study->policies[policy]]);
    printf("  miss ratio of %s\n", sim_policy_names[study->policies[0]]);
    for (size_t size = 0; size < study->size_count; size++) {
        printf("%10" PRIu32 " %10s", study->sizes[size],
               size_text(study->sizes[size] * request->trace.page_size).text);
        for (size_t policy = 0; policy < study->policy_count; policy++)
            printf(" %7.2f%%", 100 * (double)study->misses[policy][size] / (double)study->requests);
        printf("  |");
        print_bar(stdout, (double)study->misses[0][size] / (double)study->requests, BAR_WIDTH);
        printf("|\n");
    }
}

/* Prints a path so that a shell takes it for one word, and a command for no option. */
static void print_shell_word(FILE *out, const char *path)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-";
    const char *quote = path[strspn(path, plain)] == '\0' ? "" : "'";

    fprintf(out, "%s%s", path[0] == '-' ? "./" : "", quote);
    for (const char *at = path; *at != '\0'; at++) {
        if (*at == '\'')
            fputs("'\\''", out);
        else if (iscntrl((unsigned char)*at))
            fprintf(out, "'$'\\x%02x''", (unsigned)*at);
        else
            fputc(*at, out);
    }
    fputs(quote, out);
}

static int report_bad_trace(const char *path, const struct trace_result *result)
{
    bool piped = strcmp(path, "-") == 0;
    const char *name = piped ? "standard input" : path;

    if (result->line > 0)
        return command_error(SIM_COMMAND, "%s: line %" PRIu64 ": %s", name, result->line, result->error);
    command_error(SIM_COMMAND, "%s: %s", name, result->error);
    if (result->unpacker != NULL) {
        fprintf(stderr, "Unpack it on the way in: %s ", result->unpacker);
        print_shell_word(stderr, piped ? "FILE" : path);
        fprintf(stderr, " | " SIM_COMMAND " -\n");
    }
    return EXIT_FAILURE;
}

static int replay(const struct sim_request *request, struct study *study, FILE *file)
{
    struct trace_result result;

    if (!study_start(study))
        return command_error(SIM_COMMAND, "%s", study->error);
    if (!trace_read(file, &request->trace, study_add, study, &result) && result.error[0] != '\0')
        return report_bad_trace(request->path, &result);
    if (study->error[0] != '\0' || !study_finish(study))
        return command_error(SIM_COMMAND, "%s", study->error);
    for (size_t i = 0; i < result.note_count; i++)
        fprintf(stderr, SIM_COMMAND ": %s\n", result.notes[i]);
    if (request->json)
        print_json(study);
    else
        print_table(request, study, result.format);
    return finish_output(SIM_COMMAND, EXIT_SUCCESS);
}

static int run(const struct sim_request *request, struct study *study)
{
    FILE *file = strcmp(request->path, "-") == 0 ? stdin : fopen(request->path, "re");

    if (file == NULL)
        return command_error(SIM_COMMAND, "%s: %s", request->path, strerror(errno));

    int status = replay(request, study, file);

    study_end(study);
    if (file != stdin)
        (void)fclose(file);
    return status;
}

int sim_main(int argc, char **argv)
{
    struct study *study = calloc(1, sizeof *study);
    struct sim_request request;

    if (study == NULL)
        return command_error(SIM_COMMAND, "%s", strerror(errno));

    int status = sim_parse_options(argc, argv, &request, study);

    if (request.path != NULL)
        status = run(&request, study);
    free(study);
    return status;
}
