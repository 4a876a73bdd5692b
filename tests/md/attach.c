/* `quire md attach`: a block device, with the kernel's NBD driver or with nbdfuse and a loop device. */
#include "md/disks.h"

#include <linux/fs.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

static bool may_open(const char *path)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0;
}

static void require_block_devices(void)
{
    if (geteuid() != 0)
        skip_because("a block device takes root");
    if (umount2(scratch_dir(), 0) != 0 && errno == EPERM)
        skip_because("mounting is not allowed here");
    if (access("/dev/nbd0", F_OK) == 0)
        return;
    if (!may_open("/dev/fuse") || !may_open("/dev/loop-control"))
        skip_because("there is no NBD driver, and no /dev/fuse and /dev/loop-control");
    (void)run(WORDS("nbdfuse", "--version"));
}

static const char *attach(const char *name)
{
    return first_line(run_ok(MD("attach", name)));
}

/* Gives the root of the file system. It has no mount point, so it ends with that descriptor, come what may.
 */
static int mount_ext4(const char *device)
{
    (void)mkdir("mount", 0700);
    if (mount(device, "mount", "ext4", 0, NULL) != 0) {
        if (errno == ENODEV)
            skip_because("the kernel has no ext4");
        fail_because("cannot mount %s: %s", device, strerror(errno));
    }
    int root = open("mount", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    expect_ok(umount2("mount", MNT_DETACH));
    expect_at_least(root, 0);
    return root;
}

static const char *inside(int root, unsigned file)
{
    return text("/proc/self/fd/%d/%u", root, file);
}

/* Writes files of a MiB until there is no room, and counts the whole ones. */
static unsigned fill(int root)
{
    void *data = test_alloc(MIB);
    unsigned files = 0;
    for (bool full = false; !full; files += !full) {
        int fd = open(inside(root, files), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        pattern_fill(data, MIB, 0, files + 1);
        full = fd < 0 || write(fd, data, MIB) != (ssize_t)MIB;
        close(fd);
    }
    free(data);
    expect_ok(syncfs(root));
    return files;
}

static uint64_t data_bytes(const char *uri)
{
    return strtoull(run_ok(WORDS("nbdinfo", "--map", "--totals", uri))->out, NULL, 10);
}

/* sysfs has these files only while the device is bound. */
static bool is_bound(const char *device, const char *name)
{
    const char *base = strrchr(device, '/');
    char *backend =
        file_text(text("/sys/block%s/%s", base, strstr(base, "loop") ? "loop/backing_file" : "backend"));
    bool bound = backend && strstr(backend, name);
    free(backend);
    return bound;
}

DISK_TEST(ext4_is_made_filled_trimmed_and_checked)
{
    require_block_devices();
    char *uri = strdup(CREATE("ext4-test", "--size=64M", "--memory=8M"));
    char *device = strdup(attach("ext4-test"));
    expect_ok(strcmp(attach("ext4-test"), device));
    expect_text(run_ok(MD("list"))->out, device);
    run_ok(WORDS("mkfs.ext4", "-q", "-b", "4096", device));

    int root = mount_ext4(device);
    unsigned files = fill(root);
    expect_at_least(files, 40);
    uint64_t when_full = data_bytes(uri);
    expect_at_least(when_full, files * MIB);
    expect_refusal(MD("destroy", "ext4-test"), 1, "is mounted");
    expect_refusal(MD("destroy", "ext4-test", "--force"), 1, "is mounted");

    for (unsigned file = 1; file < files; file += 2)
        expect_ok(unlink(inside(root, file)));
    expect_ok(syncfs(root));
    expect_ok(ioctl(root, FITRIM, &(struct fstrim_range){.len = UINT64_MAX}));
    expect_at_most(data_bytes(uri), when_full - (files / 2 - 1) * MIB);
    close(root);
    run_ok(WORDS("e2fsck", "-f", "-n", device));

    root = mount_ext4(device);
    for (unsigned file = 0; file < files; file += 2)
        expect_file(inside(root, file), 0, MIB, file + 1);
    close(root);
    expect(is_bound(device, "ext4-test"));
    run_ok(MD("destroy", "ext4-test"));
    expect(!is_bound(device, "ext4-test"));
    free(uri);
    free(device);
}

DISK_TEST(destroy_writes_out_what_the_kernel_still_held)
{
    require_block_devices();
    CREATE("d", "--file=image", "--size=8M", "--memory=4M");
    file_write(attach("d"), 512, 6 * MIB, 1);
    run_ok(MD("destroy", "d"));
    expect_file("image", 512, 6 * MIB, 1);
}

DISK_TEST(an_fsync_of_the_device_reaches_the_image)
{
    require_block_devices();
    run_ok(MD("create", "d", "--file=image", "--size=8M", "--memory=16M", "--settings=dirty_age=off"));
    const char *device = attach("d");
    file_write(device, 512, MIB, 1);
    run_ok(WORDS("sync", device));
    signal_server(SIGKILL);
    expect_file("image", 512, MIB, 1);
}

DISK_TEST(a_read_only_disk_gives_a_read_only_device)
{
    require_block_devices();
    CREATE("d", "--read-only", "--memory=4M", "--file", scratch_file("image", MIB, 1));
    const char *device = attach("d");
    expect_file(device, 0, MIB, 1);
    expect_ok(strcmp(run_ok(WORDS("blockdev", "--getro", device))->out, "1\n"));
    expect_refusal(MD("create", "over", "--file", device), 1, "Read-only");
}

DISK_TEST(a_block_device_backs_one_disk)
{
    require_block_devices();
    CREATE("under", "--file=image", "--size=4M", "--memory=4M");
    const char *device = attach("under");
    struct nbd_handle *disk = connect_to(CREATE("over", "--file", device, "--memory=4M"));
    expect_equal(nbd_get_size(disk), 4 * MIB);
    expect_refusal(MD("create", "again", "--file", device), 1, "in use");
    expect_refusal(MD("destroy", "under"), 1, "in use");
    disk_write(disk, 100, 3 * MIB, 1);
    expect_ok(nbd_trim(disk, MIB, MIB, 0));
    expect_ok(nbd_flush(disk, 0));
    expect_file("image", 100, MIB - 100, 1);
    expect_file("image", MIB, MIB, 0);
    run_ok(MD("destroy", "over"));
}

DISK_TEST(the_device_of_a_dead_server_fails_and_can_be_destroyed)
{
    require_block_devices();
    CREATE("dead-test", "--size=8M", "--memory=4M");
    const char *device = attach("dead-test");
    signal_server(SIGKILL);
    char byte;
    int fd = open(device, O_RDONLY | O_CLOEXEC);
    expect_at_most(pread(fd, &byte, 1, 4 * MIB), 0);
    close(fd);
    expect_refusal(MD("create", "dead-test", "--size=8M"), 1, "still attached");
    run_ok(MD("destroy", "dead-test"));
    expect(!is_bound(device, "dead-test"));
}

DISK_TEST(attach_says_when_the_device_hides_the_images_end)
{
    require_block_devices();
    CREATE("odd", "--memory=4M", "--file", scratch_file("image", 202893, 1));
    const struct outcome *outcome = run_ok(MD("attach", "odd"));
    expect_text(outcome->err, "shows 202752 of the disk's 202893 bytes");
    expect_text(outcome->err, "pad the disk to 203264");
    expect_file(first_line(outcome), 0, 202752, 1);
    run_ok(MD("destroy", "odd"));

    CREATE("padded", "--memory=4M", "--file=image", "--size=203264");
    outcome = run_ok(MD("attach", "padded"));
    expect_equal(strlen(outcome->err), 0);
    expect_file(first_line(outcome), 0, 202893, 1);
}

/* The process that `attach` left behind, which has become a child of this one, as has the server. */
static pid_t find_tender(void)
{
    pid_t server = (pid_t)listed_number("pid");
    char *children = file_text("/proc/thread-self/children");
    if (!children)
        skip_because("this kernel does not list a process's children");
    char *rest = children;
    pid_t tender = (pid_t)strtol(rest, &rest, 10);
    if (tender == server)
        tender = (pid_t)strtol(rest, &rest, 10);
    free(children);
    expect_at_least(tender, 1);
    return tender;
}

DISK_TEST(a_device_that_lost_its_server_is_listed_as_broken_and_replaced)
{
    require_block_devices();
    expect_ok(prctl(PR_SET_CHILD_SUBREAPER, 1));
    disk_write(connect_to(CREATE("d", "--size=8M", "--memory=4M")), 0, MIB, 1);
    (void)attach("d");
    expect_text(run_ok(MD("list"))->out, "running");
    pid_t tender = find_tender();
    expect_ok(kill(tender, SIGKILL));
    (void)child_wait(tender);
    expect_text(run_ok(MD("list", "--json"))->out, "\"state\": \"broken\"");
    expect_file(attach("d"), 0, MIB, 1);
    expect_text(run_ok(MD("list"))->out, "running");
}
