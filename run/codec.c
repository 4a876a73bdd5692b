#include "run/codec.h"

#include <link.h>
#include <string.h>

#include "run/gate.h"
#include "run/process.h"
#include "run/symbols.h"

static _Atomic(struct link_map *) opened;
static atomic_bool is_tried;

void codec_open(void)
{
    const struct ledger *ledger = is_tried ? NULL : process_ledger();
    struct link_map *object = NULL;
    char file[32];

    if (!ledger || strcmp(ledger->compress, "off") == 0)
        return;
    (void)snprintf(file, sizeof file, "lib%s.so.1", ledger->compress);
    shelter_enter();
    void *library = next()->dlopen(file, RTLD_NOW | RTLD_LOCAL);
    if (library && dlinfo(library, RTLD_DI_LINKMAP, (void *)&object) == 0)
        opened = object;
    else
        (void)dlerror(); /* the program must not find it */
    is_tried = true;
    shelter_leave();
}

void *inner_dlopen(const char *file, int flags)
{
    struct link_map *object = opened;

    (void)flags;
    return object && strstr(object->l_name, file) ? object : NULL;
}

void *inner_dlsym(void *library, const char *name)
{
    const struct link_map *object = library;
    struct symbols symbols = symbols_of(object->l_addr, object->l_ld);
    const Elf64_Sym *entry = symbols_find(&symbols, name, NULL);

    return entry ? (void *)(symbols.base + entry->st_value) : NULL;
}

int inner_dlclose(void *library)
{
    (void)library;
    return 0;
}
