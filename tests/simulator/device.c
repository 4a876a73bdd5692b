#include "simulator/device.h"

#include "os/fault.h"
#include "simulator/descriptor.h"
#include "simulator/failure.h"
#include "simulator/scheduler.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

static struct device {
    struct fiber *fiber;
    struct device_request *queue; /* by `due` */
    unsigned latency_bits;
    bool is_stopping;
} device;

static uint64_t latency(void)
{
    return sim_spread(sim_one_in(128) ? device.latency_bits + 6 : device.latency_bits);
}

static void enqueue(struct device_request *request)
{
    struct device_request **link = &device.queue;

    request->due = sim_now() + latency();
    while (*link && (*link)->due <= request->due)
        link = &(*link)->next;
    request->next = *link;
    *link = request;
}

/* Moves the next bytes, up to the end of a block or of a buffer. */
static void advance(struct device_request *request)
{
    const struct iovec *piece = request->pieces;
    uint64_t offset = request->offset + request->done;
    uint64_t size = disk_size(request->file);
    size_t skip = request->done;

    for (; skip >= piece->iov_len; piece++)
        skip -= piece->iov_len;
    char *buffer = (char *)piece->iov_base + skip;
    size_t part = min_u64(min_u64(piece->iov_len - skip, request->length - request->done),
                          DISK_BLOCK - offset % DISK_BLOCK);

    /* Only a write that succeeds makes a file longer. */
    if ((!request->write || request->result < 0) && offset + part > size) {
        part = size - min_u64(size, offset);
        request->length = request->done + part;
    }
    if (request->write)
        disk_write(request->file, buffer, part, offset);
    else
        disk_read(request->file, buffer, part, offset);
    request->done += part;
}

static void serve(struct device_request *request)
{
    while (request->done < request->length) {
        advance(request);
        if (sim_one_in(4)) {
            enqueue(request);
            return;
        }
    }
    if (request->result == 0)
        request->result = (ssize_t)request->done;
    sim_trace(request->write ? "wrote" : "read", request->offset, (uint64_t)request->result);
    free(request->pieces);
    request->finish(request);
}

static void *run(void *unused)
{
    while (!device.is_stopping) {
        struct device_request *request = device.queue;

        if (!request || request->due > sim_now()) {
            sim_wait(&device, request ? request->due : NEVER, "a transfer to serve");
            continue;
        }
        device.queue = request->next;
        serve(request);
    }
    return unused;
}

void device_start(void)
{
    device = (struct device){.latency_bits = 10 + (unsigned)sim_below(11)};
    device.fiber = sim_start("device", run, NULL);
}

void device_stop(void)
{
    if (device.queue)
        sim_fail("a transfer is still in flight at the end");
    descriptors_require_none();
    device.is_stopping = true;
    sim_wake(&device, true);
    sim_join(device.fiber);
    disk_erase();
}

/* What the kernel would refuse. */
static int objection(const struct device_request *request)
{
    int flags = descriptor_flags(request->fd);
    uint64_t bits = request->offset;

    for (int i = 0; i < request->count; i++)
        bits |= (uintptr_t)request->iov[i].iov_base | request->iov[i].iov_len;
    if (request->write && (flags & O_ACCMODE) == O_RDONLY)
        return -EBADF;
    return request->count > IOV_MAX || (flags & O_DIRECT && bits % DISK_SECTOR) ? -EINVAL : 0;
}

/* A transfer that is to fail moves some of its sectors first. */
static int decide_outcome(struct device_request *request)
{
    int error = objection(request);

    if (error) {
        request->length = 0;
        return error;
    }
    do
        error = os_fault_transfer(request->write ? OS_WRITE : OS_READ, &request->length);
    while (error == -EINTR);
    if (error)
        request->length = round_down(sim_below(request->length + 1), DISK_SECTOR);
    return error;
}

void device_submit(struct device_request *request)
{
    size_t size = (size_t)request->count * sizeof *request->pieces;

    request->file = descriptor_file(request->fd);
    request->pieces = malloc(size);
    if (!request->pieces)
        sim_fail("there is no memory for a transfer");
    memcpy(request->pieces, request->iov, size);
    request->length = request->done = 0;
    for (int i = 0; i < request->count; i++)
        request->length += request->iov[i].iov_len;
    request->result = decide_outcome(request);
    enqueue(request);
    if (device.queue == request)
        sim_wake(&device, true);
}

void device_delay(const char *what)
{
    sim_wait(NULL, sim_now() + latency(), what);
}
