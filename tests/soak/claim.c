#include "soak/claim.h"

#include "os/thread.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { PRINTED_HISTORY = 24 };

void claims_init(struct claims *claims)
{
    *claims = (struct claims){.history = malloc(CLAIM_HISTORY * sizeof *claims->history)};
    if (!claims->history)
        abort();
}

void claims_destroy(struct claims *claims)
{
    free(claims->history);
}

static bool touches(const struct claim *claim, uint64_t start, uint64_t end)
{
    return claim->start < end && start < claim->end;
}

static bool blocked(const struct claims *claims, const struct claim *claim)
{
    for (const struct claim *other = claims->queue; other && other != claim; other = other->next) {
        if ((other->exclusive || claim->exclusive) && touches(other, claim->start, claim->end))
            return true;
    }
    return false;
}

static struct claim **link_to(struct claims *claims, const struct claim *claim)
{
    struct claim **link = &claims->queue;

    while (*link != claim)
        link = &(*link)->next;
    return link;
}

static void await_a_drop(struct claims *claims)
{
    uint32_t finished = claims->finished;

    os_mutex_unlock(&claims->lock);
    os_wait(&claims->finished, finished, NEVER, "a claim on the model");
    os_mutex_lock(&claims->lock);
}

bool claim_take(struct claims *claims, struct claim *claim, bool wait)
{
    os_mutex_lock(&claims->lock);
    bool granted = wait || !blocked(claims, claim);
    if (granted) {
        claim->next = NULL;
        *link_to(claims, NULL) = claim;
        while (blocked(claims, claim))
            await_a_drop(claims);
    }
    os_mutex_unlock(&claims->lock);
    return granted;
}

void claim_drop(struct claims *claims, struct claim *claim)
{
    os_mutex_lock(&claims->lock);
    *link_to(claims, claim) = claim->next;
    claims->history[claims->finished++ % CLAIM_HISTORY] = *claim;
    if (claims->queue)
        os_wake(&claims->finished, true);
    os_mutex_unlock(&claims->lock);
}

static void print_claim(const char *when, const struct claim *claim)
{
    fprintf(stderr, "  %s: thread %u, %s%s [%#" PRIx64 ", %#" PRIx64 ") -> %" PRId64 "\n", when,
            claim->thread, claim->purpose, claim->exclusive ? "*" : "", claim->start, claim->end,
            claim->outcome);
}

void claims_print(struct claims *claims, uint64_t start, uint64_t end)
{
    unsigned printed = 0;

    os_mutex_lock(&claims->lock);
    for (const struct claim *claim = claims->queue; claim; claim = claim->next) {
        if (touches(claim, start, end))
            print_claim("now", claim);
    }
    for (uint64_t age = 1; age <= claims->finished && age <= CLAIM_HISTORY && printed < PRINTED_HISTORY;
         age++) {
        const struct claim *claim = &claims->history[(claims->finished - age) % CLAIM_HISTORY];

        if (touches(claim, start, end)) {
            print_claim("earlier", claim);
            printed++;
        }
    }
    os_mutex_unlock(&claims->lock);
}
