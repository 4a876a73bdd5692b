#include "md/home.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "output.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* So that any file of any disk fits in a path, and its socket in a URI. */
enum { MAX_PARENT = 1000 };

bool is_disk_name(const char *text)
{
    size_t length = strspn(text, ALPHANUMERIC "_-.");
    return length > 0 && length <= MD_MAX_NAME && text[length] == '\0' && strchr(ALPHANUMERIC, text[0]);
}

/* Whether nobody else could swap a directory inside `path` for one of their own. */
static bool is_safe_parent(const char *path, bool may_be_shared)
{
    struct stat status;
    if (!path || path[0] != '/' || strlen(path) > MAX_PARENT || stat(path, &status) != 0 ||
        !S_ISDIR(status.st_mode))
        return false;
    bool others_write = status.st_mode & (S_IWGRP | S_IWOTH);
    if (!may_be_shared)
        return status.st_uid == geteuid() && !others_write;
    return (status.st_uid == geteuid() || status.st_uid == 0) &&
           (!others_write || (status.st_mode & S_ISVTX));
}

static struct path choose_root(void)
{
    struct path root;
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    const char *temporary = getenv("TMPDIR");
    if (is_safe_parent(runtime, false))
        (void)snprintf(root.text, sizeof root.text, "%s/quire", runtime);
    else
        (void)snprintf(root.text, sizeof root.text, "%s/quire-%u",
                       is_safe_parent(temporary, true) ? temporary : "/tmp", geteuid());
    return root;
}

static bool is_private(const struct path *root)
{
    struct stat status;
    return lstat(root->text, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

int home_root(struct path *root)
{
    *root = choose_root();
    if (mkdir(root->text, S_IRWXU) != 0 && errno != EEXIST)
        return command_error(MD_COMMAND, "cannot make %s: %s", root->text, strerror(errno));
    if (!is_private(root))
        return command_error(MD_COMMAND,
                             "%s must be a directory of your own with mode 700, and no link: mend it, or set "
                             "XDG_RUNTIME_DIR to a private directory",
                             root->text);
    return 0;
}

struct path home_file(const struct disk_home *home, const char *file)
{
    struct path path;
    (void)snprintf(path.text, sizeof path.text, "%.*s/%s/%s", 2 * MAX_PARENT, home->root.text, home->name,
                   file);
    return path;
}

static void name_home(struct disk_home *home, const char *name)
{
    (void)snprintf(home->name, sizeof home->name, "%s", name);
    home->lock = -1;
}

bool home_find(const char *text, struct disk_home *home)
{
    home->root = choose_root();
    name_home(home, text);
    return is_disk_name(text) && is_private(&home->root) && access(home_file(home, "").text, F_OK) == 0;
}

static int check_socket_fits(const struct disk_home *home)
{
    struct sockaddr_un address;
    struct path socket = home_file(home, HOME_SOCKET);
    if (strlen(socket.text) < sizeof address.sun_path)
        return 0;
    return command_error(MD_COMMAND,
                         "%s is longer than a socket's %zu bytes: shorten the name or XDG_RUNTIME_DIR",
                         socket.text, sizeof address.sun_path - 1);
}

int home_lock(const char *name, bool make, struct disk_home *home)
{
    name_home(home, name);
    if (home_root(&home->root) != 0 || (make && check_socket_fits(home) != 0))
        return EXIT_FAILURE;
    struct path directory = home_file(home, "");
    for (;;) {
        if (make && mkdir(directory.text, S_IRWXU) != 0 && errno != EEXIST)
            return command_error(MD_COMMAND, "cannot make %s: %s", directory.text, strerror(errno));
        home->lock = open(directory.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (home->lock < 0 && errno == ENOENT && make)
            continue;
        if (home->lock < 0 && errno == ENOENT)
            return command_error(MD_COMMAND, "there is no disk named %s; see `quire md list`", name);
        struct stat held;
        if (home->lock < 0 || flock(home->lock, LOCK_EX) != 0 || fstat(home->lock, &held) != 0) {
            command_error(MD_COMMAND, "cannot lock %s: %s", directory.text, strerror(errno));
            home_unlock(home);
            return EXIT_FAILURE;
        }
        /* Whoever had the lock before may have removed the directory. */
        struct stat named;
        if (stat(directory.text, &named) == 0 && named.st_ino == held.st_ino)
            return 0;
        home_unlock(home);
    }
}

void home_unlock(struct disk_home *home)
{
    if (home->lock >= 0)
        close(home->lock);
    home->lock = -1;
}

struct path socket_uri(const char *socket)
{
    struct path uri;
    char *end = stpcpy(uri.text, "nbd+unix:///?socket=");
    for (const char *at = socket; *at && end + sizeof "%00" <= uri.text + sizeof uri.text; at++) {
        if (strchr(ALPHANUMERIC "/_-.", *at))
            *end++ = *at;
        else
            end += sprintf(end, "%%%02X", (unsigned char)*at);
    }
    *end = '\0';
    return uri;
}

struct path home_uri(const struct disk_home *home)
{
    return socket_uri(home_file(home, HOME_SOCKET).text);
}

void home_clear(const struct disk_home *home)
{
    struct path fuse = home_file(home, HOME_FUSE);
    (void)umount2(fuse.text, MNT_DETACH | UMOUNT_NOFOLLOW); /* from an attach that was killed half way */
    (void)rmdir(fuse.text);
    DIR *directory = opendir(home_file(home, "").text);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        (void)unlinkat(home->lock, entry->d_name, 0);
    closedir(directory);
}

int home_remove(const struct disk_home *home)
{
    home_clear(home);
    struct path directory = home_file(home, "");
    if (rmdir(directory.text) != 0)
        return command_error(MD_COMMAND, "cannot remove %s: %s", directory.text, strerror(errno));
    return 0;
}
