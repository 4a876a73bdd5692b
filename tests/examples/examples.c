/* Runs the example programs as a user would. */
#include "support/support.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

/* Both streams of a program go to the scratch file "output". */
static void execute(void *arguments)
{
    char *const *argv = arguments;
    int output = open(scratch_path("output"), O_WRONLY | O_APPEND);
    int terminal = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execv(argv[0], argv);
    int error = errno;

    dup2(terminal, STDERR_FILENO);
    if (error == ENOEXEC)
        skip_because("%s is for another processor", argv[0]);
    fail_because("cannot run %s: %s", argv[0], strerror(error));
}

static pid_t launch(const char *program, const char *first, const char *second)
{
    const char *argv[] = {program, first, second, NULL};

    scratch_file("output", 0, 0);
    return child_start(execute, argv);
}

/* What the program has printed so far. The text holds until the next call. */
static const char *output(void)
{
    static char *text;

    free(text);
    text = file_text(scratch_path("output"));
    expect(text);
    return text;
}

/* Runs a program to its end, and gives its output. */
static const char *run(const char *program, const char *first, const char *second, int wanted_status)
{
    int status = child_wait(launch(program, first, second));

    if (WIFEXITED(status) && WEXITSTATUS(status) == SKIP_STATUS)
        skip_because("as the child says above");
    if (!WIFEXITED(status) || WEXITSTATUS(status) != wanted_status)
        fail_because("%s ended with wait status %#x: %s", program, (unsigned)status, output());
    return output();
}

#define LOOKUP EXAMPLES "/lookup"
#define BANK EXAMPLES "/bank"
#define RANGE_SERVER EXAMPLES "/range_server"
#define SORT_KEYS EXAMPLES "/sort_keys"

TEST(lookup_finds_lines_in_a_file_larger_than_its_cache)
{
    const char *path = scratch_path("words");
    FILE *file = fopen(path, "we");

    expect(file);
    fputs("\xef\xbb\xbf", file);
    for (int i = 0; i < 333333; i++)
        fprintf(file, "%06d %*d\n", 3 * i, i == 7 ? 20000 : 8, i);
    fputs("caf\xc3\xa9\r\nlast", file);
    expect_ok(fclose(file));

    assert_string_equal(run(LOOKUP, path, "000000", 0), "000000        0\n");
    assert_string_equal(run(LOOKUP, path, "00003", 0),
                        "000030       10\n000033       11\n000036       12\n000039       13\n");
    expect_equal(strlen(run(LOOKUP, path, "000021", 0)), 20008);
    assert_string_equal(run(LOOKUP, path, "000022", 0), "");
    assert_string_equal(run(LOOKUP, path, "caf\xc3", 0), "caf\xc3\xa9\r\n");
    assert_string_equal(run(LOOKUP, path, "last", 0), "last\n");
    assert_string_equal(run(LOOKUP, path, "lasts", 0), "");
    assert_string_equal(run(LOOKUP, scratch_file("empty", 0, 0), "a", 0), "");
    expect_text(run(LOOKUP, scratch_path("missing"), "a", 1), "missing");
    expect_text(run(LOOKUP, path, NULL, 2), "usage");
}

/* The number after the last `phrase` in a text, or 0. */
static uint64_t last_number(const char *text, const char *phrase)
{
    uint64_t number = 0;

    while ((text = strstr(text, phrase))) {
        text += strlen(phrase);
        number = strtoull(text, NULL, 10);
    }
    return number;
}

static uint64_t audit(const char *store)
{
    const char *text = run(BANK, store, "0", 0);

    expect_text(text, "balanced after ");
    return last_number(text, "balanced after ");
}

TEST(the_bank_recovers_from_kills_torn_pages_and_a_torn_log)
{
    const char *store = scratch_path("accounts");
    const char *log = scratch_path("accounts.log");
    struct rng rng = rng_start(0);
    uint64_t transfers = audit(store);

    expect_equal(transfers, 0);
    for (int round = 0; round < 4; round++) {
        const uint64_t goal = transfers + 1 + rng_below(&rng, round == 3 ? 4000 : 800);
        pid_t child = launch(BANK, store, "1000000000");

        await(last_number(output(), "durable to ") >= goal);
        expect_ok(kill(child, SIGKILL));
        expect(WIFSIGNALED(child_wait(child)));
        const uint64_t durable = last_number(output(), "durable to ");

        /* Every record holds page 0. */
        if (round % 2 && file_size(log) > 4 * PAGE)
            file_write(store, 512, 512, 9);
        file_write(log, file_size(log), (uint64_t)round * 5000, 9);
        transfers = audit(store);
        expect_at_least(transfers, durable);
    }
    expect_equal(last_number(run(BANK, store, "250", 0), "durable to "), transfers + 250);
    expect_equal(file_size(log), 0);
    expect_equal(audit(store), transfers + 250);
}

TEST(the_bank_reports_damage_that_no_log_covers)
{
    const char *store = scratch_path("accounts");

    run(BANK, store, "10", 0);
    file_write(store, 7 * PAGE + 100, 1, 9);
    expect_text(run(BANK, store, "10", 1), strerror(EBADMSG));
    expect_text(run(BANK, scratch_file("letter", 1000, 1), "10", 1), "no store");
    expect_file(scratch_path("letter"), 0, 1000, 1);
}

static void require_mappings(void)
{
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, scratch_file("probe", PAGE, 0), O_RDONLY, PAGE);
    bool mapped = try_map(object, 0);

    if (mapped)
        expect_ok(quire_unmap(object));
    end_both(cache, object);
    if (!mapped)
        skip_because("userfaultfd is denied");
}

/* A sum that no order of the keys changes, but a lost or doubled key does. */
static uint64_t fingerprint(const uint64_t *keys, size_t count)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < count; i++)
        sum += rng_next(&(struct rng){keys[i]});
    return sum;
}

static void sort_and_check(size_t count, uint64_t kinds)
{
    const char *path = scratch_file("keys", 0, 0);
    const size_t size = count * sizeof(uint64_t);
    uint64_t *keys = test_alloc(size);
    struct rng rng = rng_start(count);
    int fd = open(path, O_RDWR | O_CLOEXEC);

    for (size_t i = 0; i < count; i++)
        keys[i] = UINT64_MAX - rng_below(&rng, kinds);
    const uint64_t before = fingerprint(keys, count);

    expect_equal(pwrite(fd, keys, size, 0), size);
    expect_text(run(SORT_KEYS, path, NULL, 0), "in a budget of 4096 KiB");
    expect_equal(pread(fd, keys, size, 0), size);
    for (size_t i = 1; i < count; i++)
        expect(keys[i - 1] <= keys[i]);
    expect(fingerprint(keys, count) == before);
    expect_equal(file_size(path), size);
    close(fd);
    free(keys);
}

TEST(sort_keys_sorts_ten_budgets_in_place)
{
    require_mappings();
    sort_and_check(40 * MIB / sizeof(uint64_t) + 1, UINT64_MAX);
}

TEST(sort_keys_takes_few_and_equal_keys_but_no_partial_one)
{
    require_mappings();
    sort_and_check(0, 1);
    sort_and_check(1, 1);
    sort_and_check(100000, 3);
    expect_text(run(SORT_KEYS, scratch_file("odd", 1001, 1), "8M", 1), "1001 bytes");
    expect_file(scratch_path("odd"), 0, 1001, 1);
}

static FILE *connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    expect_at_most(snprintf(address.sun_path, sizeof address.sun_path, "%s", path),
                   sizeof address.sun_path - 1);
    await(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    return fdopen(fd, "r");
}

static void expect_range(FILE *client, uint64_t offset, uint64_t length)
{
    char *bytes = test_alloc(length + 1);
    char line[64];

    expect(fgets(line, sizeof line, client));
    expect_equal(strtoull(line, NULL, 10), length);
    expect_equal(fread(bytes, 1, length, client), length);
    expect_pattern(bytes, length, offset, 1);
    free(bytes);
}

TEST(range_server_answers_many_clients_while_one_reads_nothing)
{
    const uint64_t size = 16 * MIB;
    const char *path = scratch_file("data", size, 1);
    FILE *clients[16];
    char line[64];

    expect_text(run(RANGE_SERVER, path, scratch_path("none/socket"), 1), "cannot listen");
    pid_t server = launch(RANGE_SERVER, path, scratch_path("socket"));
    for (unsigned i = 0; i < COUNT_OF(clients); i++) {
        clients[i] = connect_to(scratch_path("socket"));
        dprintf(fileno(clients[i]), "%u %u\nnonsense\n16777200 99\r\n", i * 1000001, i ? i * 9999 : 1U << 24);
    }
    for (uint64_t i = COUNT_OF(clients); i-- > 0;) {
        expect_range(clients[i], i * 1000001, i ? i * 9999 : size);
        expect_text(fgets(line, sizeof line, clients[i]), "error");
        expect_range(clients[i], size - 16, 16);
        dprintf(fileno(clients[i]), "0 9999999\n"); /* and leaves without the answer */
        fclose(clients[i]);
    }
    clients[0] = connect_to(scratch_path("socket"));
    dprintf(fileno(clients[0]), "5 5\n");
    expect_range(clients[0], 5, 5);
    fclose(clients[0]);
    expect_ok(kill(server, SIGKILL));
    child_wait(server);
    expect_equal(strlen(output()), 0);
}
