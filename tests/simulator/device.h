/* Transfers on their way to the disk. They take time, go a block at a time, overtake each other and fail. */
#ifndef QUIRE_SIMULATOR_DEVICE_H
#define QUIRE_SIMULATOR_DEVICE_H

#include "simulator/disk.h"

#include <sys/types.h>
#include <sys/uio.h>

struct device_request {
    /* From the submitter: */
    int fd;
    bool write;
    const struct iovec *iov; /* it need not outlast the submission, though its buffers must */
    int count;
    uint64_t offset;
    void (*finish)(struct device_request *request); /* may not pass a point */

    ssize_t result;

    /* The device's own: */
    struct device_request *next;
    struct disk_file *file;
    struct iovec *pieces;
    size_t length, done;
    uint64_t due;
};

/* Starts and ends the thread that stands for the device. The end also erases the disk. */
void device_start(void);
void device_stop(void);

void device_submit(struct device_request *request);

/* Lets as much time pass as one command takes. */
void device_delay(const char *what);

#endif
