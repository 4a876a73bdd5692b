/* `quire bench`: the list of experiments. */
#include "bench/experiments.h"
#include "commands.h"

static const struct bench_experiment experiments[] = {
    {"read", bench_read, "cached and cold reads, of FILE if given, beside pread, mmap and fio", BENCH_FILE},
    {"miss", bench_miss, "misses and write pins on two threads, and what holds them up", BENCH_LIBRARY},
    {"queue", bench_queue, "reads through a queue, beside fio and io_uring", BENCH_NO_INPUT},
    {"sync", bench_sync, "writes and syncs, beside msync, fdatasync and fio", BENCH_NO_INPUT},
    {"zfod", bench_zfod, "first touches of memory, with and without idle zeroing", BENCH_NO_INPUT},
    {"swap", bench_swap, "anonymous memory of ten budgets, beside fio", BENCH_NO_INPUT},
    {"compress", bench_compress, "compressed anonymous memory, beside plain swap", BENCH_NO_INPUT},
    {"map", bench_map, "mappings and long pins, beside the kernel's mmap", BENCH_NO_INPUT},
    {"run", bench_run, "unmodified programs under quire run, beside a heap in a file", BENCH_NO_INPUT},
    {"zero", bench_zero, "reading zeros, beside /dev/zero and memset", BENCH_NO_INPUT},
    {"scan", bench_scan, "what scans and loops do to a working set", BENCH_NO_INPUT},
    {"budget", bench_budget, "shrinking a full cache, and hits and misses in a group", BENCH_NO_INPUT},
    {"forecast", bench_forecast, "what the forecast and the trace cost, and how near the forecast is",
     BENCH_NO_INPUT},
    {"md", bench_md, "memory disks over NBD, beside nbdkit's own plugins", BENCH_NO_INPUT},
};

int bench_main(int argc, char **argv)
{
    return bench_program("quire bench", experiments, COUNT_OF(experiments), argc, argv);
}
