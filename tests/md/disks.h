/* Tests that make memory disks, and a client for those. */
#ifndef QUIRE_TEST_MD_DISKS_H
#define QUIRE_TEST_MD_DISKS_H

#include "md/programs.h"

#include <libnbd.h>

/*
 * A test that runs in a child, in its scratch directory, which is also XDG_RUNTIME_DIR. However it ends, a
 * janitor destroys the disks that it leaves, and their devices.
 */
#define DISK_TEST(name)                \
    static void name##_body(void);     \
    TEST(name)                         \
    {                                  \
        run_with_janitor(name##_body); \
    }                                  \
    static void name##_body(void)

void run_with_janitor(void (*body)(void));

/* A second runtime directory that the janitor knows. */
#define ODD_DIRECTORY "a b,&%=é"

#define MD(...) WORDS(QUIRE_COMMAND, "md", __VA_ARGS__)

/* Creates a disk that swaps into the scratch directory, and gives its URI, which lasts as text()'s does. */
#define CREATE(...) \
    first_line(run_ok(MD("create", "--settings", text("swap_dir=%s", scratch_dir()), __VA_ARGS__)))

const char *first_line(const struct outcome *outcome);

/* A file in a disk's directory. */
const char *disk_file(const char *name, const char *file);

/* A number from `quire md list --json`, which must show only one disk. */
uint64_t listed_number(const char *member);

/* Sends the only disk's server a signal, and waits for its end. */
void signal_server(int signal);

/* A metric of the disk as it is now, or soon after. */
uint64_t disk_metric(const char *name, const char *metric);

struct nbd_handle *connect_to(const char *uri);

/* Both return 0 or an errno. */
int try_write(struct nbd_handle *disk, uint64_t offset, size_t length, uint64_t tag, uint32_t flags);
int result_of(int call);

size_t disk_match(struct nbd_handle *disk, uint64_t offset, size_t length, uint64_t tag);

#define disk_write(disk, offset, length, tag) expect_ok(try_write(disk, offset, length, tag, 0))
#define expect_disk(disk, offset, length, tag) expect_equal(disk_match(disk, offset, length, tag), length)

#endif
