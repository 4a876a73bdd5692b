/* What a round needs of its surroundings, beyond src/os: the real kernel (kernel.c), or the simulator. */
#ifndef QUIRE_SOAK_WORLD_H
#define QUIRE_SOAK_WORLD_H

#include "soak/round.h"

/* Only a real kernel has mappings, and only the simulator shows what a file's flush did. */
extern const bool world_is_real;

/* Between these two, a hang ends the process. */
void world_begin(struct round *round);
void world_end(void);

/* Starts a thread that can take signals, for os_thread_join(). No injected failure stops it. */
pthread_t world_thread_start(void *(*run)(void *), void *argument);

/* Lets the workers get on for a while, or until `*stop` is set and woken. */
void world_pause(_Atomic uint32_t *stop);

/* Hears that a call has met an injected failure, and may be tried again at once. */
void world_setback(void);

/* Takes as long as a callback might, going by a random number. */
void world_dawdle(uint64_t draw);

/* Copies to or from a pin or a mapping. Gives false if that raised SIGBUS. */
bool world_touch(void *to, const void *from, size_t length);

/* Where the swap file goes. */
const char *world_directory(void);

/* A file that is all a hole. The calls on it go round Quire, and meet no injected failure. */
struct world_file *world_file_create(const char *name, uint64_t size);
void world_file_destroy(struct world_file *file);

const char *world_file_path(const struct world_file *file);

/* A descriptor that stays the file's own. `access` is O_RDONLY or O_RDWR. */
int world_file_descriptor(const struct world_file *file, int access);

uint64_t world_file_size(const struct world_file *file);

/* Reads zeros past the end. With `durable`, the simulator gives what a power cut now might leave. */
void world_file_peek(const struct world_file *file, uint8_t *buffer, size_t length, uint64_t offset,
                     bool durable);
void world_file_poke(struct world_file *file, const uint8_t *buffer, size_t length, uint64_t offset);

#endif
