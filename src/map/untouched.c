/* First touches of anonymous memory. */
#include "frame/zeros.h"
#include "map/serving.h"
#include "object/dirty.h"
#include "object/removal.h"

/* How many untouched pages to serve: one for a random touch, and ever more while touches come in order. */
static uint64_t choose_run_end(const struct serving *serving)
{
    struct object *object = serving->object;
    struct window *window = object->window;
    struct range *run = &window->zero_runs[(uint32_t)serving->fault->thread % ZERO_RUNS];
    uint64_t index = serving->index;
    uint64_t end = ((index >> window->table_shift) + 1) << window->table_shift;
    struct section section;

    section_lock(&section, object, index);
    lock_acquire(&window->lock);
    uint64_t length = run->end == index && window->pattern != QUIRE_RANDOM ? 2 * (run->end - run->first) : 1;
    length = clamp_u64(length, 1, min_u64(CLAIM_MOST, object->vm->frames.count / 16 + 1));
    end = max_u64(min_u64(min_u64(end, index + length), min_u64(object_pages(object), window->pages)),
                  index + 1);
    if (section_frame(&section, index) == NO_FRAME)
        classify_absent(&section, index, &end);
    *run = (struct range){index - min_u64(index, length - (end - index)), end};
    lock_release(&window->lock);
    section_unlock(&section);
    return end;
}

static void end_sharing(struct fill *fill, const bool *is_zeros, bool keeps_memory)
{
    struct removal removal;
    struct section section;

    removal_start(&removal, fill->object->vm);
    removal.keeps_memory = keeps_memory;
    section_lock(&section, fill->object, fill->first);
    for (uint32_t i = 0; i < fill->count; i++) {
        uint32_t id = fill_frame(fill, i);
        struct page_name page = {id, page_life(section.vm, id)};

        if (is_zeros[i]) {
            page_remove(&removal, &section, id, false);
        } else {
            places_admit(section.vm, &page, 1, &(uint8_t){POLICY_BLIND}, 0);
            page_publish(&section, id, false);
            page_set_changed(&section, id);
            vm_count(section.vm, COUNTER(zero_fills), 1);
        }
    }
    visit_end(&section, &fill->visit);
    section_unlock(&section);
    removal_end(&removal);
}

/*
 * Maps the kernel's zero page, which costs no frame. It cannot be mapped write-protected in one step, and a
 * store in between would go unseen. So the pages are claimed for the moment, and any that is no longer zeros
 * once it is protected keeps its frame.
 */
static int share_zeros(const struct serving *serving, struct fill *fill)
{
    struct object *object = serving->object;
    size_t page_size = object->vm->frames.page_size;
    char *address = window_address(object, fill->first);
    bool is_zeros[CLAIM_MOST];
    struct window_ops *ops = &serving->faults->ops;
    int error = ops->show_zeros(ops, address, fill->count * page_size);

    racy_begin();
    for (uint32_t i = 0; i < fill->count; i++)
        is_zeros[i] = error || zeros_test(address + i * page_size, page_size);
    racy_end();
    end_sharing(fill, is_zeros, !error);
    if (!error)
        ops->wake(ops, address, fill->count * page_size);
    return error;
}

int serve_untouched(struct serving *serving)
{
    struct demand *demand = &serving->demand;
    struct object *object = serving->object;
    bool writes = serving->fault->write;
    uint64_t end = choose_run_end(serving);
    unsigned hints = reader_hints(&demand->reader) | (end > serving->index + 1 ? POLICY_STREAM : 0U);
    struct fill fill;

    if (writes) {
        int result = admit_some(&demand->operation, &demand->admission, object, serving->index,
                                (uint32_t)(end - serving->index));

        if (result != STEP_DONE)
            return result;
        end = min_u64(end, serving->index + demand->admission.promised);
    }
    fill_init(&fill, object, serving->index, end, FILL_ZEROS, hints);
    fill.is_dirty = writes;
    fill.stays_small = !writes;

    enum fill_start start = fill_begin(&fill);
    if (start != FILL_BEGUN)
        return fill_setback(&demand->operation, &fill, start);
    admit_end(&demand->admission, object);
    vm_count(object->vm, COUNTER(misses), writes);
    int error = writes ? fill_write(&fill, NULL, 0) : share_zeros(serving, &fill);
    return error ? error : serving_ends(serving, writes ? SERVED : SERVED_AND_WOKEN);
}
