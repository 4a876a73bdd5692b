#include "mapping/touch.h"

#include "os/compiler.h"
#include "support/support.h"

#include <signal.h>
#include <unistd.h>

typedef uint64_t __attribute__((aligned(1), may_alias)) loose_word;

static _Thread_local sigjmp_buf *volatile way_out;
static _Thread_local void *volatile failed_at;

static _Noreturn void die_of_stray(const siginfo_t *info)
{
    const char *text = info->si_code == SI_QUEUE ? "FAILED: a queued SIGBUS came outside touch_copy()\n"
                                                 : "FAILED: an access outside touch_copy() raised SIGBUS\n";
    ssize_t ignored = write(STDERR_FILENO, text, strlen(text));

    (void)ignored;
    abort();
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)number;
    if (quire_handle_fault(info, context))
        return;
    if (!way_out)
        die_of_stray(info);
    failed_at = info->si_addr;
    siglongjmp(*way_out, 1);
}

void touch_catch_bus_errors(void)
{
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};

    expect_ok(sigaction(SIGBUS, &action, NULL));
}

/* Hidden from ThreadSanitizer, which cannot see that page protection orders these against write-back. */
__attribute__((no_sanitize("thread"), noinline)) static void copy(volatile char *to,
                                                                  const volatile char *from, size_t length)
{
    size_t done = 0;

    for (; length - done >= sizeof(loose_word); done += sizeof(loose_word))
        *(volatile loose_word *)(to + done) = *(const volatile loose_word *)(from + done);
    for (; done < length; done++)
        to[done] = from[done];
}

bool touch_copy(void *to, const void *from, size_t length)
{
    sigjmp_buf here;

    if (sigsetjmp(here, 1) != 0) {
        way_out = NULL;
        return false;
    }
    way_out = &here;
    copy(to, from, length);
    way_out = NULL;
    return true;
}

int64_t touch_store_across(void *boundary)
{
    return touch_copy((char *)boundary - 4, "abcdefgh", 8);
}

const void *touch_failed_at(void)
{
    return failed_at;
}

void mapped_stores_begin(void)
{
    racy_begin();
}

void mapped_stores_end(void)
{
    racy_end();
}
