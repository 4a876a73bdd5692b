/* `quire sim`: replays a trace through the cache's own policy, to tell how much memory a workload needs. */
#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include <quire.h>

#include "commands.h"
#include "output.h"
#include "sim/fields.h"
#include "sim/study.h"
#include "sim/trace.h"

#define COMMAND "quire sim"
#define BAR_WIDTH 32
#define LEAST_PAGE 512
#define LARGEST_PAGE (2 * MIB)

static const char help[] =
    "Usage: quire sim [OPTION]... FILE|-\n"
    "Replay a trace from a cold start, and show how often a cache of each size would miss.\n"
    "\n"
    "  --pages N,...      cache sizes, in pages or with a unit (64MiB); without it, a whole curve\n"
    "  --policy NAME,...  quire, lru, or opt (Belady's optimum); the default is quire,lru\n"
    "  --page-size SIZE   the bytes in a page; the default is 4K\n"
    "  --columns N,N      which columns of a table are the offset and the size, from 1\n"
    "  --json             an array of objects with policy, pages, requests and misses\n"
    "  -h, --help         show this help\n"
    "\n"
    "The trace may be:\n"
    "  one page number a line\n"
    "  fio's iolog, version 2 or 3 (fio --write_iolog)\n"
    "  CSV whose header names offset and size columns, in bytes, or a page column\n"
    "  CSV with no header: offset,size or the MSR Cambridge layout\n"
    "Each page that a read or a write covers is one request.\n"
    "\n"
    "Limits: 256 sizes of up to 2^28 pages, 64 KiB a line, 4 GiB a read or write. Memory follows the\n"
    "sizes, not the trace, but opt takes 4 bytes a request (2^31 at most), and a curve a temporary\n"
    "file of 8.\n"
    "\n"
    "Examples:\n"
    "  quire sim trace.txt\n"
    "  quire sim --pages 256MiB,1GiB --policy quire,lru,opt job.iolog\n"
    "  xz -dc web_0.csv.xz | quire sim --pages 1000,10000 --json -\n";

static const char *const policy_names[STUDY_POLICIES] = {"quire", "lru", "opt"};

struct request {
    const char *path, *pages, *policies;
    struct trace_options trace;
    bool json;
};

/* ---- Options ---- */

/* Takes the next item off a list with commas. `*list` is NULL after the last. */
static struct slice next_item(const char **list)
{
    struct slice item = {*list, strcspn(*list, ",")};

    *list = item.start[item.length] == ',' ? item.start + item.length + 1 : NULL;
    return slice_trim(item);
}

/* "64k" could be pages or bytes, so a size in bytes must say B. */
static const char *parse_cache_size(struct slice item, uint64_t page_size, uint64_t *pages)
{
    char text[64];
    uint64_t bytes;

    if (parse_count(item, pages) != NULL) {
        snprintf(text, sizeof text, "%.*s", (int)item.length, item.start);
        if (item.length == 0 || item.length >= sizeof text || quire_parse_size(text, &bytes) != 0 ||
            tolower((unsigned char)text[item.length - 1]) != 'b')
            return "is neither a number of pages, like 65536, nor a size in bytes, like 256MiB";
        *pages = bytes / page_size;
    }
    return *pages >= 1 && *pages <= MAX_SLOTS ? NULL : "is not from 1 page to the limit of 2^28";
}

static int parse_sizes(const struct request *request, struct study *study)
{
    for (const char *list = request->pages; list != NULL;) {
        struct slice item = next_item(&list);
        uint64_t pages;
        const char *problem = parse_cache_size(item, request->trace.page_size, &pages);

        if (item.length == 3 && item.start[0] == '0' && isdigit((unsigned char)item.start[1]))
            problem = "looks like part of a number: commas separate sizes, so write 10000 for 10,000";
        if (problem != NULL)
            return usage_error(COMMAND, "--pages: \"%.*s\" %s", (int)item.length, item.start, problem);
        if (study->size_count == STUDY_MAX_SIZES)
            return usage_error(COMMAND, "--pages: the limit is %d sizes", STUDY_MAX_SIZES);
        study->sizes[study->size_count++] = (uint32_t)pages;
    }
    return EXIT_SUCCESS;
}

static int parse_policies(const char *list, struct study *study)
{
    bool listed[STUDY_POLICIES] = {false};

    while (list != NULL) {
        struct slice item = next_item(&list);
        enum study_policy policy = STUDY_QUIRE;

        while (policy < STUDY_POLICIES && !slice_is(item, policy_names[policy]))
            policy++;
        if (policy == STUDY_POLICIES)
            return usage_error(COMMAND, "--policy: \"%.*s\" is not quire, lru or opt", (int)item.length,
                               item.start);
        if (!listed[policy])
            study->policies[study->policy_count++] = policy;
        listed[policy] = true;
    }
    return EXIT_SUCCESS;
}

static bool parse_columns(const char *list, struct trace_options *trace)
{
    uint64_t columns[2];

    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (list == NULL || parse_count(next_item(&list), &columns[i]) != NULL || columns[i] < 1 ||
            columns[i] > MAX_FIELDS)
            return false;
    trace->offset_column = (unsigned)columns[0];
    trace->size_column = (unsigned)columns[1];
    return list == NULL && columns[0] != columns[1];
}

static bool parse_page_size(const char *text, uint64_t *size)
{
    return quire_parse_size(text, size) == 0 && *size >= LEAST_PAGE && *size <= LARGEST_PAGE &&
           (*size & (*size - 1)) == 0;
}

/* Gives an exit status, and leaves the path NULL unless there is work to do. */
static int parse_options(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"pages", required_argument, NULL, 'n'},
        {"policy", required_argument, NULL, 'p'},
        {"page-size", required_argument, NULL, 's'},
        {"columns", required_argument, NULL, 'c'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {NULL, 0, NULL, 0},
    };

    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'n':
            request->pages = optarg;
            break;
        case 'p':
            request->policies = optarg;
            break;
        case 's':
            if (!parse_page_size(optarg, &request->trace.page_size))
                return usage_error(COMMAND, "--page-size: \"%s\" is not a power of two from 512 to 2M",
                                   optarg);
            break;
        case 'c':
            if (!parse_columns(optarg, &request->trace))
                return usage_error(COMMAND, "--columns: \"%s\" is not two different columns from 1 to %d",
                                   optarg, MAX_FIELDS);
            break;
        case 'j':
            request->json = true;
            break;
        case 'h':
            fputs(help, stdout);
            return finish_output(COMMAND, EXIT_SUCCESS);
        default:
            return option_error(COMMAND, option, argv);
        }
    }
    if (argc - optind != 1)
        return usage_error(COMMAND, "give one trace: a file, or - for standard input");
    request->path = argv[optind];
    return EXIT_SUCCESS;
}

/* ---- Reports ---- */

static void print_json(const struct study *study)
{
    const char *before = "[\n";

    for (size_t policy = 0; policy < study->policy_count; policy++) {
        for (size_t size = 0; size < study->size_count; size++) {
            printf("%s  {\"policy\": \"%s\", \"pages\": %" PRIu32 ", \"requests\": %" PRIu64
                   ", \"misses\": %" PRIu64 "}",
                   before, policy_names[study->policies[policy]], study->sizes[size], study->requests,
                   study->misses[policy][size]);
            before = ",\n";
        }
    }
    printf("\n]\n");
}

static void print_table(const struct request *request, const struct study *study, const char *format)
{
    printf("%" PRIu64 " requests", study->requests);
    if (request->pages == NULL)
        printf(" for %" PRIu32 " distinct pages", study->sizes[study->size_count - 1]);
    printf(", read as %s\n\n%10s %10s", format, "pages", "memory");
    for (size_t policy = 0; policy < study->policy_count; policy++)
        printf(" %8s", policy_names[study->policies[policy]]);
    printf("  miss ratio of %s\n", policy_names[study->policies[0]]);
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
        return command_error(COMMAND, "%s: line %" PRIu64 ": %s", name, result->line, result->error);
    command_error(COMMAND, "%s: %s", name, result->error);
    if (result->unpacker != NULL) {
        fprintf(stderr, "Unpack it on the way in: %s ", result->unpacker);
        print_shell_word(stderr, piped ? "FILE" : path);
        fprintf(stderr, " | " COMMAND " -\n");
    }
    return EXIT_FAILURE;
}

static int replay(const struct request *request, struct study *study, FILE *file)
{
    struct trace_result result;

    if (!study_start(study))
        return command_error(COMMAND, "%s", study->error);
    if (!trace_read(file, &request->trace, study_add, study, &result) && result.error[0] != '\0')
        return report_bad_trace(request->path, &result);
    if (study->error[0] != '\0' || !study_finish(study))
        return command_error(COMMAND, "%s", study->error);
    if (result.titles > 0)
        fprintf(stderr, COMMAND ": skipped %" PRIu64 " line%s of title, from line %" PRIu64 "\n",
                result.titles, result.titles == 1 ? "" : "s", result.first_title);
    if (request->json)
        print_json(study);
    else
        print_table(request, study, result.format);
    return finish_output(COMMAND, EXIT_SUCCESS);
}

static int run(const struct request *request, struct study *study)
{
    int status = parse_sizes(request, study);

    if (status == EXIT_SUCCESS)
        status = parse_policies(request->policies, study);
    if (status != EXIT_SUCCESS)
        return status;

    FILE *file = strcmp(request->path, "-") == 0 ? stdin : fopen(request->path, "re");

    if (file == NULL)
        return command_error(COMMAND, "%s: %s", request->path, strerror(errno));
    status = replay(request, study, file);
    study_end(study);
    if (file != stdin)
        (void)fclose(file);
    return status;
}

int sim_main(int argc, char **argv)
{
    struct request request = {.policies = "quire,lru", .trace.page_size = 4 * KIB};
    int status = parse_options(argc, argv, &request);

    if (request.path == NULL)
        return status;

    struct study *study = calloc(1, sizeof *study);

    if (study == NULL)
        return command_error(COMMAND, "%s", strerror(errno));
    status = run(&request, study);
    free(study);
    return status;
}
