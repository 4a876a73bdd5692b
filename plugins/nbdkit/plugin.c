/* The nbdkit plugin: its life from start to shutdown, and what it tells clients that it can do. */
#include "disk.h"
#include "host.h"
#include "requests.h"
#include "resize.h"
#include "stop.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

/* The largest request that the protocol expects every server to take. */
enum { MAX_REQUEST = 32 << 20 };

static struct config config;
static struct image image = {.fd = -1};
static struct disk disk;
static struct host host;
static int directory = -1; /* where nbdkit started, if a parameter depends on that */

static int take_parameter(const char *key, const char *value)
{
    return config_set(&config, key, value);
}

static int check_parameters(void)
{
    if (config_finish(&config) != 0 || host_read(&host) != 0)
        return -1;
    if (host.read_only && config.access == ACCESS_AS_ALLOWED)
        config.access = ACCESS_READ_ONLY;
    return 0;
}

static int may_write_image(void)
{
    return image_may_write(&image);
}

/* The cache opens the image again after nbdkit has changed its user, so it is that user's rights that count.
 */
static int open_image(void)
{
    if (image_open(&image, &config) != 0)
        return -1;
    if (!host_changes_identity(&host) || image.read_only)
        return 0;
    if (image.created && fchown(image.fd, host.user, host.group) != 0) {
        nbdkit_error("cannot give %s to the user of -u: %s", config.path, strerror(errno));
        return -1;
    }
    if (config.access != ACCESS_AS_ALLOWED || host_try(&host, may_write_image) == 0)
        return 0;
    image_close(&image);
    config.access = ACCESS_READ_ONLY;
    return image_open(&image, &config);
}

static int check_ready_directory(void)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", config.ready_file);
    if (access(dirname(path), W_OK | X_OK) == 0)
        return 0;
    nbdkit_error("cannot write %s: %s", config.ready_file, strerror(errno));
    return -1;
}

static int try_disk(void)
{
    if (config.ready_file && check_ready_directory() != 0)
        return -1;
    /* Whoever waits for a ready file needs no trial of the disk, unless it depends on rights not yet lost. */
    if (config.ready_file && !host_changes_identity(&host))
        return 0;
    return disk_open(&disk, &config, &image) == 0 ? disk_close(&disk) : -1;
}

/* An allocation must not wait for the kernel to write pages to this very disk. Threads and children inherit
 * it. */
static void become_io_flusher(void)
{
    if (prctl(PR_SET_IO_FLUSHER, 1, 0, 0, 0) != 0)
        nbdkit_debug("PR_SET_IO_FLUSHER needs CAP_SYS_RESOURCE: %s", strerror(errno));
}

static int keep_directory(void)
{
    directory = open(".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        nbdkit_error("cannot open the working directory: %s", strerror(errno));
    return directory < 0 ? -1 : 0;
}

/*
 * A cache does not survive nbdkit's fork into the background, but after the fork no error reaches the user.
 * So the disk is tried here, and opened again later.
 */
static int get_ready(void)
{
    int result = config_has_relative_path(&config) ? keep_directory() : 0;
    if (result == 0 && config.path)
        result = open_image();
    if (result == 0 && (result = host_try(&host, try_disk)) != 0 && host_changes_identity(&host))
        nbdkit_error(
            "the disk was tried as the user and group of -u and -g, who must be able to open its files");
    if (result == 0 && config.resize_socket)
        result = resize_listen(config.resize_socket);
    if (result != 0)
        image_discard_if_new(&image, &config);
    else if (host.user != SAME_USER)
        become_io_flusher(); /* while nbdkit still has the right to */
    return result;
}

static int open_disk(void)
{
    if (directory >= 0 && fchdir(directory) != 0)
        nbdkit_error("cannot return to the working directory: %s", strerror(errno));
    else if (disk_open(&disk, &config, &image) == 0)
        return 0;
    image_discard_if_new(&image, &config);
    return -1;
}

static int write_ready_file(void)
{
    char draft[PATH_MAX + sizeof ".new"];
    (void)snprintf(draft, sizeof draft, "%s.new", config.ready_file);
    FILE *file = fopen(draft, "wex");
    if (file) {
        (void)fprintf(file, "%" PRIu64 " %" PRIu64 "\n", disk.size, disk.budget);
        if (fclose(file) == 0 && rename(draft, config.ready_file) == 0)
            return 0;
    }
    nbdkit_error("cannot write %s: %s", draft, strerror(errno));
    if (file)
        (void)unlink(draft);
    return -1;
}

static int start_serving(void)
{
    become_io_flusher();
    if (open_disk() != 0 || stop_watch_start() != 0 || resize_start(&disk) != 0)
        return -1;
    /* Debian 12's nbdkit 1.32.5 asks to end with its parent even without --exit-with-parent. */
    if (config.outlive_parent)
        (void)prctl(PR_SET_PDEATHSIG, 0);
    return config.ready_file ? write_ready_file() : 0;
}

/* nbdkit has closed every connection. It ignores a failure here, so only ending the process can report one.
 */
static void shut_down(void)
{
    resize_end();
    if (!disk.cache)
        return;
    stop_watch_end();
    if (disk_close(&disk) != 0)
        _exit(EXIT_FAILURE);
    image_close(&image);
    if (config.ready_file)
        (void)unlink(config.ready_file);
}

static void *open_connection(int read_only)
{
    (void)read_only; /* nbdkit refuses such a connection's writes itself */
    return &disk;
}

static int64_t get_size(void *handle)
{
    return (int64_t)((const struct disk *)handle)->size;
}

static int get_block_size(void *handle, uint32_t *minimum, uint32_t *preferred, uint32_t *maximum)
{
    *minimum = 1;
    *preferred = (uint32_t)((const struct disk *)handle)->page_size;
    *maximum = MAX_REQUEST;
    return 0;
}

static int can_write(void *handle)
{
    return !((const struct disk *)handle)->read_only;
}

static int always(void *handle)
{
    (void)handle;
    return 1;
}

static int can_fua(void *handle)
{
    (void)handle;
    return NBDKIT_FUA_NATIVE;
}

static int can_cache(void *handle)
{
    (void)handle;
    return NBDKIT_CACHE_NATIVE;
}

static struct nbdkit_plugin plugin = {
    .name = "quire",
    .longname = "Quire memory disk",
    .version = QUIRE_VERSION,
    .description = "A RAM disk that spills to swap, or a bounded cache in front of an image or an NBD export",
    .config = take_parameter,
    .config_complete = check_parameters,
    .config_help = CONFIG_HELP,
    .magic_config_key = "file",
    .get_ready = get_ready,
    .after_fork = start_serving,
    .cleanup = shut_down,
    .open = open_connection,
    .get_size = get_size,
    .block_size = get_block_size,
    .can_write = can_write,
    .can_multi_conn = always, /* all connections share one object, and a flush covers all of it */
    .can_fast_zero = always,  /* it promises only a quick answer, which may be no */
    .can_fua = can_fua,
    .can_cache = can_cache,
    .pread = serve_read,
    .pwrite = serve_write,
    .flush = serve_flush,
    .trim = serve_trim,
    .zero = serve_zero,
    .extents = serve_extents,
    .cache = serve_cache,
};

NBDKIT_DLL_PUBLIC struct nbdkit_plugin *plugin_init(void);
NBDKIT_REGISTER_PLUGIN(plugin)
