/* A backing store: a file, swap, or the caller's own. No call is made under a lock. */
#ifndef QUIRE_PAGER_PAGER_H
#define QUIRE_PAGER_PAGER_H

#include "io/engine.h"

struct pager;

/*
 * One read or write of `length` bytes at a page boundary. The vector is the pager's to change, and its last
 * buffer has room up to the next boundary of a system page.
 */
struct transfer {
    struct io_request io;
    struct pager *pager;
    size_t length;
};

struct pager_ops {
    /* Does all of a transfer, or fails. It may wait for the end() of any that has begun. */
    int (*transfer)(struct pager *pager, struct transfer *transfer);
    void (*close)(struct pager *pager);

    /* The rest may be NULL. */

    /* A descriptor on which a ring can do the transfer as it then stands, or -1. */
    int (*descriptor)(struct pager *pager, struct transfer *transfer);
    /*
     * Needed with descriptor(). They bracket a transfer's time on a ring, from any threads, and never wait.
     * If begin() gives false, transfer() has to do the work.
     */
    bool (*begin)(struct pager *pager, const struct transfer *transfer);
    void (*end)(struct pager *pager, const struct transfer *transfer);
    /* Makes sure that writes below `end` are allowed. It never shrinks the store. */
    int (*extend)(struct pager *pager, uint64_t end);
    /* Sets `*lost` if a failure may have lost bytes that were written. */
    int (*flush)(struct pager *pager, bool *lost);
    int (*resize)(struct pager *pager, uint64_t size);
    /* -ENOTSUP if zeros have to be written instead. */
    int (*discard)(struct pager *pager, uint64_t offset, uint64_t length);
    int (*allocate)(struct pager *pager, uint64_t offset, uint64_t length);
    /* As lseek(). */
    int64_t (*seek)(struct pager *pager, uint64_t offset, bool hole);
    /* Forgets what it knows of the store, and gives its size now. */
    int64_t (*refresh)(struct pager *pager);
};

struct pager {
    const struct pager_ops *ops;
    struct work_group group;
    bool is_fixed; /* its size cannot change */
};

/* Starts a transfer with an empty vector at `iov`. */
void transfer_start(struct transfer *transfer, struct pager *pager, bool write, struct iovec *iov,
                    uint64_t offset);

/* Adds a buffer, joining it to the last where they are adjacent. */
void transfer_add(struct transfer *transfer, void *data, size_t length);

/* Up to IO_BATCH_MOST transfers that run at once. */
struct transfers {
    int (*ready)(struct transfer *transfer);            /* may fail each just before it starts; or NULL */
    void (*done)(struct transfer *transfer, int error); /* for each as it ends, on any thread */
    uint32_t count;
    struct io_request *requests[IO_BATCH_MOST];

    /* These wait for the rest, since transfer() may wait for those that are on a ring. */
    uint32_t postponed_count;
    struct io_request *postponed[IO_BATCH_MOST];
    struct io_batch io;
};

void transfers_begin(struct io_port *port, struct transfers *transfers);

/* Waits for them all. `later` is NULL, or those that were begun after them on the same port. */
void transfers_finish(struct io_port *port, struct transfers *transfers, const struct transfers *later);

/* Whether the result of a transfer on a ring says nothing final, so that transfer() has to go on or fall
 * back.
 */
bool transfer_is_unsettled(const struct transfer *transfer, ssize_t ring_result);

/* Makes a range read as zeros, by punching a hole or else by writing them. */
int pager_zero(struct pager *pager, uint64_t offset, uint64_t length, uint64_t store_size);

#endif
