#include "api/report.h"

#include "api/cache.h"
#include "api/forecast.h"
#include "api/group.h"
#include "api/holder.h"
#include "base/error.h"
#include "map/mapping.h"
#include "object/stash.h"
#include "object/swap_map.h"
#include "os/memory.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#define NAME_MOST 400

/* All that a report says, taken first so that the caller's buffer is touched under no lock. */
struct snapshot {
    uint64_t counters[COUNTER_COUNT];
    struct settings settings;
    struct groups_snapshot groups;
    struct outlook outlook;
    bool uses_rings, user_mode_only, swap_is_buffered;
    int ring_refusal, direct_refusal, zeroer_refusal;
    int write_error, flush_error;
    char buffered_name[NAME_MOST], failing_name[NAME_MOST], unflushed_name[NAME_MOST];
};

static const struct file_pager *buffered_file(struct link *link)
{
    const struct holder *holder = holder_of(container_of(link, struct object, link));

    return holder->kind == HOLDER_FILE && !holder->file.direct ? &holder->file : NULL;
}

static uint64_t count_buffered(struct vm *vm)
{
    uint64_t count = 0;

    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.all) {
        count += buffered_file(link) != NULL;
    }
    lock_release(&vm->objects.lock);
    return count;
}

static uint64_t count_hits(const struct vm *vm)
{
    uint64_t hits = 0;

    for (int lane = 0; lane < OS_LANES; lane++)
        for (int group = 0; group < GROUPS; group++)
            hits += load_relaxed(&vm->lanes[lane].hits[group]);
    return hits;
}

static uint64_t count_pages(const struct vm *vm, bool in_windows)
{
    uint64_t count = 0;

    for (const struct stripe *stripe = vm->stripes; stripe < vm->stripes + STRIPES; stripe++)
        count += load_relaxed(in_windows ? &stripe->in_windows : &stripe->resident);
    return min_u64(count, vm->frames.count); /* a frame may be met in two stripes */
}

static uint64_t budget_asked(struct vm *vm)
{
    os_mutex_lock(&vm->settings_mutex);
    uint64_t budget = vm->settings.budget;
    os_mutex_unlock(&vm->settings_mutex);
    return budget;
}

uint64_t report_counter(quire_cache *cache, enum counter counter)
{
    struct vm *vm = &cache->vm;

    switch (counter) {
    case COUNTER(budget):
        return budget_asked(vm);
    case COUNTER(budget_now):
        return vm->budget;
    case COUNTER(page_size):
        return vm->frames.page_size;
    case COUNTER(frames):
        return vm->frames.count;
    case COUNTER(free_pages):
        return min_u64(frames_free(&vm->frames) + stashes_frames(vm), vm->frames.count);
    case COUNTER(zeroed_pages):
        return stock_count(&vm->frames.zeroed) +
               (spares_count(&vm->frames.spares, SPARE_ZEROED) << vm->frames.huge_shift);
    case COUNTER(resident_pages):
        return count_pages(vm, false);
    case COUNTER(window_pages):
        return count_pages(vm, true);
    case COUNTER(bookkeeping_pages):
        nodes_drain(&vm->nodes);
        return vm_bookkeeping(vm) - min_u64(vm->packer.frame_count, vm_bookkeeping(vm));
    case COUNTER(dirty_pages):
        return vm->files.pages;
    case COUNTER(dirty_anonymous_pages):
        return vm->anonymous.pages;
    case COUNTER(pinned_pages):
        return pinned_pages(vm);
    case COUNTER(pin_limit):
        return pin_limit(vm);
    case COUNTER(swapped_pages):
        return swap_copies(vm);
    case COUNTER(swap_held_pages):
        return swap_held(vm);
    case COUNTER(buffered_files):
        return count_buffered(vm);
    case COUNTER(hits):
        return count_hits(vm);
    case COUNTER(idle_zeroed_pages):
        return load_relaxed(&cache->daemon.zeroer.zeroed);
    default:
        return vm_counted(vm, counter);
    }
}

/* Keeps the first object with a trouble, as the example of it. */
static void keep_example(int error, const struct object *object, int *kept_error, char name[NAME_MOST])
{
    if (error && !*kept_error) {
        *kept_error = error;
        (void)snprintf(name, NAME_MOST, "%s", object->name);
    }
}

static void take_snapshot(quire_cache *cache, struct snapshot *snapshot)
{
    struct vm *vm = &cache->vm;

    snapshot->uses_rings = io_uses_rings(&vm->io, &snapshot->ring_refusal);
    for (int counter = 0; counter < COUNTER_COUNT; counter++)
        snapshot->counters[counter] = report_counter(cache, (enum counter)counter);
    os_mutex_lock(&vm->settings_mutex);
    snapshot->settings = vm->settings;
    os_mutex_unlock(&vm->settings_mutex);
    groups_take_snapshot(cache, &snapshot->groups);
    outlook_take(vm, &snapshot->outlook);
    snapshot->user_mode_only = mapping_is_user_mode_only(vm);
    snapshot->swap_is_buffered = vm->swap.pager.is_open && vm->swap.pager.file.refusal;
    snapshot->zeroer_refusal = cache->daemon.zeroer.refusal;
    lock_acquire(&vm->objects.lock);
    list_each (link, &vm->objects.all) {
        const struct object *object = container_of(link, struct object, link);
        const struct file_pager *file = buffered_file(link);

        keep_example(file ? file->refusal : 0, object, &snapshot->direct_refusal, snapshot->buffered_name);
        keep_example(object->writes.error, object, &snapshot->write_error, snapshot->failing_name);
        keep_example(object->writes.flush_error, object, &snapshot->flush_error, snapshot->unflushed_name);
    }
    lock_release(&vm->objects.lock);
}

struct notes {
    struct text *text;
    bool is_json;
    unsigned count;
};

static void note(struct notes *notes, const char *format, ...) PRINTF_LIKE(2, 3);

static void note(struct notes *notes, const char *format, ...)
{
    char line[2 * NAME_MOST];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    text_add(notes->text, "%s", !notes->is_json ? "  " : notes->count++ ? ",\"" : "\"");
    text_add_escaped(notes->text, line);
    text_add(notes->text, "%s", notes->is_json ? "\"" : "\n");
}

static void note_swap(struct notes *notes, const struct snapshot *snapshot)
{
    const char *directory = snapshot->settings.swap_dir;
    int in_memory = snapshot->settings.swap_limit ? os_in_memory(directory) : 0;

    if (in_memory < 0)
        note(notes, "warning: swap_dir %.400s cannot be used (%s), so anonymous memory cannot swap",
             directory, error_text(in_memory));
    if (in_memory > 0)
        note(notes,
             "warning: swap_dir %.400s is itself in memory (tmpfs), so swapping saves none; choose one on a "
             "disk",
             directory);
    if (snapshot->swap_is_buffered)
        note(notes, "the swap file uses buffered I/O, because its file system refuses O_DIRECT");
}

static void note_outlook(struct notes *notes, const struct outlook *outlook)
{
    for (unsigned number = 0; number < OUTLOOK_NOTES; number++) {
        char line[NAME_MOST];
        struct text text = text_start(line, sizeof line);

        if (outlook_note(outlook, number, &text))
            note(notes, "%s", line);
    }
}

static void add_notes(quire_cache *cache, struct notes *notes, const struct snapshot *snapshot)
{
    uint64_t buffered = snapshot->counters[COUNTER(buffered_files)];

    if (snapshot->uses_rings)
        note(notes, "I/O uses io_uring");
    else if (snapshot->ring_refusal)
        note(notes, "I/O falls back to threads, because io_uring is not available: %s",
             error_text(snapshot->ring_refusal));
    else
        note(notes, "I/O uses threads, as the io setting asks");
    if (snapshot->direct_refusal)
        note(notes,
             "%" PRIu64 " open files fall back to buffered I/O, because O_DIRECT was refused (%s), as for %s",
             buffered, error_text(snapshot->direct_refusal), snapshot->buffered_name);
    else if (buffered)
        note(notes, "%" PRIu64 " open files use buffered I/O, as the direct setting asks", buffered);
    if (!cache->vm.has_huge_pages)
        note(notes, "the arena falls back to small pages, because transparent huge pages are off");
    if (os_locks_new_memory())
        note(notes, "mlockall does not cover the cache's pages, which the kernel may still swap out");
    if (snapshot->user_mode_only)
        note(notes, "mappings serve user-mode faults only, %s; pin what a system call is given",
             snapshot->settings.faults == FAULTS_SIGNAL ? "as faults=signal does" : "for lack of privilege");
    if (mapping_is_by_protection(&cache->vm))
        note(notes, "mappings work by page protection, %s",
             snapshot->settings.fork == FORK_COPY ? "which fork=copy needs"
                                                  : "because userfaultfd is not available");
    if (snapshot->zeroer_refusal)
        note(notes, "there is no idle zeroing, because SCHED_IDLE was refused: %s",
             error_text(snapshot->zeroer_refusal));
    note_swap(notes, snapshot);
    note_outlook(notes, &snapshot->outlook);
    if (snapshot->write_error)
        note(notes, "warning: writes fail (%s) for %s", error_text(snapshot->write_error),
             snapshot->failing_name);
    if (snapshot->flush_error)
        note(notes, "warning: a flush failed (%s) for %s", error_text(snapshot->flush_error),
             snapshot->unflushed_name);
    if (cache->stats.error)
        note(notes, "warning: stats_file cannot be written: %s", error_text(cache->stats.error));
}

static void write_text(quire_cache *cache, const struct snapshot *snapshot, struct text *text)
{
    struct notes notes = {text, false, 0};

    text_add(text, "Quire %s\ncounters\n", QUIRE_VERSION);
    for (int i = 0; i < COUNTER_COUNT; i++)
        text_add(text, "  %-22s %" PRIu64 "\n", counter_describe((enum counter)i)->name,
                 snapshot->counters[i]);
    text_add(text, "settings\n");
    for (size_t i = 0; settings_name(i); i++) {
        text_add(text, "  %-22s ", settings_name(i));
        settings_format(&snapshot->settings, i, text);
        text_add(text, "\n");
    }
    groups_write_text(&snapshot->groups, text);
    outlook_write_text(&snapshot->outlook, text);
    text_add(text, "notes\n");
    add_notes(cache, &notes, snapshot);
}

static void write_json(quire_cache *cache, const struct snapshot *snapshot, struct text *text)
{
    struct notes notes = {text, true, 0};

    text_add(text, "{\"version\":\"%s\",\"counters\":{", QUIRE_VERSION);
    for (int i = 0; i < COUNTER_COUNT; i++)
        text_add(text, "%s\"%s\":%" PRIu64, i ? "," : "", counter_describe((enum counter)i)->name,
                 snapshot->counters[i]);
    text_add(text, "},\"settings\":{");
    for (size_t i = 0; settings_name(i); i++) {
        text_add(text, "%s\"%s\":\"", i ? "," : "", settings_name(i));
        settings_format(&snapshot->settings, i, text);
        text_add(text, "\"");
    }
    text_add(text, "},");
    groups_write_json(&snapshot->groups, text);
    text_add(text, ",\"notes\":[");
    add_notes(cache, &notes, snapshot);
    text_add(text, "]");
    outlook_write_json(&snapshot->outlook, text);
    text_add(text, "}\n");
}

static void write_prometheus(const struct snapshot *snapshot, struct text *text)
{
    static const struct counter_description engine = {"io_uring", "1 if I/O uses io_uring, 0 if threads",
                                                      false};
    const struct exposition exposition = {text, snapshot->settings.name};

    for (int i = 0; i < COUNTER_COUNT; i++)
        add_metric(&exposition, counter_describe((enum counter)i), snapshot->counters[i]);
    add_metric(&exposition, &engine, snapshot->uses_rings);
    groups_write_prometheus(&snapshot->groups, &exposition);
    outlook_write_prometheus(&snapshot->outlook, &exposition);
}

size_t report_write(quire_cache *cache, enum quire_format format, char *buffer, size_t size)
{
    struct snapshot snapshot = {0};
    struct text text = text_start(buffer, size);

    take_snapshot(cache, &snapshot);
    if (format == QUIRE_FORMAT_TEXT)
        write_text(cache, &snapshot, &text);
    else if (format == QUIRE_FORMAT_JSON)
        write_json(cache, &snapshot, &text);
    else
        write_prometheus(&snapshot, &text);
    return text.length;
}
