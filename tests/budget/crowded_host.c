/*
 * Usage: crowded_host LIMIT SETTINGS
 * A program with a full cache, whose own heap grows to 70% of its memory limit at 100 MiB/s and is then
 * freed.
 */
#include <quire.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define MIB (UINT64_C(1) << 20)
#define MEBIBYTE_TIME 10000000L
#define PATIENCE_STEPS 6000

static quire_cache *cache;
static quire_object *object;

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "crowded_host: %s: %s\n", what, quire_last_error());
        exit(EXIT_FAILURE);
    }
}

static uint64_t counter(const char *name)
{
    uint64_t value = 0;

    require(quire_counter(cache, name, &value) == 0, name);
    return value;
}

static int read_store(void *context, const struct iovec *iov, int count, uint64_t offset)
{
    (void)context;
    (void)offset;
    for (int i = 0; i < count; i++)
        memset(iov[i].iov_base, 1, iov[i].iov_len);
    return 0;
}

static void read_through(uint64_t bytes)
{
    char byte = 0;

    for (uint64_t at = 0; at < bytes; at += counter("page_size"))
        require(quire_read(object, &byte, 1, at) == 1 && byte == 1, "a read");
}

static void say(const char *when)
{
    printf("%s: budget_now %" PRIu64 " MiB, resident %" PRIu64 " MiB\n", when, counter("budget_now") / MIB,
           counter("resident_pages") * counter("page_size") / MIB);
    fflush(stdout);
}

static void await_turn(struct timespec *due)
{
    due->tv_sec += (due->tv_nsec + MEBIBYTE_TIME) / 1000000000L;
    due->tv_nsec = (due->tv_nsec + MEBIBYTE_TIME) % 1000000000L;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, due, NULL);
}

static void grow_heap(char *heap, uint64_t size)
{
    struct timespec start;
    struct timespec due;

    clock_gettime(CLOCK_MONOTONIC, &start);
    due = start;
    for (uint64_t at = 0; at < size; at += 4096) {
        heap[at] = 1;
        if (at % MIB == 0)
            await_turn(&due);
    }
    clock_gettime(CLOCK_MONOTONIC, &due);
    printf("the heap grew at %.0f MiB/s\n",
           (double)size / MIB /
               ((double)(due.tv_sec - start.tv_sec) + (double)(due.tv_nsec - start.tv_nsec) / 1e9));
}

int main(int argc, char **argv)
{
    static const struct quire_pager pager = {.struct_size = sizeof pager, .read = read_store};
    uint64_t limit = 0;
    struct timespec due;

    require(argc == 3 && quire_parse_size(argv[1], &limit) == 0, "usage: crowded_host LIMIT SETTINGS");
    require(quire_create(limit / 4 * 3, argv[2], &cache) == 0 &&
                quire_open_pager(cache, &pager, NULL, limit, NULL, &object) == 0,
            "setting up");
    read_through(limit);
    say("full");

    uint64_t size = limit / 10 * 7;
    char *heap = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(heap != MAP_FAILED, "mmap");
    grow_heap(heap, size);
    read_through(limit / 2);
    say("beside the heap");
    require(counter("budget_now") < limit - size, "the cache has not made way");

    munmap(heap, size);
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (int step = 0; step < PATIENCE_STEPS && counter("budget_now") < counter("budget"); step++)
        await_turn(&due);
    read_through(limit);
    say("after the heap");
    require(counter("budget_now") == counter("budget"), "the cache has not grown back");
    require(quire_close(object) == 0 && quire_destroy(cache) == 0, "ending");
    return EXIT_SUCCESS;
}
