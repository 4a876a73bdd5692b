#include "pager/file.h"

#include "base/error.h"
#include "os/memory.h"

#include <errno.h>
#include <string.h>

static struct file_pager *file_of(struct pager *pager)
{
    return container_of(pager, struct file_pager, pager);
}

static void note_refusal(struct file_pager *file, int why)
{
    file->refusal = why;
    file->direct = false;
}

/* Gives up O_DIRECT for good. */
static int fall_back(struct file_pager *file, int why)
{
    gate_close(&file->gate);
    int error = file->direct ? os_set_direct(file_pager_fd(file), false) : 0;
    if (!error)
        note_refusal(file, why);
    gate_open(&file->gate);
    return error;
}

/*
 * O_DIRECT refuses part of a block, and padding would leave the file too long after a crash, so the flag is
 * lifted for the moment, with no other transfer in flight. A direct write that ends to find its folio dirtied
 * by this one makes the kernel fail the file's next flush, and a folio can span many pages.
 */
static ssize_t transfer_unaligned(struct file_pager *file, bool write, struct iovec piece, uint64_t offset)
{
    gate_close(&file->gate);
    ssize_t result = os_set_direct(file_pager_fd(file), false);
    if (result == 0) {
        result = os_transfer(file_pager_fd(file), write, &piece, 1, offset);

        int refusal = file->direct ? os_set_direct(file_pager_fd(file), true) : 0;
        if (refusal)
            note_refusal(file, refusal);
    }
    gate_open(&file->gate);
    return result;
}

/* One system call's worth of what is left. */
static ssize_t transfer_some(struct file_pager *file, bool write, struct iovec *iov, int count,
                             uint64_t offset)
{
    size_t block = os_page_size();
    size_t odd = write ? iov[count - 1].iov_len % block : 0;

    if (!file->direct)
        return os_transfer(file_pager_fd(file), write, iov, count, offset);
    if (offset % block || iov[0].iov_len < block) {
        struct iovec piece = {iov[0].iov_base, min_u64(iov[0].iov_len, block - offset % block)};

        return transfer_unaligned(file, write, piece, offset);
    }
    iov[count - 1].iov_len -= odd;
    gate_enter(&file->gate, write);
    ssize_t result =
        os_transfer(file_pager_fd(file), write, iov, iov[count - 1].iov_len ? count : count - 1, offset);
    gate_leave(&file->gate, write);
    iov[count - 1].iov_len += odd;
    if (result != -EINVAL || file->must_be_direct)
        return result;

    /* The file system took the flag but not the transfer, or wants a larger alignment. */
    int error = fall_back(file, -EINVAL);
    return error ? error : os_transfer(file_pager_fd(file), write, iov, count, offset);
}

/* O_DIRECT reads a file's last bytes as a whole block, and stops short. */
static void round_up_read(struct transfer *transfer)
{
    struct iovec *last = &transfer->io.iov[transfer->io.iov_count - 1];

    if (!transfer->io.write)
        last->iov_len = round_up(last->iov_len, os_page_size());
}

/* Keeps the kernel from caching a second copy, outside the budget. */
static int drop_kernel_copy(struct file_pager *file, const struct transfer *transfer)
{
    int error =
        transfer->io.write ? os_write_out(file_pager_fd(file), transfer->io.offset, transfer->length) : 0;

    /* The kernel reports a failed write-back once, to whoever asks first, for any part of the file. */
    if (error)
        file->lost_write = error;
    os_drop_cached(file_pager_fd(file), transfer->io.offset, round_up(transfer->length, os_page_size()));
    return error;
}

static int file_transfer(struct pager *pager, struct transfer *transfer)
{
    struct file_pager *file = file_of(pager);
    struct iovec *iov = transfer->io.iov;
    int count = transfer->io.iov_count;

    round_up_read(transfer);
    for (size_t done = 0; done < transfer->length;) {
        ssize_t result = transfer_some(file, transfer->io.write, iov, count, transfer->io.offset + done);

        if (result == -EBADF)
            return error_cause(-EBADF, "the program has closed Quire's descriptor of the file");
        if (result < 0)
            return (int)result;
        if (result == 0 && !transfer->io.write)
            return error_cause(-EIO, "the file has shrunk behind the cache; call quire_refresh()");
        if (result == 0)
            return -EIO;
        done += (size_t)result;
        for (; count > 1 && (size_t)result >= iov->iov_len; iov++, count--)
            result -= (ssize_t)iov->iov_len;
        *iov = (struct iovec){(char *)iov->iov_base + result, iov->iov_len - (size_t)result};
    }
    return file->direct ? 0 : drop_kernel_copy(file, transfer);
}

static int file_descriptor(struct pager *pager, struct transfer *transfer)
{
    struct file_pager *file = file_of(pager);

    if (!file->direct || (transfer->io.write && transfer->length % os_page_size()))
        return -1;
    round_up_read(transfer);
    return file_pager_fd(file);
}

static void file_end(struct pager *pager, const struct transfer *transfer)
{
    gate_leave(&file_of(pager)->gate, transfer->io.write);
}

static bool file_begin(struct pager *pager, const struct transfer *transfer)
{
    struct file_pager *file = file_of(pager);

    if (!gate_try_enter(&file->gate, transfer->io.write))
        return false;
    if (file->direct)
        return true;
    file_end(pager, transfer);
    return false;
}

static int file_flush(struct pager *pager, bool *lost)
{
    struct file_pager *file = file_of(pager);
    int error = os_flush(file_pager_fd(file));

    if (!error)
        error = file->lost_write;
    *lost = error != 0;
    if (!error && file->is_new) {
        error = os_flush_directory(file_pager_fd(file));
        file->is_new = error != 0;
    }
    return error;
}

static int file_resize(struct pager *pager, uint64_t size)
{
    return os_truncate(file_pager_fd(file_of(pager)), size);
}

static int file_discard(struct pager *pager, uint64_t offset, uint64_t length)
{
    int error = os_punch_hole(file_pager_fd(file_of(pager)), offset, length);

    /* A device refuses a range that is not whole sectors, or that others have open. */
    return pager->is_fixed && (error == -EINVAL || error == -EBUSY) ? -ENOTSUP : error;
}

static int file_allocate(struct pager *pager, uint64_t offset, uint64_t length)
{
    return pager->is_fixed ? 0 : os_reserve_space(file_pager_fd(file_of(pager)), offset, length);
}

static int64_t file_seek(struct pager *pager, uint64_t offset, bool hole)
{
    return pager->is_fixed ? -EINVAL : os_seek(file_pager_fd(file_of(pager)), offset, hole);
}

static int64_t file_refresh(struct pager *pager)
{
    struct os_file_status status;
    int error = os_stat_fd(file_pager_fd(file_of(pager)), &status);

    return error ? error : (int64_t)status.size;
}

static void file_close(struct pager *pager)
{
    struct file_pager *file = file_of(pager);

    while (file->retired_count)
        os_close_claimed(file->retired[--file->retired_count]);
    os_free(file->retired);
    os_close_claimed(file->claim);
}

static const struct pager_ops file_ops = {
    .transfer = file_transfer,
    .close = file_close,
    .descriptor = file_descriptor,
    .begin = file_begin,
    .end = file_end,
    .flush = file_flush,
    .resize = file_resize,
    .discard = file_discard,
    .allocate = file_allocate,
    .seek = file_seek,
    .refresh = file_refresh,
};

/* Puts a new descriptor in the mode that the file uses. */
static int prepare(struct file_pager *file, int fd)
{
    int refusal = file->direct ? os_set_direct(fd, true) : 0;

    if (file->direct && !refusal && os_ignores_direct(fd))
        refusal = -ENOTSUP;
    os_disable_read_ahead(fd);
    if (refusal && file->must_be_direct)
        return error_cause(refusal, "its file system refuses O_DIRECT (%s); set direct=auto",
                           error_text(refusal));
    if (refusal)
        note_refusal(file, refusal);
    return file->direct ? 0 : os_set_direct(fd, false);
}

int file_pager_init(struct file_pager *file, int fd, bool writable, enum os_file_kind kind,
                    enum choice direct)
{
    file->pager.ops = &file_ops;
    file->pager.is_fixed = kind == OS_BLOCK_DEVICE;
    file->claim = os_claim_descriptor(fd);
    file->writable = writable;
    file->direct = direct != CHOICE_OFF;
    file->must_be_direct = direct == CHOICE_ON;
    return prepare(file, fd);
}

int file_pager_adopt(struct file_pager *file, int fd, bool writable)
{
    os_claim claim = os_claim_descriptor(fd);
    os_claim *retired = os_allocate((file->retired_count + 1) * sizeof *retired);
    int error = 0;

    if (!retired) {
        os_close(fd);
        return -ENOMEM;
    }
    if (file->retired_count)
        memcpy(retired, file->retired, file->retired_count * sizeof *retired);
    os_free(file->retired);
    file->retired = retired;

    gate_enter(&file->gate, false);
    if (writable && !file->writable) {
        error = prepare(file, fd);
        file->writable = error == 0;
        if (!error)
            claim = atomic_exchange(&file->claim, claim);
    }
    gate_leave(&file->gate, false);
    retired[file->retired_count++] = claim;
    return error;
}
