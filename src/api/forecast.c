#include "api/forecast.h"

#include "api/cache.h"
#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define MILLION 1000000U

static uint64_t budget_at(uint64_t today, unsigned size)
{
    return today * forecast_eighths[size] / 8;
}

static int forecast(struct vm *vm, uint64_t budget, double *miss_ratio)
{
    uint64_t today = vm->budget;
    struct curve curve;
    int error = watch_curve(vm, &curve);

    if (error == -ENOTSUP)
        return error_cause(error, "the setting forecast is off");
    if (budget < budget_at(today, 0) || budget > budget_at(today, FORECAST_SIZES - 1))
        return error_cause(-ERANGE,
                           "a budget of %" PRIu64 " bytes is not between %" PRIu64 " and %" PRIu64
                           ", which are 1/8 and 4 times today's",
                           budget, budget_at(today, 0), budget_at(today, FORECAST_SIZES - 1));
    if (error)
        return error_cause(error, "there is too little traffic yet: %" PRIu64 " of %u accesses",
                           curve.accesses, (unsigned)vm->frames.count);
    *miss_ratio = curve_at(&curve, budget);
    return 0;
}

int quire_forecast(quire_cache *cache, uint64_t budget, double *miss_ratio)
{
    struct call call = {.what = "forecast"};
    int error = call_enter(&call, cache);

    if (!error)
        error = miss_ratio ? forecast(&cache->vm, budget, miss_ratio) : null_argument("miss_ratio");
    return (int)call_leave(&call, error);
}

void outlook_take(struct vm *vm, struct outlook *outlook)
{
    outlook->forecast_error = watch_curve(vm, &outlook->curve);
    outlook->budget = vm->budget;
    outlook->has_faults = vm_counted(vm, COUNTER(map_faults)) != 0;
    outlook->traces = vm->watch.traces;
    outlook->trace = trace_status(&vm->watch.trace);
}

static bool forecasts(const struct outlook *outlook)
{
    return outlook->forecast_error != -ENOTSUP;
}

static unsigned count_points(const struct outlook *outlook)
{
    return outlook->forecast_error ? 0 : FORECAST_SIZES;
}

/* "%f" would follow the program's locale. */
static void add_ratio(const struct outlook *outlook, unsigned size, struct text *text)
{
    unsigned parts = (unsigned)(curve_at(&outlook->curve, budget_at(outlook->budget, size)) * MILLION + 0.5);

    text_add(text, "%u.%06u", parts / MILLION, parts % MILLION);
}

void outlook_write_text(const struct outlook *outlook, struct text *text)
{
    if (forecasts(outlook))
        text_add(text, "forecast\n  %-22s %" PRIu64 "\n", "accesses", outlook->curve.accesses);
    for (unsigned size = 0; size < count_points(outlook); size++) {
        text_add(text, "  miss ratio at %-8" PRIu64 " ", budget_at(outlook->budget, size));
        add_ratio(outlook, size, text);
        text_add(text, "\n");
    }
    if (outlook->traces)
        text_add(text, "trace\n  %-22s %" PRIu64 "\n  %-22s %" PRIu64 "\n", "recorded",
                 outlook->trace.recorded, "lost", outlook->trace.lost);
}

void outlook_write_json(const struct outlook *outlook, struct text *text)
{
    if (forecasts(outlook)) {
        text_add(text, ",\"forecast\":{\"accesses\":%" PRIu64 ",\"curve\":[", outlook->curve.accesses);
        for (unsigned size = 0; size < count_points(outlook); size++) {
            text_add(text, "%s{\"budget\":%" PRIu64 ",\"miss_ratio\":", size ? "," : "",
                     budget_at(outlook->budget, size));
            add_ratio(outlook, size, text);
            text_add(text, "}");
        }
        text_add(text, "]}");
    }
    if (outlook->traces)
        text_add(text, ",\"trace\":{\"recorded\":%" PRIu64 ",\"lost\":%" PRIu64 "}", outlook->trace.recorded,
                 outlook->trace.lost);
}

static void add_curve(const struct outlook *outlook, const struct exposition *exposition)
{
    static const struct counter_description ratio = {
        "forecast_miss_ratio", "The miss ratio that recent traffic would have had with this budget", false};

    add_heading(exposition, &ratio);
    for (unsigned size = 0; size < FORECAST_SIZES; size++) {
        char budget[24];

        (void)snprintf(budget, sizeof budget, "%" PRIu64, budget_at(outlook->budget, size));
        add_series(exposition, &ratio, "budget", budget);
        add_ratio(outlook, size, exposition->text);
        text_add(exposition->text, "\n");
    }
}

void outlook_write_prometheus(const struct outlook *outlook, const struct exposition *exposition)
{
    static const struct counter_description
        accesses = {"forecast_accesses", "Recent accesses that the forecast is based on", false},
        recorded = {"trace_recorded", "Accesses that were put in the trace", true},
        lost = {"trace_lost", "Accesses that were left out, because the trace's file was behind", true};

    if (forecasts(outlook))
        add_metric(exposition, &accesses, outlook->curve.accesses);
    if (count_points(outlook))
        add_curve(outlook, exposition);
    if (outlook->traces) {
        add_metric(exposition, &recorded, outlook->trace.recorded);
        add_metric(exposition, &lost, outlook->trace.lost);
    }
}

bool outlook_note(const struct outlook *outlook, unsigned number, struct text *text)
{
    if (number == 0 && outlook->has_faults && (forecasts(outlook) || outlook->traces))
        text_add(text, "the forecast and the trace see a mapping's misses, but not its hits");
    if (number == 1 && outlook->trace.lost)
        text_add(text,
                 "warning: the trace lacks %" PRIu64 " accesses by calls that could not wait for trace_file",
                 outlook->trace.lost);
    if (number == 2 && outlook->trace.error)
        text_add(text, "warning: the trace has ended, because trace_file cannot be written: %s",
                 error_text(outlook->trace.error));
    return text->length != 0;
}
