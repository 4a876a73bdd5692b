/* `quire md resize`, and the plugin's socket behind it. */
#include "md/disks.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

static int dial(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    (void)snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    expect_ok(connect(fd, (const struct sockaddr *)&address, sizeof address));
    return fd;
}

static const char *answer_to(const char *path, const char *request)
{
    char answer[1024] = "";
    int fd = dial(path);

    expect_equal(write(fd, request, strlen(request)), strlen(request));
    expect_ok(shutdown(fd, SHUT_WR));
    expect_at_least(read(fd, answer, sizeof answer - 1), 1);
    close(fd);
    return text("%s", answer);
}

static void expect_budget(uint64_t budget)
{
    expect_equal(listed_number("memory"), budget);
    await(disk_metric("d", "budget") == budget);
}

DISK_TEST(a_resize_that_makes_no_sense_changes_nothing)
{
    expect_refusal(MD("resize", "d", "--memory=8M"), 1, "no disk named d");
    CREATE("d", "--size=1M", "--memory=8M");
    expect_refusal(MD("resize", "d"), 2, "needs --memory");
    expect_refusal(MD("resize", "d", "--memory=0"), 2, "above 0");
    expect_refusal(MD("resize", "d", "--size=2M"), 2, "unknown option");
    expect_budget(8 * MIB);
    signal_server(SIGKILL);
    expect_refusal(MD("resize", "d", "--memory=16M"), 1, "is not running");
}

DISK_TEST(the_socket_is_private_and_outlasts_bad_callers)
{
    struct stat status;

    umask(0);
    CREATE("d", "--size=1M", "--memory=8M");
    const char *path = disk_file("d", "resize");
    expect_ok(stat(path, &status));
    expect_equal(status.st_mode & ~(mode_t)S_IFMT, S_IRUSR | S_IWUSR);

    int silent = dial(path);
    close(dial(path));
    expect_text(answer_to(path, "16777216"), "error send a size and a newline\n");
    expect_text(answer_to(path, text("%0100d\n", 1)), "error send a size");
    expect_text(answer_to(path, "lots\n"), "is not a size");
    expect_text(answer_to(path, "0\n"), "above 0");
    close(silent);
    expect_budget(8 * MIB);
}

DISK_TEST(a_reserved_disk_keeps_the_memory_that_it_promised)
{
    CREATE("d", "--type=malloc", "--size=8M", "--memory=16M", "--reserve");
    expect_refusal(MD("resize", "d", "--memory=15M"), 1, "reserved");
    expect_budget(16 * MIB);
}

DISK_TEST(compression_is_refused_where_it_could_do_nothing)
{
    expect_refusal(MD("create", "d", "--size=1M", "--compress=gzip"), 2, "unknown compression 'gzip'");
    expect_refusal(MD("create", "d", "--size=1M", "--compress=lz4", "--file=image"), 1,
                   "only malloc and swap");
    expect_equal(access("image", F_OK), -1);
    expect_refusal(MD("create", "d", "--size=1M", "--compress=lz4", "--type=malloc", "--reserve"), 1,
                   "nothing to compress");
    CREATE("d", "--size=1M", "--memory=4M", "--compress=off", "--file=image");
}

static uint64_t server_memory(void)
{
    return proc_number(text("/proc/%" PRIu64 "/status", listed_number("pid")), "RssAnon", 10) * KIB;
}

static void fill(struct nbd_handle *disk, uint64_t start, uint64_t end)
{
    for (uint64_t offset = start; offset < end; offset += MIB)
        disk_write(disk, offset, MIB, 1);
}

static void expect_filled(struct nbd_handle *disk, uint64_t end)
{
    for (uint64_t offset = 0; offset < end; offset += MIB)
        expect_disk(disk, offset, MIB, 1);
}

DISK_TEST(a_disk_gives_memory_back_under_a_client_and_keeps_its_bytes)
{
    struct nbd_handle *disk = connect_to(CREATE("d", "--size=48M", "--memory=64M"));

    fill(disk, 0, 48 * MIB);
    uint64_t before = server_memory();
    expect_equal(strlen(run_ok(MD("resize", "d", "--memory", "8M"))->out), 0);
    if (!SANITIZER_RUNTIME[0])
        expect_at_most(server_memory(), before - 32 * MIB);
    expect_budget(8 * MIB);
    expect_filled(disk, 48 * MIB);
    expect_text(answer_to(disk_file("d", "resize"), "12 MiB\n"), "ok 12582912\n");
}

DISK_TEST(a_full_malloc_disk_can_grow_but_not_shrink)
{
    struct nbd_handle *disk = connect_to(CREATE("d", "--type=malloc", "--size=24M", "--memory=8M"));

    expect_equal(try_write(disk, 0, 12 * MIB, 1, 0), ENOSPC);
    run_ok(MD("resize", "d", "--memory=32M"));
    fill(disk, 0, 24 * MIB);
    expect_refusal(MD("resize", "d", "--memory=8M"), 1, "was not resized");
    expect_budget(32 * MIB);
    expect_filled(disk, 24 * MIB);
}

DISK_TEST(the_users_max_budget_counts)
{
    run_ok(MD("create", "d", "--size=1M", "--memory=8M", "--settings=max_budget=16M"));
    expect_refusal(MD("resize", "d", "--memory=17M"), 1, "max_budget");
    expect_refusal(MD("resize", "d", "--memory=1k"), 1, "budget");
    run_ok(MD("resize", "d", "--memory=16M"));
    expect_budget(16 * MIB);
}

DISK_TEST(a_limit_on_address_space_is_left_to_the_server)
{
    require_plain_process();
    expect_ok(setrlimit(RLIMIT_AS, &(struct rlimit){TIB, TIB}));
    CREATE("d", "--size=1M", "--memory=8M");
    expect_refusal(MD("resize", "d", "--memory=16M"), 1, "max_budget");
    run_ok(MD("resize", "d", "--memory=4M"));
    expect_budget(4 * MIB);
}

DISK_TEST(a_compressed_malloc_disk_holds_more_than_its_memory)
{
    static const char *const kinds[] = {"lz4", "zstd"};
    char *data = test_alloc(MIB);
    char *back = test_alloc(MIB);

    for (uint64_t offset = 0; offset < MIB; offset += PAGE)
        pattern_fill(data + offset, PAGE / 8, offset, 1);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct nbd_handle *disk =
            connect_to(CREATE("d", "--type=malloc", "--size=48M", "--memory=16M", "--compress", kinds[i]));
        for (uint64_t offset = 0; offset < 48 * MIB; offset += MIB)
            expect_ok(result_of(nbd_pwrite(disk, data, MIB, offset, 0)));
        for (uint64_t offset = 0; offset < 48 * MIB; offset += MIB) {
            expect_ok(result_of(nbd_pread(disk, back, MIB, offset, 0)));
            expect_ok(memcmp(back, data, MIB));
        }
        expect_at_least(disk_metric("d", "compressed_pages"), 32 * MIB / PAGE);
        nbd_close(disk);
        run_ok(MD("destroy", "d"));
    }
    free(back);
    free(data);
}
