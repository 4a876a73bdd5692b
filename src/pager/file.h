/* A regular file or a block device as a backing store, with O_DIRECT where the file allows it. */
#ifndef QUIRE_PAGER_FILE_H
#define QUIRE_PAGER_FILE_H

#include "os/descriptor.h"
#include "os/file.h"
#include "pager/gate.h"
#include "pager/pager.h"

struct file_pager {
    struct pager pager;
    struct gate gate;       /* direct transfers pass it; it is closed while O_DIRECT is lifted */
    _Atomic os_claim claim; /* one descriptor a file, so that many files fit in the process's limit */
    _Atomic int lost_write; /* the error of a write that the kernel had accepted */
    _Atomic int refusal;    /* why O_DIRECT was given up */
    atomic_bool direct;
    atomic_bool is_new; /* its name is not durable yet */
    bool must_be_direct;
    bool writable;
    uint32_t retired_count;
    os_claim *retired; /* closing any descriptor of a file ends the process's locks on it, so these wait */
};

/* -1, which fails any call, if the program has closed it: the number may be another file's by now. */
static inline int file_pager_fd(const struct file_pager *file)
{
    return os_claimed(file->claim);
}

/* Takes over `fd`, unless it fails. */
int file_pager_init(struct file_pager *file, int fd, bool writable, enum os_file_kind kind,
                    enum choice direct);

/* Takes over another descriptor of the same file, and uses it from now on if it adds the right to write.
 * One thread at a time may call this. */
int file_pager_adopt(struct file_pager *file, int fd, bool writable);

#endif
