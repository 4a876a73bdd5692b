#include "run/fork.h"

#include <errno.h>
#include <sys/single_threaded.h>

#include "run/exec.h"
#include "run/gate.h"
#include "run/holds.h"
#include "run/inner.h"
#include "run/inner_heap.h"
#include "run/pager.h"
#include "run/pins.h"
#include "run/process.h"
#include "run/share.h"
#include "run/threads.h"

enum { MAX_HANDLERS = 16 };
enum moment { BEFORE, IN_PARENT, IN_CHILD, MOMENTS };

struct handlers {
    void (*runs[MAX_HANDLERS][MOMENTS])(void);
    _Atomic size_t count;
};

static struct handlers inner, heap;

/* How many of each ran before this thread's fork. */
static THREAD_LOCAL size_t inner_count, heap_count;

/* The lock of stdio's list of streams. It is recursive. */
void lock_streams(void) __asm__("_IO_list_lock");
void unlock_streams(void) __asm__("_IO_list_unlock");
void reset_streams_lock(void) __asm__("_IO_list_resetlock");

static THREAD_LOCAL bool has_streams;

static int add(struct handlers *handlers, void (*before)(void), void (*in_parent)(void),
               void (*in_child)(void))
{
    if (handlers->count == MAX_HANDLERS)
        return ENOMEM;
    handlers->runs[handlers->count][BEFORE] = before;
    handlers->runs[handlers->count][IN_PARENT] = in_parent;
    handlers->runs[handlers->count][IN_CHILD] = in_child;
    handlers->count++;
    return 0;
}

int inner_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return add(&inner, before, in_parent, in_child);
}

int heap_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    return add(&heap, before, in_parent, in_child);
}

static void run(const struct handlers *handlers, size_t count, enum moment moment)
{
    for (size_t i = 0; i < count; i++) {
        void (*handler)(void) = handlers->runs[moment == BEFORE ? count - 1 - i : i][moment];

        if (handler)
            handler();
    }
}

/*
 * In the order of the locks. The owner of stdio's list, which fork() would take last, may wait for a thread
 * that faults or allocates. jemalloc maps memory with its own locks held, and the pager calls Quire.
 */
static void before_fork(void)
{
    has_streams = !__libc_single_threaded; /* as in fork(), for the sake of a signal handler's */
    if (has_streams)
        lock_streams();
    heap_count = heap.count;
    run(&heap, heap_count, BEFORE);
    pager_lock();
    share_before_fork();
    inner_count = inner.count;
    run(&inner, inner_count, BEFORE);
    inner_heap_lock();
}

static void in_parent(void)
{
    inner_heap_unlock();
    run(&inner, inner_count, IN_PARENT);
    share_in_parent();
    pager_unlock();
    run(&heap, heap_count, IN_PARENT);
    if (has_streams)
        unlock_streams();
}

static void in_child(void)
{
    inner_heap_unlock();
    process_note_fork();
    threads_note_fork();
    pins_note_fork();
    inner_pause(true);
    run(&inner, inner_count, IN_CHILD);
    share_in_child();
    holds_renew();
    inner_pause(false);
    pager_unlock();
    run(&heap, heap_count, IN_CHILD);
    exec_note_fork();
    if (has_streams)
        reset_streams_lock();
}

static void register_handlers(void)
{
    next()->register_atfork(before_fork, in_parent, in_child, NULL);
}

void fork_set_up(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, register_handlers);
}

static int interposed_register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void),
                                      void *owner)
{
    fork_set_up();
    return next()->register_atfork(before, parent, child, owner);
}
EXPORT(__register_atfork, interposed_register_atfork);

/* A child that has run no handlers could not touch its heap. */
static pid_t interposed_bare_fork(void)
{
    if (is_paging())
        return next()->fork();
    pid_t child = next()->_Fork();
    if (!child)
        process_note_fork();
    return child;
}
EXPORT(_Fork, interposed_bare_fork);

/* A child of vfork() would serve faults with its parent's cache but its own descriptors, and no threads. */
__attribute__((used)) static uintptr_t choose_vfork(void)
{
    return is_paging() ? (uintptr_t)next()->fork : (uintptr_t)next()->vfork;
}

/* vfork() returns twice on one stack, so it can only be jumped to. */
EXPORT_BY_JUMP(vfork, choose_vfork);
