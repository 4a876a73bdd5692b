#include "run/exec.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "run/linkage.h"
#include "run/pins.h"
#include "run/process.h"
#include "run/signals.h"
#include "run/stack.h"

/* What a new program is given, in memory that is not paged. */
struct parcel {
    const char *path;
    char *const *arguments;
    char *const *environment;
    char *memory;
    size_t size;
};

static size_t count_strings(char *const *strings)
{
    size_t count = 0;

    while (strings && strings[count])
        count++;
    return count;
}

static size_t packed_size(char *const *strings)
{
    size_t size = 2 * sizeof *strings; /* the last pointer, and alignment */

    for (; strings && *strings; strings++)
        size += sizeof *strings + strlen(*strings) + 1;
    return size;
}

static char *const *pack_strings(char *const *strings, char **cursor)
{
    size_t count = count_strings(strings);
    char **copies = (char **)align_up((uintptr_t)*cursor, sizeof *copies);

    *cursor = (char *)(copies + count + 1);
    for (size_t i = 0; i < count; i++) {
        copies[i] = *cursor;
        *cursor = stpcpy(*cursor, strings[i]) + 1;
    }
    return strings ? copies : NULL;
}

static bool pack(struct parcel *parcel, const char *path, char *const *arguments, char *const *environment)
{
    *parcel = (struct parcel){path, arguments, environment, NULL, 0};
    if (!is_paging() || !path)
        return true;
    parcel->size = strlen(path) + 1 + packed_size(arguments) + packed_size(environment);
    parcel->memory = unpaged_map(parcel->size);
    if (!parcel->memory)
        return false;
    char *cursor = stpcpy(parcel->memory, path) + 1;
    parcel->path = parcel->memory;
    parcel->arguments = pack_strings(arguments, &cursor);
    parcel->environment = pack_strings(environment, &cursor);
    return true;
}

static bool has_variable(char *const *environment, const char *name_and_sign)
{
    while (environment && *environment && strncmp(*environment, name_and_sign, strlen(name_and_sign)) != 0)
        environment++;
    return environment && *environment;
}

/* A program that will lack this library cannot say so itself. */
static void warn_of(const struct parcel *parcel, bool is_searched)
{
    if (stage == STAGE_ASIDE || !parcel->path)
        return;
    shelter_enter();
    if (!has_variable(parcel->environment, "LD_PRELOAD=") ||
        !has_variable(parcel->environment, LEDGER_VARIABLE "="))
        say_unpaged_of(parcel->path, UNPAGED_ENVIRONMENT, NULL);
    else if (is_static_program(parcel->path, is_searched))
        say_unpaged_of(parcel->path, UNPAGED_STATIC, NULL);
    shelter_leave();
}

long exec_perform(const struct call *call)
{
    struct call packed = *call;
    uintptr_t *given = packed.arguments + (call->number == SYS_execveat);
    struct parcel parcel;

    if (!pack(&parcel, (const char *)given[0], (char *const *)given[1], (char *const *)given[2]))
        return -ENOMEM;
    given[0] = (uintptr_t)parcel.path;
    given[1] = (uintptr_t)parcel.arguments;
    given[2] = (uintptr_t)parcel.environment;
    warn_of(&parcel, false);
    signals_before_exec();
    long result = gate_call(&packed);
    signals_after_exec();
    unpaged_unmap(parcel.memory, parcel.size);
    return result;
}

static int interposed_execve(const char *path, char *const *arguments, char *const *environment)
{
    return (int)with_errno(exec_perform(
        &(struct call){SYS_execve, {(uintptr_t)path, (uintptr_t)arguments, (uintptr_t)environment}, false}));
}
EXPORT(execve, interposed_execve);

static int interposed_execveat(int fd, const char *path, char *const *arguments, char *const *environment,
                               int flags)
{
    return (int)with_errno(exec_perform(&(struct call){
        SYS_execveat,
        {(uintptr_t)fd, (uintptr_t)path, (uintptr_t)arguments, (uintptr_t)environment, (uintptr_t)flags},
        false}));
}
EXPORT(execveat, interposed_execveat);

static int interposed_fexecve(int fd, char *const *arguments, char *const *environment)
{
    if (fd < 0 || !arguments || !environment)
        return (int)with_errno(-EINVAL);
    return interposed_execveat(fd, "", arguments, environment, AT_EMPTY_PATH);
}
EXPORT(fexecve, interposed_fexecve);

static int interposed_execvpe(const char *file, char *const *arguments, char *const *environment)
{
    struct parcel parcel;

    if (!pack(&parcel, file, arguments, environment))
        return (int)with_errno(-ENOMEM);
    warn_of(&parcel, true);
    signals_before_exec();
    next()->execvpe(parcel.path, parcel.arguments, parcel.environment);
    signals_after_exec();
    unpaged_unmap(parcel.memory, parcel.size);
    return -1;
}
EXPORT(execvpe, interposed_execvpe);

static int interposed_execv(const char *path, char *const *arguments)
{
    return interposed_execve(path, arguments, environ);
}
EXPORT(execv, interposed_execv);

static int interposed_execvp(const char *file, char *const *arguments)
{
    return interposed_execvpe(file, arguments, environ);
}
EXPORT(execvp, interposed_execvp);

enum listing { LIST_PLAIN, LIST_SEARCHED, LIST_WITH_ENVIRONMENT };

static int exec_list(enum listing listing, const char *path, char *first, va_list rest)
{
    size_t count = 0;
    va_list ahead;

    va_copy(ahead, rest);
    for (const char *argument = first; argument; argument = va_arg(ahead, char *))
        count++;
    va_end(ahead);
    char **arguments = alloca((count + 1) * sizeof *arguments); /* a child of vfork() may not allocate */
    arguments[0] = first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    if (listing == LIST_SEARCHED)
        return interposed_execvp(path, arguments);
    return interposed_execve(path, arguments, listing == LIST_PLAIN ? environ : va_arg(rest, char *const *));
}

#define EXEC_LIST(name, listing)                                     \
    static int interposed_##name(const char *path, char *first, ...) \
    {                                                                \
        va_list rest;                                                \
        va_start(rest, first);                                       \
        int result = exec_list(listing, path, first, rest);          \
        va_end(rest);                                                \
        return result;                                               \
    }                                                                \
    EXPORT(name, interposed_##name)

EXEC_LIST(execl, LIST_PLAIN);
EXEC_LIST(execlp, LIST_SEARCHED);
EXEC_LIST(execle, LIST_WITH_ENVIRONMENT);

/*
 * The child of a spawn runs with every signal blocked, and the C library has it read `environ`. So for that
 * long its strings are pinned, and a paged array is replaced by a copy that all the spawning threads share.
 * getenv() takes no lock, and may still be walking a copy long afterwards, so none is ever unmapped.
 */
struct copy {
    struct copy *older; /* `environ` has changed during a spawn, which may still read that one */
    char **original;
    size_t size, room;
    char *entries[];
};

static struct {
    pthread_mutex_t lock;
    unsigned users;
    _Atomic(struct copy *) newest, idle;
} loan = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The loan is locked for these three. Between any of their steps, another thread may fork. */
static struct copy *take_copy(size_t size)
{
    struct copy *copy = loan.idle;

    if (copy && copy->room >= size) {
        loan.idle = copy->older;
        return copy;
    }
    /* Twice the room, so that the copies that a growing environment leaves behind are few. */
    copy = unpaged_map(sizeof *copy + 2 * size);
    if (copy)
        copy->room = 2 * size;
    return copy;
}

static bool copy_environment(void)
{
    size_t size = (count_strings(environ) + 1) * sizeof *environ;
    struct copy *copy = take_copy(size);

    if (!copy)
        return false;
    *copy = (struct copy){loan.newest, environ, size, copy->room};
    memcpy(copy->entries, environ, size);
    loan.newest = copy;
    environ = copy->entries;
    return true;
}

static void drop_copies(void)
{
    for (struct copy *copy = NULL; (copy = loan.newest);) {
        if (environ == copy->entries)
            environ = memcpy(copy->original, copy->entries, copy->size);
        loan.newest = copy->older;
        copy->older = loan.idle;
        loan.idle = copy;
    }
}

static void lend_environment(struct pins *pins)
{
    pins_begin(pins);
    for (char **entry = environ; is_paging() && entry && *entry; entry++)
        pins_add_string(pins, *entry);
    pthread_mutex_lock(&loan.lock);
    loan.users++;
    if (is_paged((uintptr_t)environ) && !copy_environment())
        pins->error = -ENOMEM;
    pthread_mutex_unlock(&loan.lock);
}

static void take_environment_back(struct pins *pins)
{
    pthread_mutex_lock(&loan.lock);
    if (loan.users && !--loan.users)
        drop_copies();
    pthread_mutex_unlock(&loan.lock);
    pins_end(pins);
}

void exec_note_fork(void)
{
    pthread_mutex_init(&loan.lock, NULL);
    loan.users = 0;
    drop_copies();
}

/*
 * That child also makes system calls on its parent's frames, and since glibc 2.38 it begins with no handler
 * for their traps. So each of the calls below is made on a stack that is not paged.
 */
struct spawn {
    __typeof__(posix_spawn) *real;
    bool is_searched;
    struct parcel given;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    pid_t child;
    int error;
};

static void run_spawn(void *argument)
{
    struct spawn *spawn = argument;
    posix_spawn_file_actions_t actions = spawn->actions ? *spawn->actions : (posix_spawn_file_actions_t){0};
    posix_spawnattr_t attributes = spawn->attributes ? *spawn->attributes : (posix_spawnattr_t){0};
    struct parcel parcel;
    struct pins pins;
    pid_t child = 0;

    if (!pack(&parcel, spawn->given.path, spawn->given.arguments, spawn->given.environment))
        return;
    warn_of(&parcel, spawn->is_searched);
    lend_environment(&pins);
    if (!pins.error)
        spawn->error =
            spawn->real(&child, parcel.path, &actions, &attributes, parcel.arguments, parcel.environment);
    take_environment_back(&pins);
    unpaged_unmap(parcel.memory, parcel.size);
    spawn->child = child;
}

static int perform_spawn(struct spawn *spawn, pid_t *child)
{
    if (!spawn->real)
        return ENOSYS;
    spawn->error = ENOMEM; /* unless it comes as far as the real call */
    call_on_unpaged_stack(run_spawn, spawn);
    if (!spawn->error && child)
        *child = spawn->child;
    return spawn->error;
}

#define SPAWN(name, searches)                                                                               \
    static int interposed_##name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions, \
                                 const posix_spawnattr_t *attributes, char *const *arguments,               \
                                 char *const *environment)                                                  \
    {                                                                                                       \
        struct parcel given = {path, arguments, environment, NULL, 0};                                      \
        return perform_spawn(&(struct spawn){next()->name, searches, given, actions, attributes, 0, 0},     \
                             child);                                                                        \
    }                                                                                                       \
    EXPORT(name, interposed_##name)

SPAWN(posix_spawn, false);
SPAWN(posix_spawnp, true);
SPAWN(pidfd_spawn, false); /* these two store a descriptor in `child` */
SPAWN(pidfd_spawnp, true);

struct shell {
    const char *command;
    const char *mode; /* NULL for system() */
    int status;
    FILE *stream;
};

static void run_shell(void *argument)
{
    struct shell *shell = argument;
    struct pins pins;

    lend_environment(&pins);
    pins_add_string(&pins, shell->command);
    if (pins.error)
        errno = -pins.error;
    else if (shell->mode)
        shell->stream = next()->popen(shell->command, shell->mode);
    else
        shell->status = next()->system(shell->command);
    take_environment_back(&pins);
}

static int interposed_system(const char *command)
{
    struct shell shell = {.command = command, .status = -1};

    call_on_unpaged_stack(run_shell, &shell);
    return shell.status;
}
EXPORT(system, interposed_system);

static FILE *interposed_popen(const char *command, const char *mode)
{
    struct shell shell = {.command = command, .mode = mode};

    call_on_unpaged_stack(run_shell, &shell);
    return shell.stream;
}
EXPORT(popen, interposed_popen);
