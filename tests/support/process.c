/* What /proc says about this process. */
#include "support/support.h"

#include <dirent.h>
#include <sys/prctl.h>

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#endif

const char *instrumentation(void)
{
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
    return "ASan";
#elif defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
    return "TSan";
#else
    /* qemu-user hides seccomp from its guest. */
    return prctl(PR_GET_SECCOMP) < 0 ? "emulation" : NULL;
#endif
}

bool is_emulated(void)
{
    return instrumentation() && strcmp(instrumentation(), "emulation") == 0;
}

void require_true_faults(void)
{
    if (is_emulated())
        skip_because(
            "qemu-user cannot queue a signal with a fault's code, nor say whether a fault was a store");
}

void require_plain_process(void)
{
    if (instrumentation())
        skip_because("%s adds memory and threads of its own", instrumentation());
}

uint64_t proc_number(const char *path, const char *name, int base)
{
    char key[64];
    char *text = file_text(path);

    (void)snprintf(key, sizeof key, "\n%s:", name);
    expect_text(text, key);
    uint64_t value = strtoull(strstr(text, key) + strlen(key), NULL, base);

    free(text);
    return value;
}

static uint64_t status_bytes(const char *name)
{
    return proc_number("/proc/self/status", name, 10) * KIB;
}

uint64_t footprint_start(void)
{
    int fd = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);

    /* proc(5): "5" resets this process's peak resident size. */
    if (fd < 0 || write(fd, "5", 1) != 1)
        skip_because("the peak resident size cannot be reset: %s", strerror(errno));
    close(fd);
    return status_bytes("VmRSS") + status_bytes("VmPTE");
}

uint64_t footprint_peak(void)
{
    return status_bytes("VmHWM") + status_bytes("VmPTE");
}

uint64_t footprint_lap(void)
{
    uint64_t peak = footprint_peak();

    footprint_start();
    return peak;
}

size_t each_entry(const char *directory, void (*visit)(const char *name, void *context), void *context)
{
    DIR *stream = opendir(directory);
    size_t count = 0;

    expect(stream);
    for (const struct dirent *entry = readdir(stream); entry; entry = readdir(stream)) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (visit)
            visit(entry->d_name, context);
        count++;
    }
    closedir(stream);
    return count;
}

static void count_unless_kernels(const char *thread, void *count)
{
    char path[64];
    char name[16] = "";

    (void)snprintf(path, sizeof path, "/proc/self/task/%s/comm", thread);
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0) /* it has just ended */
        return;
    *(size_t *)count += read(fd, name, sizeof name - 1) > 0 && strncmp(name, "iou-wrk-", 8) != 0;
    close(fd);
}

size_t count_own_threads(void)
{
    size_t count = 0;

    each_entry("/proc/self/task", count_unless_kernels, &count);
    return count;
}

void close_all_from(int first)
{
    for (int fd = (int)proc_number("/proc/self/status", "FDSize", 10) - 1; fd >= first; fd--)
        close(fd);
}
