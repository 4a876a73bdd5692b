/* A cache that holds only keys, and counts its misses. Its memory grows with the pages that it holds. */
#ifndef QUIRE_CLI_SIM_MODEL_H
#define QUIRE_CLI_SIM_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum model_policy { MODEL_QUIRE, MODEL_LRU };

struct model;

/* `pages` is from 1 to MAX_SLOTS. Gives NULL and sets errno on failure. */
struct model *model_new(enum model_policy policy, uint32_t pages);

/* Refers to keys from mix_key(), in order. False, with errno set, if memory ran out. */
bool model_replay(struct model *model, const uint64_t *keys, size_t count);

uint64_t model_misses(const struct model *model);

/* Takes NULL too. */
void model_free(struct model *model);

#endif
