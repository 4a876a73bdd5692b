#include "host.h"

#include <getopt.h>
#include <grp.h>
#include <nbdkit-plugin.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* The three that matter, and all that take a value, which might look like one of them. */
static const char short_options[] = "-D:e:g:i:p:P:rt:u:U:";
static const struct option long_options[] = {
    {"read-only", no_argument, NULL, 'r'},
    {"readonly", no_argument, NULL, 'r'},
    {"user", required_argument, NULL, 'u'},
    {"group", required_argument, NULL, 'g'},
    {"debug", required_argument, NULL, 0},
    {"export-name", required_argument, NULL, 0},
    {"exportname", required_argument, NULL, 0},
    {"filter", required_argument, NULL, 0},
    {"pid-file", required_argument, NULL, 0},
    {"pidfile", required_argument, NULL, 0},
    {"run", required_argument, NULL, 0},
    {"selinux-label", required_argument, NULL, 0},
    {"tls", required_argument, NULL, 0},
    {"tls-certificates", required_argument, NULL, 0},
    {"tls-psk", required_argument, NULL, 0},
    {"unix", required_argument, NULL, 0},
    {0},
};

/* As in nbdkit, a name goes before a number. */
static int set_user(struct host *host, const char *name)
{
    const struct passwd *entry = getpwnam(name);
    if (!entry)
        return nbdkit_parse_unsigned("user", name, &host->user);
    host->user = entry->pw_uid;
    return 0;
}

static int set_group(struct host *host, const char *name)
{
    const struct group *entry = getgrnam(name);
    if (!entry)
        return nbdkit_parse_unsigned("group", name, &host->group);
    host->group = entry->gr_gid;
    return 0;
}

static int read_options(struct host *host, int count, char **words)
{
    const int nbdkit_optind = optind;
    const int nbdkit_opterr = opterr;
    int result = 0;

    optind = opterr = 0;
    for (int option;
         result == 0 && (option = getopt_long(count, words, short_options, long_options, NULL)) != -1;) {
        if (option == 'r')
            host->read_only = true;
        else if (option == 'u')
            result = set_user(host, optarg);
        else if (option == 'g')
            result = set_group(host, optarg);
    }
    optind = nbdkit_optind;
    opterr = nbdkit_opterr;
    return result;
}

/* `line` is `length` bytes of words, each ended by a NUL. */
static int read_words(struct host *host, char *line, size_t length)
{
    char **words = calloc(length + 1, sizeof *words);
    if (!words) {
        nbdkit_error("no memory for nbdkit's command line");
        return -1;
    }
    int count = 0;
    for (size_t at = 0; at < length; at += strlen(line + at) + 1)
        words[count++] = line + at;
    int result = read_options(host, count, words);
    free(words);
    return result;
}

/* Gives what was read with a NUL after it, for free(), or NULL. */
static char *read_whole(FILE *file, size_t *length)
{
    char *text = NULL;
    FILE *copy = open_memstream(&text, length);
    if (!copy)
        return NULL;
    for (int byte; (byte = getc(file)) != EOF;)
        (void)putc(byte, copy);
    if (fclose(copy) == 0 && !ferror(file))
        return text;
    free(text);
    return NULL;
}

int host_read(struct host *host)
{
    *host = (struct host){.user = SAME_USER, .group = SAME_GROUP};
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file) /* without /proc no image can be served, and the other stores take no lock */
        return 0;
    size_t length = 0;
    char *line = read_whole(file, &length);
    if (!line)
        nbdkit_error("cannot read nbdkit's command line: %s", strerror(errno));
    (void)fclose(file);
    int result = line ? read_words(host, line, length) : -1;
    free(line);
    return result;
}

bool host_changes_identity(const struct host *host)
{
    return host->user != SAME_USER || host->group != SAME_GROUP;
}

static int change_identity(const struct host *host)
{
    if ((host->group == SAME_GROUP || (setgid(host->group) == 0 && setgroups(1, &host->group) == 0)) &&
        (host->user == SAME_USER || setuid(host->user) == 0))
        return 0;
    nbdkit_error("cannot take the identity that -u and -g ask for: %s", strerror(errno));
    return -1;
}

int host_try(const struct host *host, int (*trial)(void))
{
    if (!host_changes_identity(host))
        return trial();
    pid_t child = fork();
    if (child == 0)
        _exit(change_identity(host) == 0 && trial() == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) {
        nbdkit_error("cannot try the disk as the user or group of -u and -g: %s", strerror(errno));
        return -1;
    }
    return status == 0 ? 0 : -1;
}
