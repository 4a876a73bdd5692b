/* `quire bench`: the list of experiments. */
#include "bench/experiments.h"
#include "commands.h"

static const struct bench_experiment experiments[] = {
    {"zero", bench_zero, "reading zeros, beside /dev/zero and memset", false},
#ifdef HAVE_BENCH_SCAN_C
    {"scan", bench_scan, "what scans and loops do to a working set", false},
#endif
#ifdef HAVE_BENCH_MD_C
    {"md", bench_md, "memory disks over NBD, beside nbdkit's own plugins", false},
#endif
};

int bench_main(int argc, char **argv)
{
    return bench_program("quire bench", experiments, COUNT_OF(experiments), argc, argv);
}
