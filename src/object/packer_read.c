#include "object/packer_read.h"

#include "base/error.h"
#include "object/packer_log.h"
#include "object/section.h"
#include "os/memory.h"

#include <errno.h>
#include <string.h>

/* A read of pages that are being filled. Their homes cannot change, nor can a record in swap move. */
struct reading {
    struct vm *vm;
    const struct object *object;
    uint64_t next, end; /* pages */
    const struct iovec *iov;
    size_t done; /* bytes of that buffer */
};

static struct vm *vm_of(struct pager *pager)
{
    return container_of(pager, struct vm, packer.pager);
}

static struct pager *swap_behind(struct pager *pager)
{
    return &vm_of(pager)->swap.pager.pager;
}

static uint32_t entry_number(const struct reading *reading, uint64_t index)
{
    uint32_t id = object_frame(&reading->vm->frames, reading->object, index);

    return info_of(reading->vm, id)->home - SLOT_BLOCK - FIRST_ENTRY;
}

/* Gives the next page its bytes, from a record of at most `room` bytes. */
static int expand(struct reading *reading, char *desk, const struct record *record, size_t room)
{
    struct vm *vm = reading->vm;
    size_t size = vm->frames.page_size;
    char *page = (char *)reading->iov->iov_base + reading->done;
    bool is_good = record->entry == entry_number(reading, reading->next) && record->length <= size &&
                   sizeof *record + record->length <= room;

    if (is_good && record->length == size)
        memcpy(page, record + 1, size);
    else if (is_good)
        is_good = vm->packer.codec->expand(desk + round_up(record_room(vm), CACHE_LINE), record + 1,
                                           record->length, page, size);
    reading->next++;
    reading->done += size;
    if (reading->done == reading->iov->iov_len) {
        reading->iov++;
        reading->done = 0;
    }
    return is_good ? 0 : error_cause(-EIO, "a compressed page is damaged");
}

static void count_reads(_Atomic uint32_t *count, uint64_t more)
{
    store_relaxed(count, load_relaxed(count) + (uint32_t)more);
}

/* The record is copied out first, so that the lock is not held while it expands. False if it is in swap. */
static bool copy_logged(const struct reading *reading, char *desk)
{
    struct vm *vm = reading->vm;
    uint32_t number = entry_number(reading, reading->next);

    lock_acquire(&vm->packer.lock);
    const struct entry *entry = entry_of_record(vm, number);
    bool is_logged = entry->state == ENTRY_LOGGED;
    if (is_logged) {
        log_copy(vm, entry, desk);
        count_reads(&vm->packer.share.old_reads, log_is_old(vm, entry));
    }
    lock_release(&vm->packer.lock);
    return is_logged;
}

/* Reads pages until it meets one that has been spilled. */
static int read_logged(struct reading *reading)
{
    struct desks *codecs = &reading->vm->packer.codecs;
    char *desk = desk_take(codecs);
    int error = 0;

    while (!error && reading->next < reading->end && copy_logged(reading, desk))
        error = expand(reading, desk, (void *)desk, record_room(reading->vm));
    desk_give(codecs, desk);
    return error;
}

/* The bytes of swap that a spilled record has. */
static struct range bytes_of(const struct vm *vm, const struct entry *entry)
{
    uint64_t first = (uint64_t)entry->unit * GRAINS + entry->offset;

    return (struct range){first << grain_shift(vm), (first + entry->grains) << grain_shift(vm)};
}

/* Spilled records that one read gets. */
struct haul {
    struct range bytes;
    uint32_t count;
    uint32_t starts[PACK_MOST]; /* from the first of those bytes */
};

/* Only gaps of less than a block are read over, since a whole one may lie between a child's files. */
static void plan_haul(const struct reading *reading, struct haul *haul)
{
    struct vm *vm = reading->vm;

    lock_acquire(&vm->packer.lock);
    uint64_t end = bytes_of(vm, entry_of_record(vm, entry_number(reading, reading->next))).first;
    haul->bytes.first = round_down(end, os_page_size());
    for (haul->count = 0; haul->count < min_u64(PACK_MOST, reading->end - reading->next); haul->count++) {
        const struct entry *entry = entry_of_record(vm, entry_number(reading, reading->next + haul->count));
        struct range bytes = bytes_of(vm, entry);

        if (entry->state != ENTRY_SPILLED || bytes.first - end >= vm->frames.page_size ||
            bytes.end - haul->bytes.first > vm->packer.bounces.size)
            break;
        haul->starts[haul->count] = (uint32_t)(bytes.first - haul->bytes.first);
        end = bytes.end;
    }
    haul->bytes.end = round_up(end, os_page_size());
    count_reads(&vm->packer.share.spill_reads, haul->count);
    lock_release(&vm->packer.lock);
}

static int expand_haul(struct reading *reading, const struct haul *haul, const char *bounce)
{
    struct desks *codecs = &reading->vm->packer.codecs;
    char *desk = desk_take(codecs);
    int error = 0;

    for (uint32_t i = 0; i < haul->count && !error; i++)
        error = expand(reading, desk, (const void *)(bounce + haul->starts[i]),
                       haul->bytes.end - haul->bytes.first - haul->starts[i]);
    desk_give(codecs, desk);
    return error;
}

static int read_spilled(struct reading *reading)
{
    struct vm *vm = reading->vm;
    struct pager *swap = &vm->swap.pager.pager;
    char *bounce = desk_take(&vm->packer.bounces);
    struct transfer transfer;
    struct iovec iov;
    struct haul haul;

    plan_haul(reading, &haul);
    transfer_start(&transfer, swap, false, &iov, haul.bytes.first);
    transfer_add(&transfer, bounce, haul.bytes.end - haul.bytes.first);
    int error = swap->ops->transfer(swap, &transfer);
    if (!error) {
        vm_count(vm, COUNTER(backing_reads), 1);
        vm_count(vm, COUNTER(backing_read_bytes), transfer.length);
        error = expand_haul(reading, &haul, bounce);
    }
    desk_give(&vm->packer.bounces, bounce);
    return error;
}

static int read_records(struct vm *vm, const struct transfer *transfer)
{
    uint32_t id = (uint32_t)(transfer->io.offset - PACKED_OFFSET);
    uint64_t first = page_index(vm, id);
    uint64_t count = transfer->length >> vm->frames.shift;
    struct reading reading = {vm, info_of(vm, id)->object, first, first + count, transfer->io.iov, 0};
    int error = 0;

    while (!error && reading.next < reading.end) {
        error = read_logged(&reading);
        if (!error && reading.next < reading.end)
            error = read_spilled(&reading);
    }
    vm_count(vm, COUNTER(decompressions), error ? 0 : count);
    return error;
}

static int front_transfer(struct pager *pager, struct transfer *transfer)
{
    struct pager *swap = swap_behind(pager);

    return transfer_is_packed(transfer) ? read_records(vm_of(pager), transfer)
                                        : swap->ops->transfer(swap, transfer);
}

static int front_descriptor(struct pager *pager, struct transfer *transfer)
{
    struct pager *swap = swap_behind(pager);

    return transfer_is_packed(transfer) ? -1 : swap->ops->descriptor(swap, transfer);
}

static bool front_begin(struct pager *pager, const struct transfer *transfer)
{
    return swap_behind(pager)->ops->begin(swap_behind(pager), transfer);
}

static void front_end(struct pager *pager, const struct transfer *transfer)
{
    swap_behind(pager)->ops->end(swap_behind(pager), transfer);
}

static int front_extend(struct pager *pager, uint64_t end)
{
    return swap_behind(pager)->ops->extend(swap_behind(pager), end);
}

static int front_allocate(struct pager *pager, uint64_t offset, uint64_t length)
{
    return swap_behind(pager)->ops->allocate(swap_behind(pager), offset, length);
}

/* No object closes it, or discards through it. */
const struct pager_ops packer_ops = {
    .transfer = front_transfer,
    .descriptor = front_descriptor,
    .begin = front_begin,
    .end = front_end,
    .extend = front_extend,
    .allocate = front_allocate,
};
