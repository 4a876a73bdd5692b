#include "frame/zeros.h"

#include "os/memory.h"

#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

const void *zeros_region(size_t *size)
{
    static const _Alignas(4096) char last_resort[4096];
    const void *region = os_zeros();

    *size = region ? OS_ZEROS_SIZE : sizeof last_resort;
    return region ? region : last_resort;
}

typedef uint64_t vector __attribute__((vector_size(16), aligned(1), may_alias));

bool zeros_test(const void *data, size_t size)
{
    const vector *block = data;

    for (size_t done = 0; done < size; done += 8 * sizeof *block, block += 8) {
        vector any =
            (block[0] | block[1]) | (block[2] | block[3]) | (block[4] | block[5]) | (block[6] | block[7]);

        if (any[0] | any[1])
            return false;
    }
    return true;
}

#if defined(__x86_64__)

__attribute__((target("avx"))) static void stream_avx(void *data, size_t size)
{
    for (size_t i = 0; i < size / sizeof(__m256i); i++)
        _mm256_stream_si256((__m256i *)data + i, _mm256_setzero_si256());
}

static void stream_sse2(void *data, size_t size)
{
    for (size_t i = 0; i < size / sizeof(__m128i); i++)
        _mm_stream_si128((__m128i *)data + i, _mm_setzero_si128());
}

void zeros_store_uncached(void *data, size_t size)
{
    (__builtin_cpu_supports("avx") ? stream_avx : stream_sse2)(data, size);
    _mm_sfence(); /* streaming stores are not ordered before the store that hands the frame over */
}

#else

void zeros_store_uncached(void *data, size_t size)
{
    memset(data, 0, size); /* on arm64, libc uses DC ZVA for this */
}

#endif
