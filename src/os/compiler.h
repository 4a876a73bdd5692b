/* What the compiler and the sanitizers need to be told. */
#ifndef QUIRE_OS_COMPILER_H
#define QUIRE_OS_COMPILER_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define HIDDEN __attribute__((visibility("hidden")))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define container_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/*
 * For thread-local data on the hit path. glibc keeps spare static TLS for dlopen(), so there it is one load
 * away. musl refuses to load such a library, but sets up every thread's dynamic TLS at once, so its way to
 * that data never allocates and is safe in a signal handler. <stdint.h> has said which this is.
 */
#ifdef __GLIBC__
#define FAST_TLS __attribute__((tls_model("initial-exec")))
#else
#define FAST_TLS
#endif

#define CACHE_LINE 64

#define load_relaxed(place) atomic_load_explicit(place, memory_order_relaxed)
#define load_acquire(place) atomic_load_explicit(place, memory_order_acquire)
#define store_relaxed(place, value) atomic_store_explicit(place, value, memory_order_relaxed)
#define store_release(place, value) atomic_store_explicit(place, value, memory_order_release)

#if defined(__SANITIZE_THREAD__)
#define UNDER_TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN 1
#endif
#endif

/*
 * racy_begin() and racy_end() bracket accesses that race by design, and whose result is checked afterwards.
 * ThreadSanitizer has no model of fences, so under it they only stop the compiler.
 */
#ifdef UNDER_TSAN
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
#define racy_begin() AnnotateIgnoreReadsBegin(__FILE__, __LINE__)
#define racy_end() AnnotateIgnoreReadsEnd(__FILE__, __LINE__)
#define fence(order) atomic_signal_fence(order)
#else
#define racy_begin() ((void)0)
#define racy_end() ((void)0)
#define fence(order) atomic_thread_fence(order)
#endif

/* Hides a length's bounds: gcc inlines a copy that it can bound as `rep movs`, at a third of libc's speed. */
static ALWAYS_INLINE size_t opaque_length(size_t length)
{
    __asm__("" : "+r"(length));
    return length;
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t clamp_u64(uint64_t value, uint64_t least, uint64_t most)
{
    return min_u64(max_u64(value, least), most);
}

static inline void atomic_raise_to(_Atomic uint64_t *place, uint64_t least)
{
    for (uint64_t seen = *place; seen < least && !atomic_compare_exchange_weak(place, &seen, least);)
        continue;
}

/* `unit` is a power of two. */
static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & ~(unit - 1);
}

static inline uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value & ~(unit - 1);
}

#endif
