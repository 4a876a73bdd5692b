#include "object/watch_forecast.h"

#include "object/watch_miniature.h"

/* Errors fall with the root of a miniature's slots, and its work grows with them. */
#define SLOTS_MOST 1024U
#define SLOTS_LEAST 8U

/* The part of the budget that the miniatures may take, in thousandths. */
#define MEMORY_SHARE 9

/* Traffic is tallied in periods, each of this many times as many references as the cache has frames. */
#define PERIOD_LENGTH 2U
#define PERIODS 16U

/* Runs of accesses to one page are one reference. If that is all there is, a period still ends. */
#define PERIOD_STRETCH 64U

/*
 * Each hit earns one unit of work, and a step, which is one use of one miniature, costs so many that the
 * forecast stays near 2% of a hit's time. A miss is slow enough to pay for many steps. With nothing left the
 * forecast rests, until it can pay for all of its periods again.
 */
#define STEP_COST INT64_C(256)
#define WAIT_COST (32 * STEP_COST)
#define MISS_EARNS (32 * STEP_COST)
#define CREDIT_MOST (STEP_COST << 20)

/* Streams that are followed at once, and the samples that make one. */
#define CLIMBS 4U
#define CLIMB_LEAST 4U
#define CLIMB_CREDIT_MOST 16U

/* A key has the low bits of its owner's id above this many for the page, and is never 0. */
#define INDEX_BITS 40
#define INDEX_MASK ((UINT64_C(1) << INDEX_BITS) - 1)

const uint8_t forecast_eighths[FORECAST_SIZES] = {1, 2, 4, 6, 8, 12, 16, 24, 32};

#define TODAY 4

struct period {
    uint64_t accesses;
    uint32_t references; /* that today's miniature has had */
    uint32_t misses[FORECAST_SIZES];
};

struct model {
    uint64_t bound;           /* no higher than the last model's */
    double share;             /* of all pages, that hash below that */
    uint32_t room;            /* in its miniature, while no stream misses */
    uint32_t lead_most, lead; /* the slots that read-ahead may take, and those that it has */
    struct miniature miniature;
};

/* Samples that climb through an object with no gap, as a stream's do. */
struct climb {
    uint32_t owner;
    uint32_t credit; /* rises as it goes on, and falls while it does not */
    uint64_t first, last;
};

struct forecast {
    struct scale scale;
    uint64_t last_key;
    int64_t credit;
    bool rests;
    uint64_t period_number; /* of the one under way */
    uint64_t gap_most;
    uint32_t next_climb;
    struct climb climbs[CLIMBS];
    struct period periods[PERIODS];
    struct model models[FORECAST_SIZES];
};

/* ---- Sizes ---- */

static uint64_t frames_at(struct scale scale, unsigned size)
{
    return max_u64((uint64_t)scale.frames * forecast_eighths[size] / 8, 1);
}

/* The smallest has half as many, since it would otherwise do a third of all the work. */
static uint32_t slots_at(struct scale scale, uint32_t slots, unsigned size)
{
    return (uint32_t)min_u64(size ? slots : (slots + 1) / 2, frames_at(scale, size));
}

static size_t size_with(struct scale scale, uint32_t slots)
{
    size_t bytes = sizeof(struct forecast) + CACHE_LINE;

    for (unsigned size = 0; size < FORECAST_SIZES; size++)
        bytes += miniature_size(slots_at(scale, slots, size));
    return bytes;
}

static uint32_t slots_for(struct scale scale)
{
    uint32_t slots = SLOTS_MOST;

    while (slots > SLOTS_LEAST && size_with(scale, slots) > scale.budget / 1000 * MEMORY_SHARE)
        slots -= slots / 32 + 1;
    return slots;
}

size_t forecast_size(struct scale scale)
{
    return size_with(scale, slots_for(scale));
}

struct forecast *forecast_init(void *memory, struct scale scale)
{
    struct forecast *forecast = memory;
    char *next = (char *)(forecast + 1);
    uint32_t most = slots_for(scale);

    next += -(uintptr_t)next % CACHE_LINE;
    forecast->scale = scale;
    forecast->credit = CREDIT_MOST;
    for (unsigned size = 0; size < FORECAST_SIZES; size++) {
        struct model *model = &forecast->models[size];
        uint32_t slots = slots_at(scale, most, size);

        model->bound = UINT64_MAX / frames_at(scale, size) * slots;
        if (size)
            model->bound = min_u64(model->bound, model[-1].bound);
        model->share = (double)model->bound * 0x1p-64;
        miniature_init(&model->miniature, next, slots);
        next += miniature_size(slots);
    }
    forecast->gap_most = (uint64_t)(3 / forecast->models[0].share);
    return forecast;
}

struct scale forecast_scale(const struct forecast *forecast)
{
    return forecast->scale;
}

void forecast_fit(struct forecast *forecast, struct overhead overhead)
{
    for (unsigned size = 0; size < FORECAST_SIZES; size++) {
        struct model *model = &forecast->models[size];
        uint64_t frames = frames_at(forecast->scale, size);
        uint64_t lost = (uint64_t)overhead.scaled * forecast_eighths[size] / 8 + overhead.fixed;
        double room = (double)(frames - min_u64(frames, lost)) * model->share;

        model->room = (uint32_t)clamp_u64((uint64_t)(room + 0.5), 1, model->miniature.slots);
        /* A lead swings between three quarters of its limit and all of it. */
        model->lead_most =
            (uint32_t)((double)min_u64(overhead.read_ahead, frames / 8) * model->share * 7 / 8 + 0.5);
    }
}

uint64_t forecast_bound(const struct forecast *forecast)
{
    return forecast->models[0].bound;
}

/* ---- Traffic ---- */

bool forecast_rests(const struct forecast *forecast)
{
    return forecast->rests;
}

static int64_t cost_of_all_periods(const struct forecast *forecast)
{
    double steps = 0;

    for (unsigned size = 0; size < FORECAST_SIZES; size++)
        steps += forecast->models[size].share * forecast->scale.frames * PERIOD_LENGTH * PERIODS;
    return (int64_t)min_u64((uint64_t)steps * STEP_COST, CREDIT_MOST);
}

static void earn(struct forecast *forecast, uint64_t hits, uint64_t misses)
{
    forecast->credit += (int64_t)hits + (int64_t)misses * MISS_EARNS;
    if (forecast->credit > CREDIT_MOST)
        forecast->credit = CREDIT_MOST;
    forecast->rests = forecast->credit < (forecast->rests ? cost_of_all_periods(forecast) : 0);
}

static struct period *this_period(struct forecast *forecast)
{
    return &forecast->periods[forecast->period_number % PERIODS];
}

static bool is_over(const struct forecast *forecast, const struct period *period)
{
    uint64_t length = (uint64_t)forecast->scale.frames * PERIOD_LENGTH;

    return period->accesses >= length &&
           (period->references >= forecast->models[TODAY].miniature.slots * PERIOD_LENGTH ||
            period->accesses >= length * PERIOD_STRETCH);
}

bool forecast_count(struct forecast *forecast, uint64_t hits, uint64_t misses)
{
    if (!hits && !misses)
        return false;
    if (!forecast->rests)
        this_period(forecast)->accesses += hits + misses;
    earn(forecast, hits, misses);
    if (!is_over(forecast, this_period(forecast)))
        return false;
    forecast->period_number++;
    *this_period(forecast) = (struct period){0};
    return true;
}

void forecast_note_wait(struct forecast *forecast)
{
    forecast->credit -= WAIT_COST;
}

static uint64_t owner_bits(uint32_t owner)
{
    return ((uint64_t)owner << 1 | 1) << INDEX_BITS;
}

/* The pages that the sample's stream has come, or 0. Sampled pages are less than three mean gaps apart. */
static uint64_t follow_climb(struct forecast *forecast, const struct sample *sample)
{
    for (struct climb *climb = forecast->climbs; climb < forecast->climbs + CLIMBS; climb++) {
        if (climb->owner != sample->owner || sample->index - climb->last - 1 >= forecast->gap_most)
            continue;
        climb->last = sample->index;
        climb->credit += climb->credit < CLIMB_CREDIT_MOST;
        return climb->credit >= CLIMB_LEAST ? climb->last - climb->first : 0;
    }

    struct climb *climb = &forecast->climbs[forecast->next_climb++ % CLIMBS];
    if (climb->credit)
        climb->credit--;
    else
        *climb = (struct climb){sample->owner, 0, sample->index, sample->index};
    return 0;
}

/*
 * True for a miss. Read-ahead is not played out. It only takes its room: a slot for each page that a stream
 * misses, up to its limit, which other misses win back.
 */
static bool model_use(struct model *model, uint64_t key, unsigned hints, uint64_t streamed)
{
    model->miniature.room = model->room > model->lead ? model->room - model->lead : 1;
    if (miniature_use(&model->miniature, key, hints | (streamed && model->lead_most ? POLICY_STREAM : 0U)))
        return false;
    if (model->lead < model->lead_most && model->lead < (double)streamed * model->share)
        model->lead++;
    else if (model->lead && (!streamed || model->lead > model->lead_most))
        model->lead--;
    return true;
}

void forecast_use(struct forecast *forecast, struct sample sample)
{
    uint64_t key = owner_bits(sample.owner) | ((sample.index ^ sample.index >> INDEX_BITS) & INDEX_MASK);
    struct period *period = this_period(forecast);
    unsigned size = 0;

    if (forecast->rests || sample.hash >= forecast_bound(forecast))
        return;
    forecast->credit -= STEP_COST; /* for getting here */
    if (key == forecast->last_key)
        return;

    uint64_t streamed = sample.may_stream ? follow_climb(forecast, &sample) : 0;
    for (; size < FORECAST_SIZES && sample.hash < forecast->models[size].bound; size++)
        period->misses[size] += model_use(&forecast->models[size], key, sample.hints, streamed);
    period->references += size > TODAY;
    forecast->credit -= size * STEP_COST;
    forecast->last_key = key;
}

void forecast_forget(struct forecast *forecast, uint32_t owner)
{
    for (unsigned size = 0; size < FORECAST_SIZES; size++)
        miniature_drop(&forecast->models[size].miniature, ~INDEX_MASK, owner_bits(owner));
}

/* ---- The curve ---- */

/*
 * Old periods fade, and with them a cold start. The newest fade in, since a loop's hits and misses come in
 * runs, and a sharp edge would have the result swing with each pass.
 */
static double weight_of(uint64_t age, uint64_t count)
{
    return (double)min_u64(count - age, 4 * (age + 1));
}

/*
 * Misses are set against the accesses that the sample should have had, and not against those that it did
 * have. The difference is nearly all in a few hot pages, which hit.
 */
bool forecast_curve(const struct forecast *forecast, struct curve *curve)
{
    uint64_t count = min_u64(forecast->period_number + 1, PERIODS);
    double misses[FORECAST_SIZES] = {0};
    double accesses = 0;

    *curve = (struct curve){.budget = forecast->scale.budget};
    for (uint64_t age = 0; age < count; age++) {
        const struct period *period = &forecast->periods[(forecast->period_number - age) % PERIODS];

        curve->accesses += period->accesses;
        accesses += weight_of(age, count) * (double)period->accesses;
        for (unsigned size = 0; size < FORECAST_SIZES; size++)
            misses[size] += weight_of(age, count) * period->misses[size];
    }
    if (curve->accesses < forecast->scale.frames)
        return false;
    for (unsigned size = 0; size < FORECAST_SIZES; size++) {
        double ratio = misses[size] / forecast->models[size].share / accesses;

        curve->ratios[size] = ratio < 1 ? ratio : 1;
    }
    return true;
}

double curve_at(const struct curve *curve, uint64_t budget)
{
    double eighths = 8 * (double)budget / (double)curve->budget;
    unsigned size = 0;

    while (size < FORECAST_SIZES && forecast_eighths[size] < eighths)
        size++;
    if (size == 0 || size == FORECAST_SIZES)
        return curve->ratios[size ? size - 1 : 0];

    double part = (forecast_eighths[size] - eighths) / (forecast_eighths[size] - forecast_eighths[size - 1]);
    return curve->ratios[size] + part * (curve->ratios[size - 1] - curve->ratios[size]);
}
