#include "run/divide.h"

#include "run/layout.h"

uint64_t divide_floor(const struct ledger *ledger)
{
    /* The library needs 64 pages, and the rest pay for the compressor's work areas. */
    return most(UINT64_C(4) << 20, 80 * ledger->page_size);
}

/* Max-min fairness: those that want less than an even part get it, and the others share the rest evenly. */
uint64_t divide_target(const struct ledger *ledger, const struct seat *seat)
{
    for (uint64_t level = 0;;) {
        uint64_t left = ledger->memory;
        uint64_t all = 0;
        uint64_t unmet = 0;

        for (uint32_t i = 0; i < ledger->seats_used; i++) {
            const struct seat *other = &ledger->seats[i];

            all += other->is_taken;
            if (other->is_taken && other->wanted > level)
                unmet++;
            else if (other->is_taken)
                left -= least(left, other->wanted);
        }
        /* What nobody wants is handed out too, so that growth need not wait for a round. */
        if (!unmet)
            return seat->wanted + left / most(all, 1);
        if (left / unmet <= level)
            return least(seat->wanted, level);
        level = left / unmet;
    }
}

uint64_t divide_grant(const struct ledger *ledger, const struct seat *seat)
{
    uint64_t left = ledger->memory;

    for (uint32_t i = 0; i < ledger->seats_used; i++) {
        if (ledger->seats[i].is_taken && &ledger->seats[i] != seat)
            left -= least(left, ledger->seats[i].granted);
    }
    return most(least(divide_target(ledger, seat), most(left, seat->granted)), divide_floor(ledger));
}
