#include "frame/stock.h"

void stock_put(struct stock *stock, uint32_t id)
{
    uint32_t words = load_relaxed(&stock->words);

    while (words <= id / 64 && !atomic_compare_exchange_weak(&stock->words, &words, id / 64 + 1))
        continue;
    atomic_fetch_or(&stock->bits[id / 64], UINT64_C(1) << id % 64);
    if (atomic_fetch_add(&stock->count, 1) == 0)
        store_relaxed(&stock->cursor, id / 64);
}

void stock_clear(struct stock *stock)
{
    for (uint32_t word = 0; word < stock->words; word++)
        stock->bits[word] = 0;
    stock->count = stock->cursor = 0;
}

uint32_t stock_take(struct stock *stock)
{
    uint32_t count = stock_count(stock);

    do {
        if (count == 0)
            return NO_FRAME;
    } while (!atomic_compare_exchange_weak(&stock->count, &count, count - 1));

    for (uint32_t word = load_relaxed(&stock->cursor);;
         word = word + 1 < load_relaxed(&stock->words) ? word + 1 : 0) {
        uint64_t bits = load_relaxed(&stock->bits[word]);

        while (bits) {
            if (atomic_compare_exchange_weak(&stock->bits[word], &bits, bits & (bits - 1))) {
                store_relaxed(&stock->cursor, word);
                return word * 64 + (uint32_t)__builtin_ctzll(bits);
            }
        }
    }
}
