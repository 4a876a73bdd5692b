/*
 * A library that is opened with RTLD_DEEPBIND, or dlsym() on a handle, finds the C library's functions ahead
 * of this one's, and its free() would be given paged blocks. So before the first dlopen(), the C library's
 * own symbols are pointed here. A process that opens nothing pays nothing.
 */
#include <link.h>
#include <string.h>

#include "run/codec.h"
#include "run/gate.h"
#include "run/pager.h"
#include "run/process.h"
#include "run/symbols.h"

struct survey {
    struct symbols own, libc;
    uintptr_t table_start; /* the C library's segment that has its symbols */
    size_t table_size;
    int table_protection;
    bool is_wrapped[256]; /* for each of `own`: a library in between has it, and finds the real one by name */
};

static struct symbols symbols_in(const struct dl_phdr_info *object)
{
    const Elf64_Dyn *dynamic = NULL;

    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_DYNAMIC)
            dynamic = (const Elf64_Dyn *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    }
    return symbols_of(object->dlpi_addr, dynamic);
}

static const Elf64_Phdr *segment_with(const struct dl_phdr_info *object, const void *address)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD &&
            (uintptr_t)address - (object->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            return segment;
    }
    return NULL;
}

static void note_libc(struct survey *survey, const struct dl_phdr_info *object)
{
    survey->libc = symbols_in(object);

    const Elf64_Phdr *segment = segment_with(object, survey->libc.entries);
    if (!segment)
        return;
    survey->table_start = align_down(object->dlpi_addr + segment->p_vaddr, KERNEL_PAGE);
    survey->table_size = object->dlpi_addr + segment->p_vaddr + segment->p_memsz - survey->table_start;
    survey->table_protection =
        PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void note_wrappers(struct survey *survey, const struct dl_phdr_info *object)
{
    struct symbols other = symbols_in(object);
    size_t index = 0;

    for (Elf64_Sym *own = NULL; (own = symbols_next(&survey->own, own)) && index < sizeof survey->is_wrapped;)
        survey->is_wrapped[index++] |= symbols_find(&other, survey->own.names + own->st_name, NULL) != NULL;
}

/* Objects come in the order in which they are searched. */
static int survey_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct survey *survey = context;

    (void)size;
    if (segment_with(object, &next_functions))
        survey->own = symbols_in(object);
    else if (strstr(object->dlpi_name, "/libc.so"))
        note_libc(survey, object);
    else
        note_wrappers(survey, object);
    return survey->libc.base != 0;
}

static void redirect(const struct survey *survey, const Elf64_Sym *own)
{
    const char *name = survey->own.names + own->st_name;

    for (Elf64_Sym *entry = NULL; (entry = symbols_find(&survey->libc, name, entry));) {
        if (ELF64_ST_TYPE(entry->st_info) == STT_FUNC)
            entry->st_value = survey->own.base + own->st_value - survey->libc.base;
    }
}

static void redirect_all(void)
{
    struct survey survey = {0};
    size_t index = 0;

    dl_iterate_phdr(survey_object, &survey);
    if (!survey.table_size || KERNEL(SYS_mprotect, survey.table_start, survey.table_size,
                                     (uintptr_t)(survey.table_protection | PROT_WRITE))) {
        if (stage == STAGE_SMALL && pager_renounce())
            say_unpaged(UNPAGED_FAILURE, "it cannot change the C library's symbols");
        return;
    }
    for (Elf64_Sym *own = NULL; (own = symbols_next(&survey.own, own)) && index < sizeof survey.is_wrapped;) {
        if (!survey.is_wrapped[index++])
            redirect(&survey, own);
    }
    KERNEL(SYS_mprotect, survey.table_start, survey.table_size, (uintptr_t)survey.table_protection);
}

__attribute__((used)) static uintptr_t choose_dlopen(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uintptr_t real = (uintptr_t)next()->dlopen; /* first, while the real ones can still be found */

    if (!process_is_unfit)
        pthread_once(&once, redirect_all);
    /*
     * Later, malloc() would do it, and wait for a constructor that may be waiting for that thread, or free
     * the text of dlerror(). It takes the loader's lock, so it stays outside the `once`.
     */
    if (stage == STAGE_SMALL)
        codec_open();
    return real;
}

/* dlopen() searches its caller's paths, and knows its caller by the return address. */
EXPORT_BY_JUMP(dlopen, choose_dlopen);
