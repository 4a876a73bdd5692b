#include "object/packer.h"

#include "base/error.h"
#include "object/packer_log.h"
#include "object/packer_read.h"
#include "object/packer_share.h"
#include "object/packer_spill.h"
#include "object/packer_store.h"
#include "os/machine.h"
#include "os/memory.h"

#include <errno.h>

/* Records are copied under a lock, and each work area is a few pages. */
#define PAGE_SIZE_MOST ((size_t)64 << 10)

/* Each kind of work area gets about this part of the budget, within its bounds. */
#define DESKS_PART 256

/* A read of this many bytes gets a mapping's usual run of pages. */
#define BOUNCE_BYTES ((size_t)32 << 10)

/* A longer write is no quicker for each byte. */
#define SPILL_BYTES ((size_t)1 << 20)

/* A batch of victims is eight clusters, and more threads would mostly wait for the log's lock. */
#define HELPERS_MOST 3

static bool open_set(struct vm *vm, struct desks *desks, size_t size, size_t alignment)
{
    uint64_t count = vm->budget / DESKS_PART / size;

    /* With two, a reader need not wait for the cleaner. */
    return desks_open(desks, vm, (uint32_t)clamp_u64(count, vm->frames.count > 256 ? 2 : 1, DESKS_MOST), size,
                      alignment);
}

static bool open_desks(struct vm *vm, const struct os_codec *codec, size_t state_size)
{
    struct packer *packer = &vm->packer;
    size_t page_size = vm->frames.page_size;
    size_t state_at = round_up(record_room(vm), CACHE_LINE);
    size_t part = round_down(vm->budget / DESKS_PART, page_size);
    size_t least = RECORD_FRAMES * page_size;

    if (!open_set(vm, &packer->codecs, state_at + state_size, CACHE_LINE) ||
        !open_set(vm, &packer->bounces, max_u64(least, min_u64(part / 2, BOUNCE_BYTES)), os_page_size()) ||
        !desks_open(&packer->spill.buffer, vm, 1, clamp_u64(2 * part, least, SPILL_BYTES), os_page_size()))
        return false;
    for (uint32_t i = 0; i < packer->codecs.count; i++)
        if (!codec->prepare(packer->codecs.first + i * packer->codecs.size + state_at, page_size))
            return false;
    return true;
}

int packer_open(struct vm *vm)
{
    struct packer *packer = &vm->packer;
    const struct os_codec *codec = vm->settings.compress == COMPRESS_LZ4 ? os_lz4() : os_zstd();

    packer->lock.rank = RANK_PACKER;
    packer->log = (struct log){.frames = FRAME_LIST_EMPTY, .end = GRAINS, .cursors = {NO_FRAME, NO_FRAME}};
    if (vm->settings.compress == COMPRESS_OFF)
        return 0;
    if (vm->frames.page_size > PAGE_SIZE_MOST)
        return error_cause(-EINVAL, "compress needs a page_size of at most 64K");

    size_t state_size = codec->load(vm->frames.page_size);
    if (!state_size)
        return error_cause(-ENOENT,
                           "compress needs %s, which cannot be loaded; install %s, or set compress=off",
                           codec->library, codec->package);
    if (!open_desks(vm, codec, state_size))
        return error_cause(-ENOMEM, "there is no memory for the work areas of compress");
    packer->codec = codec;
    packer->pager.ops = &packer_ops;
    vm->swap.blocks.withheld = SWAP_BLOCKS_MOST - FIRST_ENTRY;
    packer->helpers = (uint32_t)min_u64(os_processors(), min_u64(packer->codecs.count, HELPERS_MOST + 1)) - 1;
    share_init(&packer->share);
    return 0;
}

void packer_close(struct vm *vm)
{
    entries_rest(vm, true);
    desks_close(&vm->packer.codecs, vm);
    desks_close(&vm->packer.bounces, vm);
    desks_close(&vm->packer.spill.buffer, vm);
}

bool packer_tidy(struct vm *vm)
{
    if (!vm->packer.codec)
        return false;
    share_adapt(vm);
    spill_if_due(vm);
    return false;
}

static bool try_to_move(struct vm *vm, uint32_t id)
{
    struct packer *packer = &vm->packer;

    lock_acquire(&packer->lock);
    lock_acquire(&vm->frames.lock);
    bool is_packed = info_of(vm, id)->use == FRAME_PACKED;
    lock_release(&vm->frames.lock);
    bool is_gone = !is_packed || log_move_frame(vm, id);
    lock_release(&packer->lock);
    return is_gone;
}

bool packer_relocate(struct vm *vm, uint32_t id)
{
    spill_some(vm, false);
    return try_to_move(vm, id) || (spill_some(vm, true) && try_to_move(vm, id));
}

uint32_t packer_least_free(const struct vm *vm)
{
    return log_frames_left(vm) + RECORD_FRAMES;
}

bool packer_is_starved(const struct vm *vm)
{
    return vm->packer.codec && frames_free(&vm->frames) < packer_least_free(vm);
}

/* In this order, so that no loan was open at any time during the look at the free frames. */
bool packer_is_stuck(const struct vm *vm)
{
    uint32_t ended = vm->packer.loans_ended;

    return packer_is_starved(vm) && vm->packer.loans_begun == ended;
}

void packer_rest(struct vm *vm)
{
    struct packer *packer = &vm->packer;

    if (!packer->codec)
        return;
    packer_compact(vm);
    if (packer->frame_count)
        return;
    os_mutex_lock(&packer->spill.mutex);
    entries_rest(vm, false);
    packer->spill.error = 0;
    os_mutex_unlock(&packer->spill.mutex);
}

void packer_forget_parent(struct vm *vm)
{
    struct packer *packer = &vm->packer;

    packer->pager.group = (struct work_group){0};
    packer->codecs.returned = packer->bounces.returned = (struct event){0};
    packer->spill.is_called = packer->spill.is_needed = false;
    packer->spill.error = 0;
}

static const char *check_log(const struct vm *vm)
{
    const struct log *log = &vm->packer.log;
    uint64_t live = 0;
    uint32_t frames = 0;
    uint32_t carried = 0;

    for (uint32_t id = log->frames.first; id != NO_FRAME; id = info_of(vm, id)->next, frames++) {
        struct log_walk walk = log_walk_over(vm, id);
        uint32_t grains = carried;

        carried = 0;
        for (const struct entry *entry = NULL; (entry = log_walk_on(vm, &walk));) {
            carried = walk.next > GRAINS ? walk.next - GRAINS : 0;
            grains += entry->grains - carried;
        }
        if (info_of(vm, id)->use != FRAME_PACKED || !grains || grains != info_of(vm, id)->packed.live)
            return "a frame of the log has the live grains that it counts";
        live += grains;
    }
    return live == log->live && frames == vm->packer.frame_count ? NULL : "the log has what it counts";
}

const char *packer_check(struct vm *vm, bool is_at_rest)
{
    lock_acquire(&vm->packer.lock);
    const char *broken = check_log(vm);
    if (is_at_rest && (vm->packer.entries.used || vm->packer.frame_count || vm->swap.held))
        broken = "no record outlives its page";
    lock_release(&vm->packer.lock);
    return broken;
}
