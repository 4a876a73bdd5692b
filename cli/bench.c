/* `quire bench`: the list of experiments. */
#include "bench/experiments.h"
#include "commands.h"

static const struct bench_experiment experiments[] = {
    {"read", bench_read, "cached and cold reads, of FILE if given, beside pread, mmap and fio", true},
    {"sync", bench_sync, "writes and syncs, beside msync, fdatasync and fio", false},
    {"zfod", bench_zfod, "first touches of memory, with and without idle zeroing", false},
    {"swap", bench_swap, "anonymous memory of ten budgets, beside fio", false},
    {"map", bench_map, "mappings and long pins, beside the kernel's mmap", false},
    {"zero", bench_zero, "reading zeros, beside /dev/zero and memset", false},
    {"scan", bench_scan, "what scans and loops do to a working set", false},
    {"md", bench_md, "memory disks over NBD, beside nbdkit's own plugins", false},
};

int bench_main(int argc, char **argv)
{
    return bench_program("quire bench", experiments, COUNT_OF(experiments), argc, argv);
}
