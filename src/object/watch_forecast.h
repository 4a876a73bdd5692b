/*
 * The miss ratio at other budgets. A cache that is 1/n of the size, and sees 1/n of the pages, misses about
 * as often as the whole; so each budget has a miniature, and a share of the pages that a hash chooses.
 * docs/forecast.md has the method and its results. The caller serialises every call.
 */
#ifndef QUIRE_OBJECT_WATCH_FORECAST_H
#define QUIRE_OBJECT_WATCH_FORECAST_H

#include "os/compiler.h"

#include <stdbool.h>

#define FORECAST_SIZES 9

/* The budgets, in eighths of the cache's. They rise. */
extern const uint8_t forecast_eighths[FORECAST_SIZES];

/* The cache that a forecast is made for. */
struct scale {
    uint64_t budget;
    uint32_t frames;
};

/* Its frames that are not the policy's to give out. */
struct overhead {
    uint32_t scaled, fixed; /* those that grow with the budget, and those that do not */
    uint32_t read_ahead;    /* the most that a stream may take */
};

struct sample {
    uint32_t owner;
    uint64_t index, hash;
    unsigned hints; /* the policy's */
    bool may_stream;
};

struct curve {
    uint64_t budget;   /* of which `ratios` are for eighths */
    uint64_t accesses; /* that it is based on */
    double ratios[FORECAST_SIZES];
};

struct forecast;

/* Multiples of the golden ratio spread evenly, so any run of pages gets its share of samples to within two.
 */
static ALWAYS_INLINE uint64_t forecast_hash(uint64_t position)
{
    return position * UINT64_C(0x9E3779B97F4A7C15);
}

/* Under 1% of any budget that a cache may have. */
size_t forecast_size(struct scale scale);

/* `memory` is zeroed, and is the result. */
struct forecast *forecast_init(void *memory, struct scale scale);

struct scale forecast_scale(const struct forecast *forecast);
void forecast_fit(struct forecast *forecast, struct overhead overhead);

/* It wants the pages whose hash is below this. */
uint64_t forecast_bound(const struct forecast *forecast);

/* Whether it has used up its share of the processor, and for now wants only counts. */
bool forecast_rests(const struct forecast *forecast);

/* Adds to the accesses to all pages, sampled or not. True when it is time for forecast_fit(). */
bool forecast_count(struct forecast *forecast, uint64_t hits, uint64_t misses);

/* A thread had to wait for its turn, which is work too. */
void forecast_note_wait(struct forecast *forecast);

void forecast_use(struct forecast *forecast, struct sample sample);
void forecast_forget(struct forecast *forecast, uint32_t owner);

/* False if it has seen too little; only `accesses` means anything then. */
bool forecast_curve(const struct forecast *forecast, struct curve *curve);

/* Draws straight lines between the curve's points, and level ones past its ends. */
double curve_at(const struct curve *curve, uint64_t budget);

#endif
