/* Block devices, on a loop device of the test's own. */
#include "support/support.h"

#include <linux/loop.h>
#include <sys/ioctl.h>

/* Whole sectors, but not whole pages. */
#define DEVICE_SIZE (6 * MIB + 512)

/* The device goes away with its last descriptor, however the test ends. */
static int attach_loop(const char *image, char path[32])
{
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    int backing = open(image, O_RDWR | O_CLOEXEC);
    struct loop_config config = {.fd = (uint32_t)backing, .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    int device = -1;
    int error = errno;

    /* Another process may take the free device first. */
    for (int tries = 0; control >= 0 && device < 0 && tries < 10; tries++) {
        (void)snprintf(path, 32, "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
        device = open(path, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) != 0) {
            error = errno;
            close(device);
            device = -1;
        }
    }
    close(backing);
    if (control >= 0)
        close(control);
    if (device < 0)
        skip_because("no loop device can be made here: %s", strerror(error));
    return device;
}

TEST(a_block_device_is_a_file_of_fixed_size)
{
    const char *image = scratch_file("image", DEVICE_SIZE, 1);
    char path[32];
    int device = attach_loop(image, path);
    quire_cache *cache = make_cache(LEAST_BUDGET, NULL);
    quire_object *object = open_file(cache, path, O_RDWR | O_TRUNC, 0);

    expect_equal(quire_size(object), DEVICE_SIZE);
    expect_object(object, 0, DEVICE_SIZE, 1);
    expect_equal(quire_seek(object, 0, 1), DEVICE_SIZE);
    expect_error(quire_truncate(object, MIB), ENOTSUP, "fixed size");
    expect_error(quire_write(object, "x", 1, DEVICE_SIZE), ENOSPC, "fixed size");
    expect_equal(quire_write(object, "xy", 2, DEVICE_SIZE - 1), 1);

    object_write(object, 100, DEVICE_SIZE - 100, 2);
    expect_ok(quire_allocate(object, 0, QUIRE_TO_END));
    expect_ok(quire_discard(object, MIB + 7, MIB));
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    expect_file(image, 0, 100, 1);
    expect_file(image, 100, MIB - 93, 2);
    expect_file(image, MIB + 7, MIB, 0);
    expect_file(image, 2 * MIB + 7, DEVICE_SIZE - 2 * MIB - 7, 2);

    expect_ok(quire_discard(object, 5 * MIB, QUIRE_TO_END));
    expect_ok(sync_all(object, QUIRE_SYNC_DURABLE));
    expect_object(object, 5 * MIB, DEVICE_SIZE - 5 * MIB, 0);
    expect_file(image, 5 * MIB, DEVICE_SIZE - 5 * MIB, 0);
    end_both(cache, object);
    close(device);
}
