#include "pager/swap.h"

#include "os/memory.h"

#include <errno.h>
#include <string.h>

static struct swap_pager *swap_of(struct pager *pager)
{
    return container_of(pager, struct swap_pager, pager);
}

static int make_file(struct swap_pager *swap)
{
    char directory[sizeof swap->settings->swap_dir];

    os_mutex_lock(swap->settings_lock);
    memcpy(directory, swap->settings->swap_dir, sizeof directory);
    enum choice direct = swap->settings->direct == CHOICE_OFF ? CHOICE_OFF : CHOICE_AUTO;
    os_mutex_unlock(swap->settings_lock);

    int fd = os_open_unnamed(directory);
    if (fd < 0)
        return fd;
    int error = file_pager_init(&swap->file, fd, true, OS_REGULAR, direct);
    if (error)
        os_close(fd);
    swap->is_open = error == 0;
    return error;
}

/* File systems run writes that lengthen a file one at a time, so the length comes first. */
static int swap_extend(struct pager *pager, uint64_t end)
{
    struct swap_pager *swap = swap_of(pager);

    if (end <= swap->size)
        return 0;
    os_mutex_lock(&swap->lock);
    int error = swap->is_open ? 0 : make_file(swap);
    if (!error && end > swap->size) {
        /* Lengthening waits for the writes in flight, so do it seldom. A hole costs nothing. */
        uint64_t roomy = end + end / 2;

        if (!os_may_grow_to(roomy) || os_truncate(file_pager_fd(&swap->file), roomy))
            error = os_may_grow_to(end) ? os_truncate(file_pager_fd(&swap->file), end) : -EFBIG;
        else
            end = roomy;
        if (!error)
            swap->size = end;
    }
    os_mutex_unlock(&swap->lock);
    return error;
}

/* No run of blocks in use crosses the end of a layer. */
static struct pager *file_of(struct pager *pager, const struct transfer *transfer)
{
    struct swap_pager *swap = swap_of(pager);
    struct swap_layer *layer = swap->layers;

    if (transfer->io.offset >= swap->base)
        return &swap->file.pager;
    while (transfer->io.offset < layer->first)
        layer = layer->older;
    return &layer->file.pager;
}

static int swap_transfer(struct pager *pager, struct transfer *transfer)
{
    struct pager *file = file_of(pager, transfer);

    return file->ops->transfer(file, transfer);
}

static int swap_descriptor(struct pager *pager, struct transfer *transfer)
{
    struct pager *file = file_of(pager, transfer);

    return file->ops->descriptor(file, transfer);
}

static bool swap_begin(struct pager *pager, const struct transfer *transfer)
{
    struct pager *file = file_of(pager, transfer);

    return file->ops->begin(file, transfer);
}

static void swap_end(struct pager *pager, const struct transfer *transfer)
{
    struct pager *file = file_of(pager, transfer);

    file->ops->end(file, transfer);
}

static int swap_discard(struct pager *pager, uint64_t offset, uint64_t length)
{
    struct swap_pager *swap = swap_of(pager);

    return swap->is_open ? os_punch_hole(file_pager_fd(&swap->file), offset, length) : 0;
}

static int swap_allocate(struct pager *pager, uint64_t offset, uint64_t length)
{
    int error = swap_extend(pager, offset + length);

    return error ? error : os_reserve_space(file_pager_fd(&swap_of(pager)->file), offset, length);
}

void swap_layer_close(struct swap_layer *layer)
{
    if (layer->is_open)
        layer->file.pager.ops->close(&layer->file.pager);
    layer->is_open = false;
}

static void swap_close(struct pager *pager)
{
    struct swap_pager *swap = swap_of(pager);

    for (struct swap_layer *layer = NULL; (layer = swap->layers);) {
        swap->layers = layer->older;
        swap_layer_close(layer);
        os_free(layer);
    }
    if (swap->is_open)
        swap->file.pager.ops->close(&swap->file.pager);
}

static const struct pager_ops swap_ops = {
    .transfer = swap_transfer,
    .close = swap_close,
    .descriptor = swap_descriptor,
    .begin = swap_begin,
    .end = swap_end,
    .extend = swap_extend,
    .discard = swap_discard,
    .allocate = swap_allocate,
};

void swap_pager_init(struct swap_pager *swap, const struct settings *settings, struct os_mutex *settings_lock)
{
    swap->pager.ops = &swap_ops;
    swap->settings = settings;
    swap->settings_lock = settings_lock;
}

static int add_layer(struct swap_pager *swap, int fd, uint64_t end)
{
    struct swap_layer *layer = os_allocate(sizeof *layer);

    if (!layer)
        return -ENOMEM;
    *layer = (struct swap_layer){.older = swap->layers, .first = swap->base, .end = end, .is_open = true};
    swap->layers = layer;
    swap->base = end;
    if (fd >= 0)
        return file_pager_init(&layer->file, fd, false, OS_REGULAR,
                               swap->file.direct ? CHOICE_AUTO : CHOICE_OFF);
    layer->file = swap->file;
    swap->is_open = false;
    return 0;
}

int swap_pager_inherit(struct swap_pager *swap, int fd, uint64_t end)
{
    int error = end ? add_layer(swap, fd, end) : 0;

    if (swap->is_open)
        swap->file.pager.ops->close(&swap->file.pager);
    for (struct swap_layer *layer = swap->layers; layer; layer = layer->older)
        layer->file.gate = (struct gate){0};
    swap->file = (struct file_pager){0};
    swap->pager.group = (struct work_group){0};
    swap->lock = (struct os_mutex){0};
    swap->is_open = false;
    swap->size = 0;
    return error;
}
