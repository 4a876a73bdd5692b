/* Races that the soak meets only by luck, each held open until the other side has run. */
#include "support/store.h"

#include <signal.h>
#include <sys/mman.h>

enum { OLD = 1, NEW };

/* A buffer whose second half stops the first copy into it, until the test lets it go on. */
static struct {
    uint8_t *pages;
    atomic_bool reached;
    atomic_bool released;
} trap;

static void pause_the_copy(int number)
{
    (void)number;
    trap.reached = true;
    while (!trap.released)
        sleep(0);
    mprotect(trap.pages + PAGE, PAGE,
             PROT_READ | PROT_WRITE); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
}

static uint8_t *trapped_buffer(void)
{
    return trap.pages + PAGE / 2;
}

static int64_t read_into_trap(void *object)
{
    return quire_read(object, trapped_buffer(), PAGE, 0);
}

/* Runs `meanwhile` in the middle of a read's copy from the first page. */
static void interrupt_a_read(struct rig *rig, void (*meanwhile)(struct rig *rig))
{
    struct sigaction action = {.sa_handler = pause_the_copy};
    struct task reader;

    trap.pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    expect(trap.pages != MAP_FAILED);
    trap.reached = trap.released = false;
    expect_ok(mprotect(trap.pages + PAGE, PAGE, PROT_NONE));
    expect_ok(sigaction(SIGSEGV, &action, NULL));
    expect_object(rig->object, 0, PAGE, OLD);

    task_start(&reader, read_into_trap, rig->object);
    await(trap.reached);
    meanwhile(rig);
    trap.released = true;
    expect_equal(task_finish(&reader), PAGE);
}

static void overwrite(struct rig *rig)
{
    object_write(rig->object, 0, PAGE, NEW);
}

TEST(a_read_that_a_write_overtakes_is_not_torn)
{
    struct rig rig = rig_start(NULL, PAGE, NULL);

    interrupt_a_read(&rig, overwrite);
    expect(pattern_match(trapped_buffer(), PAGE, 0, OLD) == PAGE ||
           pattern_match(trapped_buffer(), PAGE, 0, NEW) == PAGE);
    expect_ok(munmap(trap.pages, 2 * PAGE));
    rig_end(&rig);
}

static void reuse_every_frame(struct rig *rig)
{
    expect_ok(quire_advise(rig->object, 0, PAGE, QUIRE_DONTNEED));
    expect_object(rig->object, PAGE, rig->store->size - PAGE, OLD);
}

TEST(a_read_whose_frame_is_reused_gets_its_own_page)
{
    struct rig rig = rig_start(NULL, 3 * LEAST_BUDGET, NULL);

    interrupt_a_read(&rig, reuse_every_frame);
    expect_pattern(trapped_buffer(), PAGE, 0, OLD);
    expect_ok(munmap(trap.pages, 2 * PAGE));
    rig_end(&rig);
}

static int64_t discard_from_mid_page(void *object)
{
    return quire_discard(object, PAGE / 2, 3 * PAGE);
}

TEST(a_discard_zeroes_partly_covered_pages_that_are_evicted_meanwhile)
{
    struct rig rig = rig_start(NULL, 4 * PAGE, NULL);
    struct store *other_store = store_new_computed(2 * LEAST_BUDGET, NEW);
    quire_object *other = store_open(other_store, rig.cache, NULL);
    struct task discarder;

    /* Pages that came in under this advice are the first to leave. */
    expect_ok(quire_advise(rig.object, 0, 0, QUIRE_NOREUSE));
    expect_object(rig.object, 0, 4 * PAGE, OLD);
    rig.store->tap[STORE_DISCARD].held = true;
    task_start(&discarder, discard_from_mid_page, rig.object);
    await(rig.store->tap[STORE_DISCARD].waiting == 1);
    expect_object(other, 0, other_store->size, NEW);
    expect_ok(quire_close(other));
    store_free(other_store);
    rig.store->tap[STORE_DISCARD].held = false;
    expect_ok(task_finish(&discarder));
    expect_object(rig.object, 0, PAGE / 2, OLD);
    expect_object(rig.object, PAGE / 2, 3 * PAGE, 0);
    expect_object(rig.object, 3 * PAGE + PAGE / 2, PAGE / 2, OLD);
    rig_end(&rig);
}
