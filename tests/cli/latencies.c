/* The benchmarks' histogram of latencies. */
#include "bench/experiments/latencies.h"
#include "support/support.h"

TEST(a_quantile_is_high_by_less_than_a_hundredth)
{
    static const double units[] = {1e-6, 1e-3, 1};
    static const unsigned ranks[] = {1, 500, 990, 999, 1000};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        struct latencies latencies = {0};
        for (unsigned rank = 1000; rank > 0; rank--)
            latencies_add(&latencies, rank * units[i]);
        expect(latencies.longest == 1000 * units[i]);
        for (size_t j = 0; j < COUNT_OF(ranks); j++) {
            double exact = ranks[j] * units[i];
            double found = latencies_quantile(&latencies, (ranks[j] - 0.5) / 1000);
            expect(exact <= found && found < 1.01 * exact);
        }
    }
}
