/* Clocks, and what the kernel counts about this process. */
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "bench/harness.h"

#define HUGE_PAGE (2 * MIB)
enum { RUSAGE_BLOCK = 512 };

static double seconds_on(clockid_t clock)
{
    struct timespec time;
    (void)clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double bench_now(void)
{
    return seconds_on(CLOCK_MONOTONIC);
}

double bench_cpu_time(void)
{
    return seconds_on(CLOCK_PROCESS_CPUTIME_ID);
}

void bench_sleep(double seconds)
{
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

unsigned bench_cores(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (unsigned)CPU_COUNT(&allowed) : 1;
}

struct bench_io bench_device_bytes(void)
{
    struct rusage usage;
    bench_system(getrusage(RUSAGE_SELF, &usage), "getrusage");
    return (struct bench_io){(uint64_t)usage.ru_inblock * RUSAGE_BLOCK,
                             (uint64_t)usage.ru_oublock * RUSAGE_BLOCK};
}

uint64_t bench_memory(void)
{
    static const char *const fields[] = {"VmRSS:", "VmPTE:"};
    FILE *status = fopen("/proc/self/status", "re");
    if (!status)
        bench_fail("/proc/self/status: %s", strerror(errno));
    uint64_t total = 0;
    char line[256];
    while (fgets(line, sizeof line, status)) {
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            if (strncmp(line, fields[i], strlen(fields[i])) == 0)
                total += strtoull(line + strlen(fields[i]), NULL, 10) * KIB;
        }
    }
    (void)fclose(status);
    return total;
}

static size_t whole_huge_pages(size_t size)
{
    return (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

void *bench_allocate(size_t size)
{
    size_t length = whole_huge_pages(size);
    char *region = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED)
        bench_fail("cannot allocate %s: %s", size_text(size).text, strerror(errno));
    size_t lead = -(uintptr_t)region % HUGE_PAGE;
    if (lead)
        (void)munmap(region, lead);
    (void)munmap(region + lead + length, HUGE_PAGE - lead);
    (void)madvise(region + lead, length, MADV_HUGEPAGE);
    return memset(region + lead, 0, length);
}

void bench_free(void *memory, size_t size)
{
    if (memory)
        (void)munmap(memory, whole_huge_pages(size));
}
