#include "driver.h"

static uint64_t key_of(uint32_t page)
{
    struct rng rng = {page};

    return rng_next(&rng);
}

struct driver *driver_new(uint32_t usable, uint32_t burst)
{
    struct driver *driver = test_alloc(sizeof *driver);

    driver->policy = policy_init(test_alloc(policy_size(FRAMES)), FRAMES, &driver->clock, driver->marks,
                                 sizeof driver->marks[0]);
    memset(driver->frame_of, 0xff, sizeof driver->frame_of);
    for (; driver->free_count < usable; driver->free_count++)
        driver->free[driver->free_count] = FRAMES - 1 - driver->free_count;
    driver->burst = burst;
    driver->last_page = POLICY_NONE;
    driver->rng = rng_start(0);
    return driver;
}

void driver_free(struct driver *driver)
{
    free(driver->policy);
    free(driver);
}

void driver_release(struct driver *driver, uint32_t frame, bool forget)
{
    if (forget)
        policy_remove(driver->policy, frame);
    else
        policy_evict(driver->policy, frame, key_of(driver->page_in[frame]));
    driver->frame_of[driver->page_in[frame]] = POLICY_NONE;
    driver->free[driver->free_count++] = frame;
}

void driver_fetch(struct driver *driver, uint32_t page, unsigned hints)
{
    if (driver->frame_of[page] != POLICY_NONE)
        return;
    for (uint32_t wanted = driver->free_count == 0 ? driver->burst : 0; wanted > 0; wanted--) {
        uint32_t victim = policy_victim(driver->policy);

        expect(victim < FRAMES && driver->frame_of[driver->page_in[victim]] == victim);
        driver_release(driver, victim, false);
    }

    uint32_t frame = driver->free[--driver->free_count];

    driver->page_in[frame] = page;
    driver->frame_of[page] = frame;
    driver->misses++;
    policy_admit(driver->policy, frame, key_of(page), hints);
}

void driver_use(struct driver *driver, uint32_t page, unsigned hints)
{
    if (driver->frame_of[page] == POLICY_NONE)
        driver_fetch(driver, page, hints & ~(unsigned)POLICY_AHEAD);
    else if (page != driver->last_page && !(hints & (POLICY_NOREUSE | POLICY_BLIND)))
        policy_touch(&driver->clock, &driver->marks[driver->frame_of[page]]);
    else if ((hints & (POLICY_NOREUSE | POLICY_BLIND)) == POLICY_NOREUSE)
        policy_pass(&driver->marks[driver->frame_of[page]]);
    driver->last_page = page;
}

double driver_cycle(struct driver *driver, uint32_t first, uint32_t count, unsigned passes, unsigned hints)
{
    uint64_t before = driver->misses;

    for (unsigned pass = 0; pass < passes; pass++) {
        for (uint32_t at = 0, ahead = 1; at < count; at++) {
            driver_use(driver, first + at, hints);
            for (; (hints & POLICY_AHEAD) && ahead < count && ahead <= at + FRAMES / 16; ahead++)
                driver_fetch(driver, first + ahead, hints | POLICY_STREAM);
        }
    }
    return 100 * (double)(driver->misses - before) / count / passes;
}

double driver_scatter(struct driver *driver, uint32_t first, uint32_t count, unsigned passes, unsigned hints)
{
    uint64_t before = driver->misses;

    for (uint32_t i = 0; i < count * passes; i++)
        driver_use(driver, first + (uint32_t)rng_below(&driver->rng, count), hints);
    return 100 * (double)(driver->misses - before) / count / passes;
}

double driver_absent(const struct driver *driver, uint32_t first, uint32_t count)
{
    uint32_t absent = 0;

    for (uint32_t page = first; page < first + count; page++)
        absent += driver->frame_of[page] == POLICY_NONE;
    return 100.0 * absent / count;
}
