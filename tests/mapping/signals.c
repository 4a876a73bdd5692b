/* A queued signal reaches a thread only while it is at the access that failed. touch_copy() sees to the rest.
 */
#include "map/suspects.h"
#include "mapping/mapped.h"
#include "support/faults.h"

#include <stdatomic.h>
#include <unistd.h>

enum { TOUCHERS = 8, FAILURES = 100 };

static _Atomic uint64_t reads;

/* Slow enough for threads to gather on the page. */
static int fail_most_reads(enum os_call call, size_t *length)
{
    (void)length;
    if (call != OS_READ)
        return 0;
    usleep(100);
    return ++reads % 4 ? -EIO : 0;
}

struct toucher {
    struct task task;
    const struct mapped *mapped;
    uint64_t *word;
    bool stores;
};

static int64_t touch_until_enough_fail(void *argument)
{
    const struct toucher *toucher = argument;
    uint64_t value = 0;

    for (unsigned failures = 0; failures < FAILURES;) {
        uint64_t next = value + 1;

        if (toucher->stores ? touch_copy(toucher->word, &next, sizeof next) : can_load(toucher->word))
            value += toucher->stores;
        else
            failures++;
        usleep(100);
        quire_advise(toucher->mapped->object, 0, PAGE, QUIRE_DONTNEED);
    }
    return (int64_t)value;
}

TEST(loads_and_stores_that_fail_together_get_one_sigbus_each)
{
    struct mapped mapped = map_anonymous(LEAST_BUDGET, PAGE);
    struct toucher touchers[TOUCHERS];
    int64_t values[TOUCHERS];
    uint64_t *words = (void *)mapped.bytes;

    words[TOUCHERS] = 1; /* a page of zeros would not go to swap */
    os_fault_set(fail_most_reads);
    for (size_t i = 0; i < TOUCHERS; i++) {
        touchers[i] = (struct toucher){.mapped = &mapped, .word = &words[i], .stores = i % 2};
        task_start(&touchers[i].task, touch_until_enough_fail, &touchers[i]);
    }
    for (size_t i = 0; i < TOUCHERS; i++)
        values[i] = task_finish(&touchers[i].task);
    os_fault_set(NULL);
    for (size_t i = 0; i < TOUCHERS; i++) {
        await(can_load(&words[i]));
        expect_equal(words[i], values[i]);
    }
    end_mapped(&mapped);
}

static int64_t try_store(void *address)
{
    return touch_copy(address, "x", 1);
}

TEST(every_store_in_a_crowd_gets_its_sigbus)
{
    enum { CROWD = 2 * SUSPECTS_MOST };
    struct mapped mapped = map_anonymous(LEAST_BUDGET, PAGE);
    struct task crowd[CROWD];

    fill_mapped(mapped, 0, PAGE, NEW);
    await(quire_advise(mapped.object, 0, PAGE, QUIRE_DONTNEED) == 0 &&
          counter(mapped.cache, "resident_pages") == 0);
    fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
    for (size_t i = 0; i < CROWD; i++)
        task_start(&crowd[i], try_store, mapped.bytes + i);
    for (size_t i = 0; i < CROWD; i++)
        expect_equal(task_finish(&crowd[i]), false);
    fault_clear();
    expect_mapped(mapped, 0, PAGE, NEW);
    end_mapped(&mapped);
}
