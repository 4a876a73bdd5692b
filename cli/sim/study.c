#include "sim/study.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A curve spans this factor in size, and has a point between each two powers of two in its top part. */
#define CURVE_SPAN 256
#define CURVE_FINE_SPAN 8

static bool fail_for_room(struct study *study)
{
    snprintf(study->error, sizeof study->error, "%s",
             errno == EOVERFLOW
                 ? "the trace is past the limit for a curve or for opt (2^28 distinct pages, and "
                   "for opt 2^31 requests): give --pages, without opt"
                 : "out of memory: ask for fewer or smaller sizes, or leave out opt");
    return false;
}

static const char *spool_directory(void)
{
    const char *directory = getenv("TMPDIR");

    return directory != NULL && *directory != '\0' ? directory : "/tmp";
}

static bool fail_to_spool(struct study *study)
{
    snprintf(study->error, sizeof study->error,
             "a curve needs a temporary file in %.100s: %s; set TMPDIR, or give --pages", spool_directory(),
             strerror(errno));
    return false;
}

static bool open_spool(struct study *study)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/quire-sim-XXXXXX", spool_directory());

    int fd = mkstemp(path);

    if (fd < 0)
        return fail_to_spool(study);
    (void)unlink(path);
    study->spool = fdopen(fd, "w+");
    if (study->spool == NULL)
        (void)close(fd);
    return study->spool != NULL || fail_for_room(study);
}

static bool make_models(struct study *study, size_t size)
{
    for (size_t policy = 0; policy < study->policy_count; policy++) {
        if (study->policies[policy] == STUDY_OPTIMUM)
            continue;
        study->models[policy][size] =
            model_new(study->policies[policy] == STUDY_LRU ? MODEL_LRU : MODEL_QUIRE, study->sizes[size]);
        if (study->models[policy][size] == NULL)
            return fail_for_room(study);
    }
    return true;
}

static bool replay_batch(struct study *study, size_t size)
{
    for (size_t policy = 0; policy < study->policy_count; policy++) {
        struct model *model = study->models[policy][size];

        if (model != NULL && !model_replay(model, study->batch, study->batched))
            return fail_for_room(study);
    }
    return true;
}

static bool collect_misses(struct study *study, size_t size)
{
    for (size_t policy = 0; policy < study->policy_count; policy++) {
        struct model **model = &study->models[policy][size];

        if (*model != NULL)
            study->misses[policy][size] = model_misses(*model);
        else if (!optimum_misses(&study->optimum, study->sizes[size], &study->misses[policy][size]))
            return fail_for_room(study);
        model_free(*model);
        *model = NULL;
    }
    return true;
}

static bool spool_batch(struct study *study)
{
    for (size_t i = 0; i < study->batched; i++)
        if (key_index_find(&study->seen, study->batch[i]) == NO_SLOT &&
            key_index_add(&study->seen, study->batch[i]) == NO_SLOT)
            return fail_for_room(study);
    return fwrite(study->batch, sizeof *study->batch, study->batched, study->spool) == study->batched ||
           fail_to_spool(study);
}

static bool flush_batch(struct study *study)
{
    for (size_t policy = 0; policy < study->policy_count; policy++)
        if (study->policies[policy] == STUDY_OPTIMUM &&
            !optimum_record(&study->optimum, study->batch, study->batched))
            return fail_for_room(study);
    if (study->spool != NULL && !spool_batch(study))
        return false;
    for (size_t size = 0; size < study->size_count; size++)
        if (!replay_batch(study, size))
            return false;
    study->requests += study->batched;
    study->batched = 0;
    return true;
}

/* Round sizes up to the one that holds every page, past which nothing changes. */
static void choose_sizes(struct study *study, uint32_t distinct)
{
    for (uint32_t pages = 1; pages < distinct; pages *= 2) {
        if (pages >= distinct / CURVE_SPAN)
            study->sizes[study->size_count++] = pages;
        if (pages > 1 && pages >= distinct / CURVE_FINE_SPAN && pages + pages / 2 < distinct)
            study->sizes[study->size_count++] = pages + pages / 2;
    }
    study->sizes[study->size_count++] = distinct > 0 ? distinct : 1;
}

static bool replay_spool(struct study *study, size_t size)
{
    if (fseeko(study->spool, 0, SEEK_SET) != 0)
        return fail_to_spool(study);
    if (!make_models(study, size))
        return false;
    do {
        study->batched = fread(study->batch, sizeof *study->batch, STUDY_BATCH, study->spool);
        if (!replay_batch(study, size))
            return false;
    } while (study->batched == STUDY_BATCH);
    return !ferror(study->spool) || fail_to_spool(study);
}

bool study_start(struct study *study)
{
    for (size_t size = 0; size < study->size_count; size++)
        if (!make_models(study, size))
            return false;
    return study->size_count > 0 || open_spool(study);
}

bool study_add(void *context, uint64_t first, uint64_t count)
{
    struct study *study = context;

    for (uint64_t i = 0; i < count; i++) {
        study->batch[study->batched++] = mix_key(first + i);
        if (study->batched == STUDY_BATCH && !flush_batch(study))
            return false;
    }
    return true;
}

bool study_finish(struct study *study)
{
    if (!flush_batch(study))
        return false;
    if (study->spool != NULL)
        choose_sizes(study, study->seen.count);
    key_index_free(&study->seen);
    for (size_t size = 0; size < study->size_count; size++)
        if ((study->spool != NULL && !replay_spool(study, size)) || !collect_misses(study, size))
            return false;
    return true;
}

void study_end(struct study *study)
{
    for (size_t policy = 0; policy < study->policy_count; policy++)
        for (size_t size = 0; size < study->size_count; size++)
            model_free(study->models[policy][size]);
    optimum_free(&study->optimum);
    key_index_free(&study->seen);
    if (study->spool != NULL)
        (void)fclose(study->spool);
}
