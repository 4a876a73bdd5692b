/* A loaded object's dynamic symbols, read without the loader and its lock. */
#ifndef QUIRE_RUN_SYMBOLS_H
#define QUIRE_RUN_SYMBOLS_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct symbols {
    uintptr_t base;
    Elf64_Sym *entries;
    const char *names;
    const uint32_t *buckets, *chains; /* of DT_GNU_HASH */
    uint32_t bucket_count;
};

/* An object without that table seems to define nothing. */
struct symbols symbols_of(uintptr_t base, const Elf64_Dyn *dynamic);

/* These give the definition that follows `after`, the first one for NULL, or NULL at the end. */
Elf64_Sym *symbols_next(const struct symbols *symbols, Elf64_Sym *after);
Elf64_Sym *symbols_find(const struct symbols *symbols, const char *name, Elf64_Sym *after);

#endif
