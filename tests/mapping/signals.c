/* Queued signals. One that reaches a thread outside the access that failed ends the test: see touch.h. */
#include "map/suspects.h"
#include "mapping/mapped.h"
#include "support/faults.h"

#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

enum { TOUCHERS = 8, ROUNDS = 100, TRIES_PER_READ = 8 };

/* Slow enough for threads to gather on the page. */
static int fail_most_reads(enum os_call call, size_t *length)
{
    static _Atomic uint64_t reads;

    (void)length;
    if (call != OS_READ)
        return 0;
    usleep(100);
    return ++reads % TRIES_PER_READ ? -EIO : 0;
}

struct toucher {
    struct task task;
    pthread_barrier_t *barrier;
    uint64_t *word;
    bool stores;
};

/* Touches its word once in each round, and gives the number of tries that failed. */
static int64_t touch_in_rounds(void *argument)
{
    const struct toucher *toucher = argument;
    int64_t failures = 0;

    for (uint64_t round = 1; round <= ROUNDS; round++) {
        pthread_barrier_wait(toucher->barrier);
        while (
            !(toucher->stores ? touch_copy(toucher->word, &round, sizeof round) : can_load(toucher->word))) {
            failures++;
            usleep(100);
        }
        pthread_barrier_wait(toucher->barrier);
    }
    return failures;
}

TEST(loads_and_stores_that_fail_together_get_one_sigbus_each)
{
    require_true_faults();
    struct mapped mapped = map_anonymous(LEAST_BUDGET, PAGE);
    uint64_t *words = (void *)mapped.bytes;
    struct toucher touchers[TOUCHERS];
    pthread_barrier_t barrier;
    int64_t failures = 0;

    expect(touch_copy(&words[TOUCHERS], "x", 1)); /* a page of zeros would not go to swap */
    pthread_barrier_init(&barrier, NULL, TOUCHERS + 1);
    os_fault_set(fail_most_reads);
    for (size_t i = 0; i < TOUCHERS; i++) {
        touchers[i] = (struct toucher){.barrier = &barrier, .word = &words[i], .stores = i % 2};
        task_start(&touchers[i].task, touch_in_rounds, &touchers[i]);
    }
    for (unsigned round = 0; round < ROUNDS; round++) {
        evict_mapped(&mapped);
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    for (size_t i = 0; i < TOUCHERS; i++)
        failures += task_finish(&touchers[i].task);
    os_fault_set(NULL);
    expect_at_least(failures, 1);
    for (size_t i = 0; i < TOUCHERS; i++) {
        uint64_t word = 0;

        await(touch_copy(&word, &words[i], sizeof word));
        expect_equal(word, touchers[i].stores ? ROUNDS : 0);
    }
    pthread_barrier_destroy(&barrier);
    end_mapped(&mapped);
}

static int64_t try_store(void *address)
{
    return touch_copy(address, "x", 1);
}

TEST(every_store_in_a_crowd_gets_its_sigbus)
{
    require_true_faults();
    enum { CROWD = SUSPECTS_MOST + 32 };
    struct mapped mapped = map_anonymous(LEAST_BUDGET, PAGE);
    struct task crowd[CROWD];

    object_write(mapped.object, 0, PAGE, NEW);
    fault_inject(OS_READ, EIO, 0, FAULT_FOREVER);
    evict_mapped(&mapped);
    for (size_t i = 0; i < CROWD; i++)
        task_start(&crowd[i], try_store, mapped.bytes + i);
    for (size_t i = 0; i < CROWD; i++)
        expect_equal(task_finish(&crowd[i]), false);
    fault_clear();
    expect_mapped(mapped, 0, PAGE, NEW);
    end_mapped(&mapped);
}

TEST(a_store_to_a_page_that_cannot_be_installed_gets_sigbus)
{
    require_true_faults();
    struct mapped mapped = map_anonymous(LEAST_BUDGET, PAGE);
    struct task storer;

    fault_inject(OS_INSTALL, ENOMEM, 0, FAULT_FOREVER);
    task_start(&storer, try_store, mapped.bytes);
    await(storer.done);
    expect_equal(task_finish(&storer), false);
    fault_clear();
    expect_mapped(mapped, 0, PAGE, 0);
    end_mapped(&mapped);
}
