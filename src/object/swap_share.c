#include "object/swap_share.h"

#include "object/swap_map.h"
#include "os/fork.h"

/* Nothing announces a child's exit. */
#define REVIEW_EVERY (250 * MILLISECOND)

static uint64_t watermark(const struct vm *vm)
{
    return (uint64_t)vm->swap.blocks.watermark << vm->frames.shift;
}

static bool is_used(struct vm *vm, uint64_t from, uint64_t to)
{
    return blocks_any_used(&vm->swap.blocks,
                           (struct range){from >> vm->frames.shift, to >> vm->frames.shift});
}

void swap_before_fork(struct vm *vm)
{
    struct swap_share *share = &vm->swap.share;
    struct swap_pager *pager = &vm->swap.pager;

    share->fd = -1;
    share->end = 0;
    if (!pager->is_open || !is_used(vm, pager->base, UINT64_MAX))
        return;
    share->end = (uint64_t)blocks_set_watermark(&vm->swap.blocks, NO_BLOCK) << vm->frames.shift;
    share->fd = os_share_file(file_pager_fd(&pager->file), share->end);
    if (share->fd < 0)
        share->lost = share->end;
}

void swap_in_parent(struct vm *vm)
{
    if (vm->swap.share.fd < 0)
        return;
    os_close(vm->swap.share.fd);
    alarm_set(&vm->daemon, os_now() + REVIEW_EVERY);
}

int swap_in_child(struct vm *vm)
{
    int error = swap_pager_inherit(&vm->swap.pager, vm->swap.share.fd, vm->swap.share.end);

    vm->swap.share = (struct swap_share){0};
    blocks_set_watermark(&vm->swap.blocks, vm->swap.pager.base >> vm->frames.shift);
    return error;
}

static void review(struct vm *vm)
{
    struct swap_pager *pager = &vm->swap.pager;
    uint64_t least = max_u64(pager->base, vm->swap.share.lost);

    for (struct swap_layer *layer = pager->layers; layer; layer = layer->older)
        if (layer->is_open && !is_used(vm, layer->first, layer->end))
            swap_layer_close(layer);

    int64_t shared = watermark(vm) > least ? os_shared_length(file_pager_fd(&pager->file)) : -1;
    if (shared >= 0 && (uint64_t)shared < watermark(vm)) {
        blocks_set_watermark(&vm->swap.blocks, max_u64((uint64_t)shared, least) >> vm->frames.shift);
        swap_trim(vm, (struct range){0, NO_BLOCK});
    }
}

void swap_review(struct vm *vm)
{
    if (!watermark(vm))
        return;
    os_mutex_lock(&vm->swap.share.mutex);
    review(vm);
    os_mutex_unlock(&vm->swap.share.mutex);
}

uint64_t swap_review_in_time(struct vm *vm)
{
    struct swap_share *share = &vm->swap.share;

    if (watermark(vm) && os_now() >= share->next_review) {
        share->next_review = os_now() + REVIEW_EVERY;
        swap_review(vm);
    }
    return watermark(vm) > max_u64(vm->swap.pager.base, share->lost) ? share->next_review : NEVER;
}
