/* First touches of anonymous memory. */
#include "frame/zeros.h"
#include "map/serving.h"
#include "object/dirty.h"
#include "object/removal.h"

/* The untouched pages to serve: one for a random touch, and ever more while touches come in order. */
static struct range choose_run(const struct serving *serving)
{
    struct object *object = serving->object;
    struct guess guess = serving->fault->write ? serving->stores : serving->loads;
    uint64_t index = serving->index;
    struct section section;

    guess.lead = (uint32_t)min_u64(guess.lead, object_frames(object) / 16 + 1);

    struct range most = guess_run(&guess, object, index);
    struct range run = {
        index, max_u64(min_u64(most.end, min_u64(object_pages(object), object->window->pages)), index + 1)};
    section_lock(&section, object, index);
    if (section_frame(&section, index) == NO_FRAME)
        classify_absent(&section, index, &run.end);
    while (run.first > most.first && section_frame(&section, run.first - 1) == NO_FRAME &&
           !section_marked(&section, run.first - 1, MARK_STORED))
        run.first--;
    section_unlock(&section);
    return run;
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

/* Keeps the end of a run at which the faulting page is. */
static struct range shortened(struct range run, uint64_t index, uint64_t pages)
{
    uint64_t first = max_u64(run.first, index + 1 - min_u64(pages, index + 1));

    return (struct range){first, min_u64(run.end, first + pages)};
}

int serve_untouched(struct serving *serving)
{
    struct demand *demand = &serving->demand;
    struct object *object = serving->object;
    bool writes = serving->fault->write;
    bool shares = !writes && serving->faults->ops.show_zeros;
    struct range run = choose_run(serving);
    unsigned hints = reader_hints(&demand->reader) | (run.end > run.first + 1 ? POLICY_STREAM : 0U);
    struct fill fill;

    if (writes) {
        int result = admit_store(serving, (uint32_t)(run.end - run.first));

        if (result != STEP_DONE)
            return result;
        run = shortened(run, serving->index, demand->admission.promised);
    }
    fill_init(&fill, object, run.first, run.end, FILL_ZEROS, hints);
    fill.is_dirty = writes;
    fill.stays_small = !writes;

    enum fill_start start = fill_begin(&fill);
    if (start != FILL_BEGUN)
        return fill_setback(&demand->operation, &fill, start);
    admit_end(&demand->admission, object);
    object_count_misses(object, writes);
    watch_misses(object, serving->index, writes, demand_how(demand));
    int error = shares ? share_zeros(serving, &fill) : fill_write(&fill, NULL, 0);

    /* A backward run that was cut short has not reached the page. */
    bool is_woken = !writes && fill.first + fill.count > serving->index;
    return error ? error : serving_ends(serving, is_woken ? SERVED_AND_WOKEN : SERVED);
}
