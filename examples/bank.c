/*
 * Moves money between accounts in a page store several times the size of its cache. Kill it at any moment:
 * the next run recovers, finds that the books balance, and has every transfer that was reported as durable.
 */
#include "page_store.h"

#include <inttypes.h>
#include <stdio.h>

enum { BUDGET = 4 << 20, ACCOUNTS = 4000, TRANSFERS_PER_FLUSH = 100 };

/* Page 0 holds the number of transfers, and each later page an account. */
struct account {
    int64_t balance;
    uint64_t entries;
};

static int transfer(struct page_store *store, uint64_t number)
{
    const uint64_t dice = (number * UINT64_C(0x9e3779b97f4a7c15)) >> 16;
    const int64_t amount = (int64_t)(dice % 997);
    uint64_t *transfers = page_store_edit(store, 0);
    struct account *from = transfers ? page_store_edit(store, 1 + dice % ACCOUNTS) : NULL;
    struct account *to = from ? page_store_edit(store, 1 + dice / ACCOUNTS % ACCOUNTS) : NULL;

    if (!to)
        return -1;
    *transfers = number;
    from->balance -= amount;
    from->entries++;
    to->balance += amount;
    to->entries++;
    return page_store_commit(store);
}

static int audit(struct page_store *store, uint64_t *transfers)
{
    struct account total = {0};

    if (page_store_read(store, 0, transfers, sizeof *transfers) < 0)
        return -1;
    for (uint64_t page = 1; page <= ACCOUNTS; page++) {
        struct account account;

        if (page_store_read(store, page, &account, sizeof account) < 0)
            return -1;
        total.balance += account.balance;
        total.entries += account.entries;
    }
    if (total.balance != 0 || total.entries != 2 * *transfers) {
        fprintf(stderr,
                "bank: the books are off by %" PRId64 ", with %" PRIu64 " entries for %" PRIu64
                " transfers\n",
                total.balance, total.entries, *transfers);
        return -1;
    }
    printf("balanced after %" PRIu64 " transfers\n", *transfers);
    return 0;
}

static int run(struct page_store *store, uint64_t count)
{
    uint64_t before = 0;

    if (audit(store, &before) < 0)
        return -1;
    for (uint64_t done = 1; done <= count; done++) {
        if (transfer(store, before + done) < 0)
            return -1;
        if (done % TRANSFERS_PER_FLUSH != 0 && done < count)
            continue;
        if (page_store_flush(store) < 0)
            return -1;
        printf("durable to %" PRIu64 "\n", before + done);
        fflush(stdout);
    }
    return 0;
}

int main(int argc, char **argv)
{
    quire_cache *cache;
    uint64_t count;

    if (argc != 3 || quire_parse_size(argv[2], &count) < 0) {
        fputs("usage: bank STORE TRANSFERS\n", stderr);
        return 2;
    }
    if (quire_create(BUDGET, NULL, &cache) < 0) {
        fprintf(stderr, "bank: %s\n", quire_last_error());
        return 1;
    }
    struct page_store *store = page_store_open(cache, argv[1], 1 + ACCOUNTS);
    int result = store ? run(store, count) : -1;

    if (store && page_store_close(store) < 0)
        result = -1;
    return quire_destroy(cache) < 0 || result < 0;
}
