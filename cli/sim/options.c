#include "sim/options.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include <quire.h>

#include "output.h"
#include "sim/families.h"

#define LEAST_PAGE 512
#define LARGEST_PAGE (2 * MIB)

static const char help[] =
    "Usage: quire sim [OPTION]... FILE|-\n"
    "Replay a trace from a cold start, and show how often a cache of each size would miss.\n"
    "\n"
    "  --pages N,...      cache sizes, in pages or with a unit (64MiB); without it, a whole curve\n"
    "  --policy NAME,...  quire, lru, or opt (Belady's optimum); the default is quire,lru\n"
    "  --page-size SIZE   the bytes in a page; the default is 4K\n"
    "  --json             an array of objects with policy, pages, requests and misses\n"
    "  -h, --help         show this help\n"
    "\n"
    "The trace may be:\n"
    "  one page number a line, as in the LIRS traces\n"
    "  fio's iolog, version 2 or 3 (fio --write_iolog), or blkparse's default output\n"
    "  CSV whose header names offset (or sector) and size columns, or a page column\n"
    "  CSV with no header: offset,size in bytes, or the MSR Cambridge, SPC or Alibaba layout\n"
    "Where its content does not tell:\n"
    "  --layout NAME          msr, spc, alibaba, cloudphysics, arc (.lis), lirs or blkparse\n"
    "  --columns N,N          which columns of a table are the offset and the size, from 1\n"
    "  --offset-unit SIZE     the bytes that an offset counts: 512 for sectors\n"
    "  --size-unit SIZE       the same for a size\n"
    "  --device-column N[,N]  which columns tell devices apart, or none\n"
    "  --event Q|D|C          of blkparse's events, count those queued (the default), issued or completed\n"
    "Each page that a read or a write covers is one request.\n"
    "\n"
    "Limits: 256 sizes of up to 2^28 pages, 64 KiB a line, 4 GiB a read or write. Memory follows the\n"
    "sizes, not the trace, but opt takes 4 bytes a request (2^31 at most), and a curve a temporary\n"
    "file of 8.\n"
    "\n"
    "Examples:\n"
    "  quire sim trace.txt\n"
    "  quire sim --pages 256MiB,1GiB --policy quire,lru,opt job.iolog\n"
    "  quire sim --columns 2,3 --offset-unit 512 --device-column 1 disks.csv\n"
    "  xz -dc web_0.csv.xz | quire sim --pages 1000,10000 --json -\n";

const char *const sim_policy_names[STUDY_POLICIES] = {"quire", "lru", "opt"};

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

static int parse_sizes(const struct sim_request *request, struct study *study)
{
    for (const char *list = request->pages; list != NULL;) {
        struct slice item = next_item(&list);
        uint64_t pages;
        const char *problem = parse_cache_size(item, request->trace.page_size, &pages);

        if (item.length == 3 && item.start[0] == '0' && isdigit((unsigned char)item.start[1]))
            problem = "looks like part of a number: commas separate sizes, so write 10000 for 10,000";
        if (problem != NULL)
            return usage_error(SIM_COMMAND, "--pages: \"%.*s\" %s", (int)item.length, item.start, problem);
        if (study->size_count == STUDY_MAX_SIZES)
            return usage_error(SIM_COMMAND, "--pages: the limit is %d sizes", STUDY_MAX_SIZES);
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

        while (policy < STUDY_POLICIES && !slice_is(item, sim_policy_names[policy]))
            policy++;
        if (policy == STUDY_POLICIES)
            return usage_error(SIM_COMMAND, "--policy: \"%.*s\" is not quire, lru or opt", (int)item.length,
                               item.start);
        if (!listed[policy])
            study->policies[study->policy_count++] = policy;
        listed[policy] = true;
    }
    return EXIT_SUCCESS;
}

/* One column or two different ones. Without a second, that is 0. */
static bool parse_columns(const char *list, unsigned *first, unsigned *second)
{
    uint64_t columns[2] = {0, 0};

    for (size_t i = 0; i < COUNT_OF(columns) && list != NULL; i++)
        if (parse_count(next_item(&list), &columns[i]) != NULL || columns[i] < 1 || columns[i] > MAX_FIELDS)
            return false;
    *first = (unsigned)columns[0];
    *second = (unsigned)columns[1];
    return list == NULL && columns[0] != columns[1];
}

static bool parse_devices(const char *text, struct trace_options *trace)
{
    trace->one_device = strcmp(text, "none") == 0;
    trace->device_columns[0] = trace->device_columns[1] = 0;
    return trace->one_device || parse_columns(text, &trace->device_columns[0], &trace->device_columns[1]);
}

static bool parse_page_size(const char *text, uint64_t *size)
{
    return quire_parse_size(text, size) == 0 && *size >= LEAST_PAGE && *size <= LARGEST_PAGE &&
           (*size & (*size - 1)) == 0;
}

static bool parse_unit(const char *text, uint64_t *unit)
{
    return quire_parse_size(text, unit) == 0 && *unit >= 1 && *unit <= TRACE_MAX_REQUEST;
}

static bool parse_family(const char *text, enum trace_family *family)
{
    for (*family = TRACE_ANY + 1; *family < TRACE_FAMILIES; ++*family)
        if (strcasecmp(text, families[*family].name) == 0)
            return true;
    return false;
}

static bool parse_event(const char *text, char *event)
{
    *event = (char)toupper((unsigned char)text[0]);
    return strlen(text) == 1 && strchr("QDC", *event) != NULL;
}

/* Gives NULL, or what the value should have been. */
static const char *parse_trace_option(int option, const char *text, struct trace_options *trace)
{
    _Static_assert(MAX_FIELDS == 256, "the messages name the limit");

    switch (option) {
    case 's':
        return parse_page_size(text, &trace->page_size) ? NULL : "a power of two from 512 to 2M";
    case 'l':
        return parse_family(text, &trace->family) ? NULL
                                                  : "msr, spc, alibaba, cloudphysics, arc, lirs or blkparse";
    case 'c':
        return parse_columns(text, &trace->offset_column, &trace->size_column) && trace->size_column != 0
                   ? NULL
                   : "two different columns from 1 to 256";
    case 'd':
        return parse_devices(text, trace) ? NULL : "one or two columns from 1 to 256, or none";
    case 'e':
        return parse_event(text, &trace->event) ? NULL : "Q, D or C";
    default:
        return parse_unit(text, option == 'o' ? &trace->offset_unit : &trace->size_unit)
                   ? NULL
                   : "a number of bytes from 1 to 4G, such as 512 for sectors";
    }
}

static int check_together(const struct trace_options *trace)
{
    const struct layout *layout = &families[trace->family].layout;
    size_t offset = trace->offset_column + layout->column[OFFSET];
    size_t size = trace->size_column + layout->column[SIZE];

    if (trace->family != TRACE_ANY && trace->size_column != 0)
        return usage_error(SIM_COMMAND, "give --layout or --columns, not both");
    for (size_t i = 0; i < COUNT_OF(trace->device_columns); i++) {
        unsigned device = trace->device_columns[i];

        if (device != 0 && (device == offset || device == size))
            return usage_error(SIM_COMMAND, "--device-column: column %u is the offset or the size", device);
    }
    return EXIT_SUCCESS;
}

static const struct option options[] = {
    {"pages", required_argument, NULL, 'n'},
    {"policy", required_argument, NULL, 'p'},
    {"page-size", required_argument, NULL, 's'},
    {"layout", required_argument, NULL, 'l'},
    {"columns", required_argument, NULL, 'c'},
    {"offset-unit", required_argument, NULL, 'o'},
    {"size-unit", required_argument, NULL, 'u'},
    {"device-column", required_argument, NULL, 'd'},
    {"event", required_argument, NULL, 'e'},
    {"json", no_argument, NULL, 'j'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

int sim_parse_options(int argc, char **argv, struct sim_request *request, struct study *study)
{
    const char *wanted;

    *request = (struct sim_request){.policies = "quire,lru", .trace.page_size = 4 * KIB};
    for (int option, index = 0; (option = getopt_long(argc, argv, ":h", options, &index)) != -1;) {
        switch (option) {
        case 'n':
            request->pages = optarg;
            break;
        case 'p':
            request->policies = optarg;
            break;
        case 'j':
            request->json = true;
            break;
        case 'h':
            fputs(help, stdout);
            return finish_output(SIM_COMMAND, EXIT_SUCCESS);
        case '?':
        case ':':
            return option_error(SIM_COMMAND, option, argv);
        default:
            wanted = parse_trace_option(option, optarg, &request->trace);
            if (wanted != NULL)
                return usage_error(SIM_COMMAND, "--%s: \"%s\" is not %s", options[index].name, optarg,
                                   wanted);
        }
    }
    if (argc - optind != 1)
        return usage_error(SIM_COMMAND, "give one trace: a file, or - for standard input");

    int status = check_together(&request->trace);

    if (status == EXIT_SUCCESS)
        status = parse_sizes(request, study);
    if (status == EXIT_SUCCESS)
        status = parse_policies(request->policies, study);
    if (status == EXIT_SUCCESS)
        request->path = argv[optind];
    return status;
}
