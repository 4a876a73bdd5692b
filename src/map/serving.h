/* One fault that is being answered. Private to the map layer. */
#ifndef QUIRE_MAP_SERVING_H
#define QUIRE_MAP_SERVING_H

#include "access/demand.h"
#include "map/faults.h"

enum outcome {
    SERVED, /* its thread has yet to be woken */
    SERVED_AND_WOKEN,
    FORBIDDEN,
    PAST_END,
    FAILED,
};

struct serving {
    struct demand demand;
    struct faults *faults;
    const struct os_page_fault *fault;
    struct object *object;
    uint64_t index;
    enum outcome outcome;
    struct guess loads, stores;
    bool has_guessed;
    bool has_waited; /* for the page, which somebody else was filling or writing */
};

static inline struct serving *serving_of(struct operation *operation)
{
    return container_of(operation, struct serving, demand.operation);
}

static inline int serving_ends(struct serving *serving, enum outcome outcome)
{
    serving->outcome = outcome;
    return STEP_DONE;
}

/* FORBIDDEN or PAST_END, if the access is; otherwise SERVED. */
static inline enum outcome judge_access(const struct serving *serving)
{
    const struct object *object = serving->object;

    if (serving->fault->write && !object->window->writable_mappings)
        return FORBIDDEN;
    return serving->index >= min_u64(object_pages(object), object->window->pages) ? PAST_END : SERVED;
}

/* A step that serves a store to a page that is protected and not busy. It releases the stripe. */
int serve_protected(struct serving *serving, struct section *section);

/* A step that gets the promise for a store to 1 to `pages` pages. */
int admit_store(struct serving *serving, uint32_t pages);

/* A step that serves a fault on anonymous memory that has never been written. */
int serve_untouched(struct serving *serving);

/* Makes an access that could not be served fail, or be tried again. False if its thread has yet to be woken.
 */
bool refuse_access(struct serving *serving);

#endif
