/*
 * Usage: test_loaded LIBRARY
 * Loads the library with dlopen(), and uses it from a thread that is older than that and from one that is
 * newer. It links nothing of Quire's, and so none of the tests' support.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <quire.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))
#define CALL(function) (__extension__(__typeof__(&(function))) find(#function))

enum { BUDGET = 4 << 20, SIZE = 4 * BUDGET, STEP = 4096 };

static void *library;
static quire_cache *cache;
static pthread_barrier_t loaded;

static _Noreturn void fail(const char *condition)
{
    const char *cause = dlerror();

    (void)fprintf(stderr, "not true: %s\n%s\n", condition, cause ? cause : "");
    _Exit(EXIT_FAILURE);
}

static void *find(const char *name)
{
    void *function = dlsym(library, name);

    REQUIRE(function);
    return function;
}

/* Stores more than the budget and reads it back, then meets an error whose message is this thread's own. */
static void *use(void *name)
{
    quire_object *object = NULL;

    REQUIRE(CALL(quire_open_anonymous)(cache, SIZE, NULL, &object) == 0);
    for (uint64_t offset = STEP; offset < SIZE; offset += STEP)
        REQUIRE(CALL(quire_write)(object, &offset, sizeof offset, offset) == sizeof offset);
    for (uint64_t offset = 0, word = 0; offset < SIZE; offset += STEP)
        REQUIRE(CALL(quire_read)(object, &word, sizeof word, offset) == sizeof word && word == offset);
    REQUIRE(CALL(quire_close)(object) == 0);

    REQUIRE(CALL(quire_open)(cache, name, O_RDONLY, NULL, &object) == -ENOTDIR);
    REQUIRE(strstr(CALL(quire_last_error)(), name) && strstr(CALL(quire_last_error)(), "Not a directory"));
    return NULL;
}

static void *wait_then_use(void *name)
{
    (void)pthread_barrier_wait(&loaded);
    return use(name);
}

int main(int argc, char **argv)
{
    static char older_name[] = "/dev/null/older";
    static char newer_name[] = "/dev/null/newer";
    pthread_t older;
    pthread_t newer;

    REQUIRE(argc == 2 && pthread_barrier_init(&loaded, NULL, 2) == 0);
    REQUIRE(pthread_create(&older, NULL, wait_then_use, older_name) == 0);
    library = dlopen(argv[1], RTLD_NOW);
    REQUIRE(library);
    REQUIRE(CALL(quire_create)(BUDGET, NULL, &cache) == 0);

    (void)pthread_barrier_wait(&loaded);
    REQUIRE(pthread_create(&newer, NULL, use, newer_name) == 0);
    REQUIRE(pthread_join(older, NULL) == 0 && pthread_join(newer, NULL) == 0);
    REQUIRE(strcmp(CALL(quire_last_error)(), "") == 0);
    REQUIRE(CALL(quire_destroy)(cache) == 0 && dlclose(library) == 0);
    return EXIT_SUCCESS;
}
