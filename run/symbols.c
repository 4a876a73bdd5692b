#include "run/symbols.h"

#include <string.h>

struct hash_header {
    uint32_t bucket_count, first_hashed, filter_words, filter_shift;
};

struct symbols symbols_of(uintptr_t base, const Elf64_Dyn *dynamic)
{
    struct symbols symbols = {.base = base};

    for (; dynamic && dynamic->d_tag != DT_NULL; dynamic++) {
        /* The loader relocates these unless the section is read-only. */
        uintptr_t address = dynamic->d_un.d_ptr + (dynamic->d_un.d_ptr < base ? base : 0);
        const struct hash_header *header = (const struct hash_header *)address;

        if (dynamic->d_tag == DT_SYMTAB)
            symbols.entries = (Elf64_Sym *)address;
        if (dynamic->d_tag == DT_STRTAB)
            symbols.names = (const char *)address;
        if (dynamic->d_tag != DT_GNU_HASH)
            continue;
        symbols.bucket_count = header->bucket_count;
        symbols.buckets =
            (const uint32_t *)(address + sizeof *header + sizeof(uint64_t) * header->filter_words);
        symbols.chains = symbols.buckets + header->bucket_count - header->first_hashed;
    }
    return symbols;
}

static uint32_t bucket_of(const struct symbols *symbols, const char *name)
{
    uint32_t hash = 5381;

    for (; *name; name++)
        hash = hash * 33 + (unsigned char)*name;
    return hash % symbols->bucket_count;
}

static Elf64_Sym *first_in(const struct symbols *symbols, uint32_t bucket)
{
    return symbols->buckets[bucket] ? &symbols->entries[symbols->buckets[bucket]] : NULL;
}

static Elf64_Sym *next_in_bucket(const struct symbols *symbols, Elf64_Sym *entry)
{
    return symbols->chains[entry - symbols->entries] & 1 ? NULL : entry + 1;
}

Elf64_Sym *symbols_next(const struct symbols *symbols, Elf64_Sym *after)
{
    if (!symbols->bucket_count)
        return NULL;
    Elf64_Sym *entry = after ? next_in_bucket(symbols, after) : NULL;
    uint32_t bucket = after ? bucket_of(symbols, symbols->names + after->st_name) + 1 : 0;
    while (!entry && bucket < symbols->bucket_count)
        entry = first_in(symbols, bucket++);
    return entry;
}

Elf64_Sym *symbols_find(const struct symbols *symbols, const char *name, Elf64_Sym *after)
{
    if (!symbols->bucket_count)
        return NULL;
    Elf64_Sym *entry = after ? next_in_bucket(symbols, after) : first_in(symbols, bucket_of(symbols, name));
    while (entry && strcmp(symbols->names + entry->st_name, name) != 0)
        entry = next_in_bucket(symbols, entry);
    return entry;
}
