#include "object/areas.h"

#include "object/window.h"
#include "os/areas.h"

/* Until the first count, nothing is known of the program's own areas. */
#define FIRST_COUNT_AT 512

static _Atomic uint32_t estimate, next_count = FIRST_COUNT_AT, ceiling = 4 * FIRST_COUNT_AT;
static _Atomic uint32_t period; /* a count takes about as long as this many changes, over ten */
static atomic_bool are_scarce;

static void ask_for_count(struct vm *vm)
{
    if (!load_relaxed(&vm->wants_area_count)) {
        vm->wants_area_count = true;
        alarm_set(&vm->daemon, 0);
    }
}

void areas_note(struct vm *vm)
{
    if (atomic_fetch_add(&estimate, 2) > next_count)
        ask_for_count(vm);
}

bool areas_are_plenty(void)
{
    return !are_scarce;
}

bool areas_are_short(struct vm *vm)
{
    const struct window_ops *ops = vm->window_ops;

    if (!ops || !ops->protects || estimate <= ceiling)
        return false;
    ask_for_count(vm);
    return true;
}

static bool is_mapped(uintptr_t start)
{
    return directory_meets(start, 1);
}

static uint32_t window_pages(const struct vm *vm)
{
    uint32_t count = 0;

    for (const struct stripe *stripe = vm->stripes; stripe < vm->stripes + STRIPES; stripe++)
        count += load_relaxed(&stripe->in_windows);
    return count;
}

/* Mappings may have half of what the rest of the process leaves, and pass that by a quarter between counts.
 */
bool areas_recount(const struct vm *vm, bool is_shedding)
{
    const struct window_ops *ops = vm->window_ops;
    bool protects = ops && ops->protects;
    uint32_t most = os_areas_most();
    uint32_t before = estimate;
    uint32_t all = 0;
    uint32_t own = 0;

    if (!os_count_areas(is_mapped, &all, &own))
        all = own = 2 * (window_pages(vm) >> (protects ? 0 : vm->frames.huge_shift));
    uint32_t others = (uint32_t)min_u64(all - own, most);
    uint32_t share = (most - others) / 2;
    uint32_t room = share > own ? share - own : 0;

    period = share / 8 + 16;
    estimate += all - before;
    are_scarce = all > most / 2;
    next_count = all + (uint32_t)max_u64(period, room / 2);
    ceiling = others + share + 2 * period;
    return protects && own > share - (is_shedding ? share / 8 : 0);
}

void areas_give_up(void)
{
    ceiling = (uint32_t)max_u64(ceiling, next_count + period);
}
