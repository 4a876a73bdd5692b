/* Opening and closing objects. */
#include "access/reshape.h"
#include "api/group.h"
#include "api/holder.h"
#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* musl's O_ACCMODE includes O_PATH. */
#define BOTH_MODES (O_WRONLY | O_RDWR)
#define OPEN_FLAGS (BOTH_MODES | O_CREAT | O_EXCL | O_TRUNC | O_NOFOLLOW | O_CLOEXEC)

#define STRUCT_SIZE_MOST 4096

/* One request to open a file. */
struct opening {
    quire_cache *cache;
    const char *path;
    const char *name;
    int fd; /* the caller's, or -1 */
    int flags;
    bool has_options;
    struct quire_object_options options;
};

/* Copies a struct that starts with its size. Fields that the caller lacks are zero, and so must be those that
 * we lack. */
static int copy_sized(void *copy, size_t own_size, const void *given, const char *what)
{
    size_t size = *(const size_t *)given;

    if (size < sizeof size || size > STRUCT_SIZE_MOST || size % sizeof size)
        return error_cause(-EINVAL, "the struct_size of %s is %zu; set it to the struct's size", what, size);
    for (size_t i = own_size; i < size; i++)
        if (((const char *)given)[i])
            return error_cause(-EINVAL, "%s has fields that need a newer Quire", what);
    memcpy(copy, given, min_u64(size, own_size));
    return 0;
}

/* What all four calls check. */
static int begin(struct call *call, quire_cache *cache, const struct quire_object_options *given,
                 struct quire_object_options *options, quire_object **out)
{
    int error = call_enter(call, cache);

    if (!out)
        return error ? error : null_argument("out");
    *out = NULL;
    if (!error && given)
        error = copy_sized(options, sizeof *options, given, "the options");
    if (!error && options->map_size != QUIRE_TO_END && options->map_size > QUIRE_MAX_SIZE)
        error = error_cause(-EINVAL, "map_size is past the limit of 4 EiB");
    if (!error && options->group && group_behind(options->group)->vm != &cache->vm)
        error = error_cause(-EINVAL, "its group belongs to another cache, or has been destroyed");
    return error;
}

static int check_kind(const struct os_file_status *status)
{
    if (status->kind == OS_DIRECTORY)
        return -EISDIR;
    if (status->kind == OS_SPECIAL)
        return error_cause(
            -EINVAL, "it is a FIFO, a socket or a character device, not a regular file or a block device");
    return status->size > QUIRE_MAX_SIZE ? -EFBIG : 0;
}

static int check_conflict(const struct opening *opening, const struct holder *holder)
{
    const struct quire_object_options *options = &opening->options;
    const struct object *object = &holder->object;
    uint64_t map_size = options->map_size;

    if (!opening->has_options)
        return 0;
    if (map_size != holder->map_size &&
        (!object->window || (map_size == QUIRE_TO_END ? object->window->map_size < object_size(object)
                                                      : object->window->map_size != map_size)))
        return error_cause(-EINVAL, "it is open with another map_size; pass the same, or NULL options");
    if (group_number(object->vm, options->group) != object->group)
        return error_cause(-EINVAL, "it is open in another group; pass the same, or NULL options");
    if (options->after_read != object->hooks.after_read ||
        options->before_write != object->hooks.before_write ||
        ((options->after_read || options->before_write) && options->context != object->hooks.context))
        return error_cause(-EINVAL, "it is open with other callbacks; pass the same, or NULL options");
    return 0;
}

static bool wants_write(const struct opening *opening)
{
    return (opening->flags & O_ACCMODE) != O_RDONLY;
}

/*
 * Gives a handle on a file that is open already, if its descriptor will do. Opening and closing another would
 * end the process's locks on the file. Stores nothing if the file has to be opened.
 */
static int share_open_file(const struct opening *opening, bool *exists, quire_object **out)
{
    struct os_file_status status;
    int error = opening->fd >= 0 ? os_stat_fd(opening->fd, &status)
                                 : os_stat_path(opening->path, !(opening->flags & O_NOFOLLOW), &status);

    *exists = error != -ENOENT;
    if ((opening->flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL) ||
        (!*exists && (opening->flags & O_CREAT)))
        return 0;
    if (!error)
        error = check_kind(&status);
    if (error)
        return error;
    struct holder *holder = holder_find(opening->cache, (struct file_identity){status.device, status.inode});
    if (!holder)
        return 0;
    error = check_conflict(opening, holder);
    if (error || (wants_write(opening) && !holder->file.writable))
        return error;
    error = os_may_open(opening->path, wants_write(opening));
    return error ? error : holder_add_handle(holder, opening->flags & O_ACCMODE, out);
}

static int start_file(const struct opening *opening, int fd, const struct os_file_status *status, bool is_new,
                      quire_object **out)
{
    quire_cache *cache = opening->cache;
    int error = 0;
    struct holder *holder = holder_allocate(cache, HOLDER_FILE, opening->name, &error);

    if (!holder)
        return error;
    holder->identity = (struct file_identity){status->device, status->inode};
    holder->file.is_new = is_new;
    error = file_pager_init(&holder->file, fd, wants_write(opening), status->kind,
                            (enum choice)cache->vm.settings.direct);
    if (!error)
        error = holder_start(cache, holder, status->size, &opening->options, opening->flags & O_ACCMODE, out);
    if (error)
        holder_free(cache, holder);
    return error;
}

/* Takes over `fd`. The size is read under the open mutex, so that it is later than any last close's writes.
 */
static int adopt_descriptor(const struct opening *opening, int fd, bool is_new, quire_object **out)
{
    struct os_file_status status;
    int error = os_stat_fd(fd, &status);

    if (!error)
        error = check_kind(&status);
    struct holder *holder =
        error ? NULL : holder_find(opening->cache, (struct file_identity){status.device, status.inode});
    if (holder) {
        error = file_pager_adopt(&holder->file, fd, wants_write(opening));
        if (!error)
            error = check_conflict(opening, holder);
        return error ? error : holder_add_handle(holder, opening->flags & O_ACCMODE, out);
    }
    if (!error)
        error = start_file(opening, fd, &status, is_new, out);
    if (error)
        os_close(fd);
    return error;
}

/* O_TRUNC goes through the object, whose pages other handles may share. */
static int empty_file(quire_object **out)
{
    struct handle *handle = handle_of(*out);
    int error = handle->object->pager->is_fixed ? 0 : reshape_truncate(handle, 0);
    if (error) {
        holder_close(handle, false);
        *out = NULL;
    }
    return error;
}

static int open_shared_or_new(const struct opening *opening, quire_object **out)
{
    quire_cache *cache = opening->cache;
    bool exists = false;

    os_mutex_lock(&cache->open_mutex);
    int error = share_open_file(opening, &exists, out);
    os_mutex_unlock(&cache->open_mutex);
    if (!error && !*out) {
        int flags =
            (opening->flags & (O_CREAT | O_EXCL | O_NOFOLLOW)) | (wants_write(opening) ? O_RDWR : O_RDONLY);
        int fd = os_open(opening->path, flags, opening->options.mode ? opening->options.mode : 0666);

        if (fd == -EMFILE)
            return error_cause(fd,
                               "the process has too many open files; each takes one descriptor (ulimit -n)");
        if (fd < 0)
            return fd;
        os_mutex_lock(&cache->open_mutex);
        error = adopt_descriptor(opening, fd, !exists, out);
        os_mutex_unlock(&cache->open_mutex);
    }
    return *out && (opening->flags & O_TRUNC) ? empty_file(out) : error;
}

/* The caller's `out` is stored to only once no lock is held. */
static int open_file(const struct opening *opening, quire_object **out)
{
    quire_object *handle = NULL;
    int error = open_shared_or_new(opening, &handle);

    *out = handle;
    return error;
}

int quire_open(quire_cache *cache, const char *path, int open_flags,
               const struct quire_object_options *options, quire_object **out)
{
    char own_path[PATH_MAX];
    bool fits = path && copy_text(own_path, sizeof own_path, path);
    struct call call = {.what = "open", .name = path ? own_path : NULL};
    struct opening opening = {cache, own_path, own_path, -1, open_flags, options != NULL, {0}};
    int error = begin(&call, cache, options, &opening.options, out);

    if (!error && !path)
        error = null_argument("the path");
    if (!error && ((open_flags & ~OPEN_FLAGS) || (open_flags & BOTH_MODES) == BOTH_MODES))
        error = error_cause(-EINVAL,
                            "the flags may be one of O_RDONLY, O_WRONLY and O_RDWR, with O_CREAT, O_EXCL, "
                            "O_TRUNC, O_NOFOLLOW and O_CLOEXEC");
    if (!error && (open_flags & O_TRUNC) && !wants_write(&opening))
        error = error_cause(-EINVAL, "O_TRUNC needs O_WRONLY or O_RDWR");
    if (!error && !fits)
        error = -ENAMETOOLONG;
    return (int)call_leave(&call, error ? error : open_file(&opening, out));
}

int quire_open_fd(quire_cache *cache, int fd, const struct quire_object_options *options, quire_object **out)
{
    char path[OS_FD_PATH_SIZE];
    char name[PATH_MAX];
    struct call call = {.what = "open", .name = name};
    struct opening opening = {cache, path, name, fd, 0, options != NULL, {0}};

    os_fd_path(fd, path);
    int unnamed = os_fd_name(fd, name, sizeof name);
    if (unnamed)
        (void)snprintf(name, sizeof name, "descriptor %d", fd);
    int error = begin(&call, cache, options, &opening.options, out);
    if (error)
        return (int)call_leave(&call, error);
    int flags = os_fd_flags(fd);
    if (flags >= 0 && unnamed == -ENOENT)
        flags = error_cause(-ENOENT, "/proc is not mounted; open the file by its path");
    opening.flags = flags & BOTH_MODES;
    return (int)call_leave(&call, flags < 0 ? flags : open_file(&opening, out));
}

/* With no table, anonymous memory. */
static int open_unnamed(quire_cache *cache, const struct quire_pager *table, void *context, uint64_t size,
                        const struct quire_object_options *options, quire_object **out)
{
    quire_object *handle = NULL;
    char name[64];
    int error = 0;

    if (size > QUIRE_MAX_SIZE)
        return error_cause(size > INT64_MAX ? -EINVAL : -EFBIG,
                           "%" PRIu64 " bytes is past the limit of 4 EiB", size);
    if (table)
        (void)snprintf(name, sizeof name, "the pager with context %p", context);
    struct holder *holder = holder_allocate(cache, table ? HOLDER_PAGER : HOLDER_ANONYMOUS,
                                            table ? name : "anonymous memory", &error);
    if (!holder)
        return error;
    if (table)
        user_pager_init(&holder->user, table, context, size, &cache->vm);
    error = holder_start(cache, holder, size, options, table && !table->write ? O_RDONLY : O_RDWR, &handle);
    if (error)
        holder_free(cache, holder);
    *out = handle;
    return error;
}

int quire_open_anonymous(quire_cache *cache, uint64_t size, const struct quire_object_options *options,
                         quire_object **out)
{
    struct call call = {.what = "open anonymous memory"};
    struct quire_object_options copy = {0};
    int error = begin(&call, cache, options, &copy, out);

    return (int)call_leave(&call, error ? error : open_unnamed(cache, NULL, NULL, size, &copy, out));
}

int quire_open_pager(quire_cache *cache, const struct quire_pager *pager, void *context, uint64_t size,
                     const struct quire_object_options *options, quire_object **out)
{
    struct call call = {.what = "open a pager"};
    struct quire_object_options copy = {0};
    struct quire_pager table = {0};
    int error = begin(&call, cache, options, &copy, out);

    if (!error)
        error = pager ? copy_sized(&table, sizeof table, pager, "the pager") : null_argument("the pager");
    if (!error && !table.read)
        error = null_argument("its read function");
    return (int)call_leave(&call, error ? error : open_unnamed(cache, &table, context, size, &copy, out));
}

int quire_close(quire_object *object)
{
    struct call call = {.what = "close"};
    int error = call_enter_handle(&call, handle_of(object), ACCESS_ANY);

    return (int)call_leave(&call, error ? error : holder_close(handle_of(object), true));
}

int quire_abandon(quire_object *object)
{
    struct call call = {.what = "abandon"};
    int error = call_enter_handle(&call, handle_of(object), ACCESS_ANY);

    return (int)call_leave(&call, error ? error : holder_close(handle_of(object), false));
}
