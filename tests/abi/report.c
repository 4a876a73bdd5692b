/* Prints a new cache's JSON report, which names every counter and setting. */
#include <quire.h>
#include <stdio.h>

int main(void)
{
    static char report[1 << 16];
    quire_cache *cache;

    if (quire_create(16 << 20, NULL, &cache) < 0 ||
        quire_report(cache, QUIRE_FORMAT_JSON, report, sizeof report) < 0 || quire_destroy(cache) < 0) {
        fprintf(stderr, "%s\n", quire_last_error());
        return 1;
    }
    puts(report);
    return 0;
}
