/* What a disk does for its clients. */
#include "md/disks.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

DISK_TEST(fio_verifies_a_swap_disk_of_eight_times_its_memory)
{
    const char *uri = CREATE("d", "--size=64M", "--memory=8M");
    const struct outcome *fio = run(WORDS("fio", "--enghelp"));
    if (!strstr(fio->out, "nbd"))
        skip_because("this fio has no nbd engine");
    /* Two connections, each with its half, and requests from one sector up. */
    fio = run_ok(WORDS("fio", "--name=verify", "--ioengine=nbd", text("--uri=%s", uri), "--rw=randwrite",
                       "--bssplit=512/25:1536/10:4k/25:9k/10:64k/20:256k/10", "--blockalign=512",
                       "--iodepth=16", "--numjobs=2", "--size=32M", "--offset_increment=32M",
                       "--verify=crc32c", "--verify_fatal=1", "--serialize_overlap=1", "--group_reporting",
                       text("--randseed=%" PRIu64, test_seed() % INT32_MAX)));
    expect_text(fio->out, "READ:");
    expect_at_least(disk_metric("d", "swapped_pages") * PAGE, 24 * MIB);
}

DISK_TEST(nbdcopy_gets_out_what_it_put_in)
{
    const char *in = scratch_file("in", 32 * MIB + 777, 0);
    file_write(in, 123, 9 * MIB, 1);
    file_write(in, 20 * MIB, 12 * MIB + 777, 2);
    const char *uri = CREATE("d", "--size", text("%" PRIu64, file_size(in)), "--memory=8M");
    run_ok(WORDS("nbdcopy", in, uri));
    run_ok(WORDS("nbdcopy", uri, "out"));
    const char *sum = text("%.64s", run_ok(WORDS("sha256sum", in))->out);
    expect_text(run_ok(WORDS("sha256sum", "out"))->out, sum);
}

DISK_TEST(a_write_on_one_connection_is_read_and_flushed_on_another)
{
    const char *uri = CREATE("d", "--file=image", "--size=4M", "--memory=8M");
    struct nbd_handle *one = connect_to(uri);
    struct nbd_handle *other = connect_to(uri);
    expect(nbd_can_multi_conn(one) && nbd_can_flush(one) && nbd_can_fua(one) && nbd_can_trim(one) &&
           nbd_can_zero(one) && nbd_can_fast_zero(one) && nbd_can_cache(one));
    disk_write(one, 511, 100000, 1);
    expect_disk(other, 511, 100000, 1);
    expect_ok(nbd_flush(other, 0));
    expect_file("image", 511, 100000, 1);
}

DISK_TEST(fua_writes_its_range_and_no_other)
{
    struct nbd_handle *disk = connect_to(first_line(
        run_ok(MD("create", "d", "--file=image", "--size=8M", "--memory=16M", "--settings=dirty_age=off"))));
    disk_write(disk, 0, 64 * KIB, 1);
    expect_ok(try_write(disk, 4 * MIB, 64 * KIB, 2, LIBNBD_CMD_FLAG_FUA));
    expect_file("image", 4 * MIB, 64 * KIB, 2);
    expect_file("image", 0, 64 * KIB, 0);
    expect_ok(nbd_zero(disk, 100, 4 * MIB + 10, LIBNBD_CMD_FLAG_FUA));
    expect_file("image", 4 * MIB + 10, 100, 0);
}

DISK_TEST(kill_9_loses_nothing_that_was_flushed)
{
    enum { ROUNDS = 4, SLOTS = 256, WRITES = 100 };
    const uint64_t slot = 33 * KIB; /* so that slots share pages */
    struct rng rng = rng_start(0);
    uint64_t tags[SLOTS] = {0};
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        struct nbd_handle *disk = connect_to(CREATE("d", "--file=image", "--size=32M", "--memory=4M"));
        for (int i = 0; i < WRITES; i++) {
            uint64_t chosen = rng_below(&rng, SLOTS);
            tags[chosen] = round;
            disk_write(disk, chosen * slot, slot, round);
        }
        expect_ok(nbd_flush(disk, 0));
        disk_write(disk, SLOTS * slot, 6 * MIB, round); /* keeps the server writing as it dies */
        signal_server(SIGKILL);
        nbd_close(disk);
        for (uint64_t i = 0; i < SLOTS; i++)
            expect_file("image", i * slot, slot, tags[i]);
    }
}

DISK_TEST(a_malloc_disk_says_when_it_is_full_and_keeps_what_it_has)
{
    struct nbd_handle *disk = connect_to(CREATE("d", "--type=malloc", "--size=1G", "--memory=8M"));
    uint64_t stored = 0;
    int error;
    while ((error = try_write(disk, stored, 256 * KIB, 1, 0)) == 0)
        stored += 256 * KIB;
    expect_equal(error, ENOSPC);
    expect_at_least(stored, 4 * MIB);
    expect_at_most(stored, 8 * MIB);
    expect_disk(disk, 0, stored, 1);

    /* Zeros take no memory, however they come. */
    disk_write(disk, 100 * MIB + 1, 16 * MIB, 0);
    expect_ok(nbd_zero(disk, 512 * MIB, 200 * MIB, LIBNBD_CMD_FLAG_NO_HOLE | LIBNBD_CMD_FLAG_FAST_ZERO));
    for (uint64_t sector = 0; sector < 64; sector++)
        disk_write(disk, 800 * MIB + sector * 512, 512, 0);
    expect_disk(disk, 300 * MIB, 16 * MIB, 0);
    expect_ok(nbd_trim(disk, MIB, 0, 0));
    disk_write(disk, MIB, MIB, 0);
    disk_write(disk, 900 * MIB, 3 * MIB / 2, 2);
    expect_disk(disk, 0, 2 * MIB, 0);
}

DISK_TEST(a_malloc_disk_holds_its_size_by_default)
{
    struct nbd_handle *disk = connect_to(CREATE("d", "--type=malloc", "--size=24M", "--reserve"));
    expect_disk(disk, 0, 24 * MIB, 0);
    disk_write(disk, 0, 24 * MIB, 1);
    expect_disk(disk, 0, 24 * MIB, 1);
}

DISK_TEST(runs_of_zeros_and_data_in_one_write_read_back)
{
    const size_t size = 512 * KIB;
    struct nbd_handle *disk = connect_to(CREATE("d", "--size=512K", "--memory=8M"));
    struct rng rng = rng_start(0);
    char *model = test_alloc(size);
    char *seen = test_alloc(size);
    for (uint64_t round = 1; round <= 200; round++) {
        size_t start = rng_below(&rng, size / 2);
        size_t end = start;
        for (int run = 0; run < 6; run++) {
            size_t length = 1 + rng_below(&rng, run % 3 ? 32 * KIB : 4);
            pattern_fill(model + end, length, end, rng_below(&rng, 2) * round);
            end += length;
        }
        expect_ok(nbd_pwrite(disk, model + start, end - start, start, 0));
        expect_ok(nbd_pread(disk, seen, size, 0, 0));
        expect_ok(memcmp(seen, model, size));
    }
    free(model);
    free(seen);
}

DISK_TEST(a_null_disk_reads_zeros_whatever_is_written)
{
    const char *uri = CREATE("d", "--type=null", "--size=1T");
    struct nbd_handle *disk = connect_to(uri);
    expect_equal(nbd_get_size(disk), TIB);
    expect_ok(try_write(disk, TIB - MIB, MIB, 1, LIBNBD_CMD_FLAG_FUA));
    expect_ok(nbd_trim(disk, MIB, 0, 0) | nbd_cache(disk, MIB, 0, 0) | nbd_flush(disk, 0));
    expect_disk(disk, TIB - MIB, MIB, 0);
    expect_text(run_ok(WORDS("nbdinfo", "--map", "--totals", uri))->out, "100.0%   3 hole,zero");
}

/* Each extent of the reply as "<KiB><d or h>". */
static int describe_extents(void *description, const char *context, uint64_t offset, uint32_t *entries,
                            size_t count, int *error)
{
    (void)context;
    (void)offset;
    (void)error;
    for (char *at = description; count >= 2; entries += 2, count -= 2)
        at += sprintf(at, "%u%c", entries[0] / 1024,
                      entries[1] == (LIBNBD_STATE_HOLE | LIBNBD_STATE_ZERO) ? 'h' : 'd');
    return 0;
}

static void expect_extents(struct nbd_handle *disk, uint32_t flags, const char *wanted)
{
    char description[16384] = "";
    nbd_extent_callback callback = {.callback = describe_extents, .user_data = description};
    expect_ok(nbd_block_status(disk, 8 * MIB, 0, callback, flags));
    expect_text(text("<%s>", description), text("<%s>", wanted));
}

static void check_extents(const char *uri)
{
    struct nbd_handle *disk = connect_to(uri);
    expect_extents(disk, 0, "8192h");
    disk_write(disk, 2 * MIB, 6 * MIB, 1);
    expect_extents(disk, 0, "2048h6144d");
    expect_ok(nbd_trim(disk, 2 * MIB, 4 * MIB, 0));
    expect_extents(disk, 0, "2048h2048d2048h2048d");
    expect_extents(disk, LIBNBD_CMD_FLAG_REQ_ONE, "2048h");
    expect_ok(nbd_zero(disk, 1000, 3 * MIB + 1, 0));
    expect_disk(disk, 2 * MIB, MIB + 1, 1);
    expect_disk(disk, 3 * MIB + 1, 1000, 0);
    expect_disk(disk, 3 * MIB + 1001, MIB - 1001, 1);
    expect_disk(disk, 4 * MIB, 2 * MIB, 0);
}

DISK_TEST(extents_follow_writes_and_trims)
{
    check_extents(CREATE("swap", "--size=8M", "--memory=4M"));
    check_extents(CREATE("vnode", "--size=8M", "--memory=4M", "--file=image"));
}

DISK_TEST(cache_prefetches)
{
    struct nbd_handle *disk =
        connect_to(CREATE("d", "--memory=64M", "--file", scratch_file("image", 8 * MIB, 1)));
    expect_ok(nbd_cache(disk, 2 * MIB, 4 * MIB, 0));
    await(disk_metric("d", "resident_pages") * PAGE >= 2 * MIB);
}

DISK_TEST(a_read_only_disk_refuses_changes)
{
    struct nbd_handle *disk =
        connect_to(CREATE("d", "--read-only", "--memory=4M", "--file", scratch_file("image", MIB, 1)));
    expect(nbd_is_read_only(disk));
    expect_equal(try_write(disk, 0, PAGE, 2, 0), EPERM);
    expect_equal(result_of(nbd_trim(disk, PAGE, 0, 0)), EPERM);
    expect_disk(disk, 0, MIB, 1);
    run_ok(MD("destroy", "d"));
    expect_file("image", 0, MIB, 1);
}

static uint64_t allocated_bytes(const char *path)
{
    struct stat status;
    expect_ok(stat(path, &status));
    return (uint64_t)status.st_blocks * 512;
}

DISK_TEST(reserved_space_is_claimed_at_once_and_kept)
{
    expect_refusal(MD("create", "d", "--type=malloc", "--size=8M", "--memory=8M", "--reserve"), 1,
                   "cannot reserve");
    expect_refusal(MD("create", "d", "--size=64M", "--memory=4M", "--reserve", "--settings",
                      text("swap_limit=8M,swap_dir=%s", scratch_dir())),
                   1, "cannot reserve");

    struct nbd_handle *disk =
        connect_to(CREATE("d", "--file=image", "--size=16M", "--memory=4M", "--reserve"));
    expect_at_least(allocated_bytes("image"), 16 * MIB);
    expect_ok(nbd_trim(disk, 16 * MIB, 0, 0));
    expect_at_least(allocated_bytes("image"), 16 * MIB);

    disk = connect_to(CREATE("swap", "--size=16M", "--memory=4M", "--reserve"));
    expect_ok(nbd_trim(disk, 16 * MIB, 0, 0));
    disk_write(disk, 0, 16 * MIB, 1);
    expect_disk(disk, 0, 16 * MIB, 1);
}

DISK_TEST(zeroing_keeps_an_images_space_only_if_asked_to)
{
    struct nbd_handle *disk =
        connect_to(CREATE("d", "--memory=4M", "--file", scratch_file("image", 8 * MIB, 1)));
    expect_ok(nbd_zero(disk, 8 * MIB, 0, LIBNBD_CMD_FLAG_NO_HOLE | LIBNBD_CMD_FLAG_FUA));
    expect_file("image", 0, 8 * MIB, 0);
    expect_at_least(allocated_bytes("image"), 8 * MIB);
    expect_ok(nbd_zero(disk, 8 * MIB, 0, LIBNBD_CMD_FLAG_FAST_ZERO | LIBNBD_CMD_FLAG_FUA));
    expect_at_most(allocated_bytes("image"), MIB);
}

/* The plugin in plain nbdkit, on a socket of its own. */
static pid_t start_plugin(const char *file, struct nbd_handle **disk)
{
    const char *socket = socket_path("plugin", 0);
    pid_t server = program_start(WORDS("nbdkit", "-f", "-U", socket, QUIRE_PLUGIN, text("file=%s", file),
                                       "memory=16M", "settings=dirty_age=off", "ready-file=ready"));
    await(access("ready", F_OK) == 0);
    *disk = connect_to(text("nbd+unix:///?socket=%s", socket));
    return server;
}

DISK_TEST(sigterm_writes_everything_out_even_with_a_client_connected)
{
    struct nbd_handle *disk;
    pid_t server = start_plugin(scratch_file("image", 8 * MIB, 0), &disk);
    disk_write(disk, 100, 64 * KIB, 1); /* too little for the cache to write by itself */
    expect_file("image", 100, 64 * KIB, 0);
    expect_ok(kill(server, SIGTERM));
    expect_ok(program_finish(server).status);
    expect_file("image", 100, 64 * KIB, 1);
    expect_equal(access("ready", F_OK), -1);
}

DISK_TEST(a_shutdown_that_cannot_write_says_so_and_fails)
{
    store_start(WORDS("--filter=error", "memory", "8M", "error-pwrite-rate=100%"));
    struct nbd_handle *disk;
    pid_t server = start_plugin(store_uri(), &disk);
    disk_write(disk, 0, PAGE, 1);
    expect_equal(result_of(nbd_flush(disk, 0)), EIO);
    expect_equal(result_of(nbd_zero(disk, MIB, MIB, LIBNBD_CMD_FLAG_FAST_ZERO)), ENOTSUP);
    expect_ok(kill(server, SIGTERM));
    struct outcome outcome = program_finish(server);
    expect_equal(outcome.status, 1);
    expect_text(outcome.err, "cannot write everything out");
    expect_ok(access("ready", F_OK));
}

#define CAPTIVE(...) WORDS("nbdkit", "-U", "-", "--run", "nbdinfo \"$uri\"", QUIRE_PLUGIN, __VA_ARGS__)

DISK_TEST(the_plugin_survives_nbdkits_fork_and_reports_errors_before_it)
{
    expect_text(run_ok(CAPTIVE("size=1.5 MiB", "memory=4m"))->out, "export-size: 1572864");
    store_start(WORDS("-r", "memory", "8M"));
    expect_text(run_ok(CAPTIVE(text("file=%s", store_uri()), "memory=4m"))->out, "is_read_only: true");

    expect_refusal(CAPTIVE("size=1M", "memory=1k"), 1, "budget");
    expect_refusal(CAPTIVE("size=1M", "colour=red"), 1, "unknown parameter 'colour'");
    expect_refusal(CAPTIVE("size=1M", "type=tape"), 1, "unknown type 'tape'");
    expect_refusal(CAPTIVE("size=lots"), 1, "not 'lots'");
    expect_refusal(CAPTIVE("type=vnode"), 1, "needs a file");
    expect_refusal(CAPTIVE("type=swap"), 1, "needs a size");
    expect_refusal(CAPTIVE("size=1M", "timeout=soon"), 1, "not 'soon'");
}

/* The filter keeps the server from outliving a failed test: it ends with its last client. */
#define IN_BACKGROUND(...)                                                                          \
    WORDS("nbdkit", "-U", socket_path("plugin", 0), "--filter=exitlast", QUIRE_PLUGIN, "memory=4M", \
          __VA_ARGS__)

static struct nbd_handle *start_in_background(const char *const *words)
{
    expect_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
    (void)unlink("plugin");
    run_ok(words);
    return connect_to(text("nbd+unix:///?socket=%s", socket_path("plugin", 0)));
}

static void end_in_background(struct nbd_handle *disk)
{
    int status = 0;
    expect_ok(nbd_shutdown(disk, 0));
    nbd_close(disk);
    expect_at_least(wait(&status), 1);
    expect_ok(status);
}

DISK_TEST(nbdkit_can_become_another_user)
{
    if (geteuid() != 0)
        skip_because("changing the user takes root");
    struct nbd_handle *disk =
        start_in_background(IN_BACKGROUND("-u", "65534", "-g65534", "file=new", "size=1M"));
    disk_write(disk, 0, MIB, 1);
    end_in_background(disk);
    expect_file("new", 0, MIB, 1);

    expect_ok(chmod(scratch_file("roots", MIB, 2), 0644));
    disk = start_in_background(IN_BACKGROUND("--user=65534", "--group", "65534", "file=roots"));
    expect(nbd_is_read_only(disk));
    expect_disk(disk, 0, MIB, 2);
    end_in_background(disk);

    /* What that user cannot do is said before the fork, while someone listens. */
    expect_ok(unlink("plugin"));
    expect_refusal(IN_BACKGROUND("-u65534", "-g65534", "file=roots", "readonly=0"), 1, "Permission denied");
    expect_refusal(IN_BACKGROUND("-u65534", "-g65534", "size=1M", "ready-file=ready"), 1, "cannot write");
    expect_ok(chmod("roots", 0600));
    expect_refusal(IN_BACKGROUND("-u65534", "-g65534", "file=roots"), 1, "as the user and group of -u");
}

DISK_TEST(relative_paths_survive_the_move_to_the_background)
{
    pid_t store = store_start(WORDS("file", scratch_file("image", MIB, 1)));
    struct nbd_handle *disk = start_in_background(IN_BACKGROUND("file=nbd+unix:///?socket=store"));
    expect_disk(disk, 0, MIB, 1);
    end_in_background(disk);
    store_kill(store);

    expect_ok(mkdir("swap here", 0700));
    disk = start_in_background(IN_BACKGROUND("size=16M", "settings=swap_dir=swap here"));
    disk_write(disk, 0, 16 * MIB, 1);
    expect_disk(disk, 0, 16 * MIB, 1);
    end_in_background(disk);
}

DISK_TEST(a_read_only_nbdkit_shares_its_image)
{
    CREATE("d", "--read-only", "--memory=4M", "--file", scratch_file("image", MIB, 1));
    static const char *const spellings[] = {"-r", "-fr", "--readonly", "--read-only", "--read"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        expect_text(run_ok(CAPTIVE(spellings[i], "file=image", "memory=4M"))->out, "is_read_only: true");
    expect_refusal(CAPTIVE("file=image", "memory=4M"), 1, "in use");
    expect_refusal(CAPTIVE("-e", "-r", "file=image", "memory=4M"), 1, "in use");
}

/* The plugin counts on nbdkit for this. */
DISK_TEST(no_image_takes_a_standard_descriptor_of_nbdkits)
{
    const char *image = scratch_file("image", MIB, 1);
    static const char *const closings[] = {"<&-", ">&-", "2>&-"};
    for (size_t i = 0; i < COUNT_OF(closings); i++) {
        (void)run(WORDS("sh", "-c", text("exec \"$@\" %s", closings[i]), "sh", "nbdkit", "-v", "-U", "-",
                        "--run", "echo noise; echo noise >&2", QUIRE_PLUGIN, "file=image", "memory=4M"));
        expect_file(image, 0, MIB, 1);
    }
}
