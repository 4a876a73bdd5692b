#include "run/process.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <sys/auxv.h>

#include "run/descriptors.h"
#include "run/files.h"
#include "run/fork.h"
#include "run/gate.h"
#include "run/signals.h"
#include "run/threads.h"

_Atomic(enum stage) stage;
bool process_is_unfit;
struct code libc_code, loader_code;
static int ledger_fd = -1;
static long own_pid;

bool process_owns_memory(void)
{
    return KERNEL(SYS_getpid, 0) == own_pid;
}

void process_note_fork(void)
{
    own_pid = KERNEL(SYS_getpid, 0);
}

struct ledger *process_ledger(void)
{
    static _Atomic(struct ledger *) mapped;
    uint64_t magic = 0;

    if (mapped)
        return mapped;
    KERNEL(SYS_pread64, (uintptr_t)ledger_fd, (uintptr_t)&magic, sizeof magic, 0);
    if (magic != LEDGER_MAGIC)
        return NULL;
    long address =
        KERNEL(SYS_mmap, 0, sizeof(struct ledger), PROT_READ | PROT_WRITE, MAP_SHARED, (uintptr_t)ledger_fd);
    if (!is_error(address))
        mapped = (struct ledger *)address;
    return mapped;
}

void say(const char *format, ...)
{
    char line[512] = "quire run: ";
    size_t length = strlen(line);
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line + length, sizeof line - length - 1, format, arguments);
    va_end(arguments);
    length = strlen(line);
    line[length++] = '\n';
    KERNEL(SYS_write, STDERR_FILENO, (uintptr_t)line, length);
}

void say_unpaged_of(const char *program, enum unpaged reason, const char *detail)
{
    struct ledger *ledger = process_ledger();

    if (!ledger || ledger_note_unpaged(ledger, reason))
        say("%s: not paging %s%s%s", program, unpaged_text(reason), detail ? ": " : "", detail ? detail : "");
}

void say_unpaged(enum unpaged reason, const char *detail)
{
    say_unpaged_of(program_invocation_short_name, reason, detail);
}

static bool has_go_note(const struct dl_phdr_info *object, const Elf64_Phdr *segment)
{
    const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr);
    const char *end = at + segment->p_filesz;
    uint64_t unit = segment->p_align == 8 ? 8 : 4;

    for (Elf64_Nhdr note; at + sizeof note + 4 <= end;) {
        memcpy(&note, at, sizeof note);
        if (note.n_namesz == 4 && memcmp(at + sizeof note, "Go\0", 4) == 0)
            return true;
        at += align_up(sizeof note + note.n_namesz, unit) + align_up(note.n_descsz, unit);
    }
    return false;
}

static int survey_object(struct dl_phdr_info *object, size_t size, void *context)
{
    static const char *const lenders[] = {"/liburing.so", "/libcuda", "/libamdhip", "/libibverbs"};
    enum unpaged *obstacle = context;

    (void)size;
    for (size_t i = 0; i < sizeof lenders / sizeof *lenders; i++) {
        if (strstr(object->dlpi_name, lenders[i]))
            *obstacle = UNPAGED_DEVICE;
    }
    if (strstr(object->dlpi_name, "/libboost_context"))
        *obstacle = UNPAGED_STACKS;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        struct code code = {object->dlpi_addr + segment->p_vaddr, segment->p_memsz};

        if (segment->p_type == PT_NOTE && has_go_note(object, segment))
            *obstacle = UNPAGED_GO;
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        if (strstr(object->dlpi_name, "/libc.so"))
            libc_code = code;
        if (strstr(object->dlpi_name, "/ld-linux"))
            loader_code = code;
    }
    return 0;
}

/* The C library's own objects must stay unpaged, and only this library's malloc() can see to that. */
static bool has_other_malloc(void)
{
    Dl_info first;
    Dl_info own;

    if (!is_libc_code((const void *)(uintptr_t)next()->malloc))
        return true;
    /* A program that is not position-independent lists malloc() if it takes its address, but not as its own.
     */
    const Elf64_Sym *symbol = NULL;
    return dladdr1(dlsym(RTLD_DEFAULT, "malloc"), &first, (void **)&symbol, RTLD_DL_SYMENT) &&
           dladdr(&own_pid, &own) && first.dli_fbase != own.dli_fbase && symbol &&
           symbol->st_shndx != SHN_UNDEF;
}

__attribute__((constructor)) static void set_up(void)
{
    const char *number = getenv(LEDGER_VARIABLE);
    enum unpaged obstacle = UNPAGED_REASONS;

    process_is_unfit = !number;
    if (!number)
        return;
    ledger_fd = (int)strtol(number, NULL, 10);
    process_note_fork();
    descriptors_set_up(ledger_fd);
    dl_iterate_phdr(survey_object, &obstacle);
    if (has_other_malloc())
        obstacle = UNPAGED_ALLOCATOR;
    if (obstacle != UNPAGED_REASONS) {
        process_is_unfit = true;
        say_unpaged(obstacle, NULL);
        return;
    }
    files_set_up();
    fork_set_up();
    threads_set_up();
    signals_set_up();
    stage = STAGE_SMALL;
}

/* AddressSanitizer refuses to start behind a preloaded library, although this one passes it every call. */
static const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}
EXPORT(__asan_default_options, sanitizer_options);
