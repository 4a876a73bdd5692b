#include "soak/trouble.h"

#include "os/fault.h"
#include "soak/world.h"
#include "support/support.h"

#include <errno.h>
#include <inttypes.h>
#include <quire.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RATE_SCALE = 1024, BLOCK = 4096 };

static const struct soak_plan *current;
static atomic_uint failure_rate;
static _Atomic uint64_t draws;
static _Atomic uint64_t injected;

/* Relaxed, so that the hook orders nothing and hides no race from ThreadSanitizer. */
static uint64_t draw(void)
{
    uint64_t value = atomic_fetch_add_explicit(&draws, UINT64_C(0x9e3779b97f4a7c15), memory_order_relaxed);

    value = (value ^ (value >> 32)) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ (value >> 32);
}

static bool strikes(void)
{
    if (draw() % RATE_SCALE >= atomic_load_explicit(&failure_rate, memory_order_relaxed))
        return false;
    atomic_fetch_add_explicit(&injected, 1, memory_order_relaxed);
    return true;
}

static int fail_transfer(size_t *length, int error)
{
    switch (draw() % 4) {
    case 0:
        return -EINTR;
    case 1: /* whole blocks, as a device's short transfers are */
        if (*length > BLOCK)
            *length = BLOCK * (1 + draw() % ((*length - 1) / BLOCK));
        return 0;
    default:
        return error;
    }
}

static int fail_call(enum os_call call, size_t *length)
{
    if (!strikes())
        return 0;
    switch (call) {
    case OS_READ:
        return fail_transfer(length, -EIO);
    case OS_WRITE:
        return fail_transfer(length, draw() % 2 ? -EIO : -ENOSPC);
    case OS_FALLOCATE:
        return -ENOSPC;
    case OS_OPEN:
        return -EMFILE;
    case OS_FLUSH:
    case OS_STAT:
    case OS_TRUNCATE:
    case OS_SEEK:
        return -EIO;
    case OS_THREAD:
        return -EAGAIN;
    case OS_DIRECT: /* a refusal is a fact about the machine, not a passing failure */
    case OS_USERFAULT:
        return 0;
    default:
        return -ENOMEM;
    }
}

void trouble_begin(const struct soak_plan *plan)
{
    current = plan;
    draws = plan->seed;
    injected = 0;
    failure_rate = 0;
    os_fault_set(plan->faults ? fail_call : NULL);
}

uint64_t trouble_end(void)
{
    os_fault_set(NULL);
    return injected;
}

void trouble_set_rate(unsigned rate)
{
    atomic_store_explicit(&failure_rate, rate, memory_order_relaxed);
}

int trouble_visit(int error)
{
    world_dawdle(draw());
    return strikes() ? error : 0;
}

bool trouble_excuses(int64_t result)
{
    bool ours = result == -EIO || result == -ENOSPC || result == -ENOMEM || result == -EMFILE ||
                result == -EAGAIN || result == -EBADMSG;

    return ours && atomic_load_explicit(&injected, memory_order_relaxed) > 0;
}

void soak_fail(const char *format, ...)
{
    va_list arguments;

    flockfile(stderr); /* for good: the first failure is the one to read */
    fputs("soak: FAILED: ", stderr);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr,
            "\nsoak: in the round with seed %" PRIu64
            ", %u threads, page_size=%zu, io=%s, direct=%s, %" PRIu64 " injected failures\n",
            current->seed, current->threads, current->page_size, current->io, current->direct,
            atomic_load(&injected));
    scratch_remove();
    abort();
}

bool succeeded(int64_t result, const char *call, const char *object)
{
    if (result < 0 && !trouble_excuses(result))
        soak_fail("%s on %s gave \"%s\": %s", call, object, strerror((int)-result), quire_last_error());
    if (result < 0)
        world_setback();
    return result >= 0;
}
