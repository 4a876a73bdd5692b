// Quire's pin and unpin, beside lookup and release in RocksDB's HyperClockCache. Both are shared libraries
// here, and both keep their pages on huge pages.
#include <array>
#include <cstring>
#include <memory>

#include <quire.h>
#include <rocksdb/cache.h>
#include <unistd.h>

#include "bench/harness.h"

namespace
{

constexpr uint64_t data_size = 512 * MIB;
constexpr uint64_t lookups_per_sample = 400000;
constexpr size_t page_size = 4096;
constexpr size_t read_size = 64;

struct Caches {
    uint64_t size;
    uint64_t lookups;
    uint64_t seed;
    bool read; // copy 64 bytes out of each page, or only hold it
    quire_object *object;
    std::shared_ptr<rocksdb::Cache> clock;
};

// HyperClockCache takes keys of exactly 16 bytes: here, a file's number and a page's.
struct Key {
    uint64_t file;
    uint64_t page;

    rocksdb::Slice slice() const
    {
        return {reinterpret_cast<const char *>(this), sizeof *this};
    }
};

// Times `visit(offset, out)` at random offsets, and checks the last bytes that it copied.
template <typename Visit> double time_lookups(Caches &caches, Visit visit)
{
    std::array<char, read_size> bytes{};
    char *out = caches.read ? bytes.data() : nullptr;
    const uint64_t slots = caches.size / read_size;
    uint64_t seed = bench_random(&caches.seed);
    uint64_t offset = 0;
    const double start = bench_now();
    for (uint64_t left = caches.lookups; left > 0; left--) {
        offset = bench_below(&seed, slots) * read_size;
        visit(offset, out);
        bench_keep(out);
    }
    const double seconds = bench_now() - start;

    std::array<char, read_size> expected{};
    bench_pattern(expected.data(), read_size, offset);
    if (caches.read && bytes != expected)
        bench_fail("a cache returned the wrong bytes");
    return seconds * 1e9 / static_cast<double>(caches.lookups);
}

bool sample_quire(void *context, double *values)
{
    Caches &caches = *static_cast<Caches *>(context);
    const uint64_t device_before = bench_device_bytes().read;
    values[0] = time_lookups(caches, [object = caches.object](uint64_t offset, char *out) {
        quire_span span;
        const int result = quire_pin(object, offset, read_size, 0, &span);
        if (result != 0)
            bench_quire(result);
        if (out)
            std::memcpy(out, span.data, read_size);
        quire_unpin(&span);
    });
    return bench_device_bytes().read == device_before;
}

bool sample_clock(void *context, double *values)
{
    Caches &caches = *static_cast<Caches *>(context);
    values[0] = time_lookups(caches, [clock = caches.clock.get()](uint64_t offset, char *out) {
        const Key key{1, offset / page_size};
        rocksdb::Cache::Handle *handle = clock->Lookup(key.slice());
        if (!handle)
            bench_fail("HyperClockCache dropped a page that it had room for");
        if (out)
            std::memcpy(out, static_cast<const char *>(clock->Value(handle)) + offset % page_size, read_size);
        clock->Release(handle);
    });
    return true;
}

void measure(struct bench *bench, Caches &caches, const char *work, bool read, double target)
{
    caches.read = read;
    bench_row row{};
    row.work = work;
    row.metrics[0] = {"time", "ns", false};
    row.contenders[0] = {"Quire pin", sample_quire, &caches, nullptr};
    row.contenders[1] = {"HyperClockCache", sample_clock, &caches, nullptr};
    row.ratios[0] = {"Quire pin", "HyperClockCache", target, 0};
    row.rounds = 21;
    row.warm_up = true;
    bench_measure(bench, &row);
}

void compare(struct bench *bench)
{
    Caches caches{
        bench_scaled(bench, data_size), bench_scaled(bench, lookups_per_sample), 1, false, nullptr, nullptr};
    const uint64_t budget = caches.size + caches.size / 4;
    quire_cache *cache = nullptr;
    const int fd = bench_data_file(caches.size);
    bench_quire(quire_create(budget, nullptr, &cache));
    bench_quire(quire_open_fd(cache, fd, nullptr, &caches.object));
    close(fd);

    // One read warms Quire's cache and gives the other its pages.
    char *pages = static_cast<char *>(bench_allocate(caches.size));
    bench_quire(quire_read(caches.object, pages, caches.size, 0));
    caches.clock = rocksdb::HyperClockCacheOptions(budget, page_size).MakeSharedCache();
    for (uint64_t page = 0; page < caches.size / page_size; page++) {
        const Key key{1, page};
        const rocksdb::Status status = caches.clock->Insert(key.slice(), pages + page * page_size, page_size,
                                                            [](const rocksdb::Slice &, void *) {});
        if (!status.ok())
            bench_fail("HyperClockCache: %s", status.ToString().c_str());
    }

    measure(bench, caches, "pin and unpin", false, 2.5);
    measure(bench, caches, "pin, read 64 B, unpin", true, 3.5);

    caches.clock.reset();
    bench_free(pages, caches.size);
    bench_quire(quire_close(caches.object));
    bench_quire(quire_destroy(cache));
}

} // namespace

int main(int argc, char **argv)
{
    static const bench_experiment experiment = {"rocksdb", compare, "pins, beside RocksDB's HyperClockCache",
                                                BENCH_NO_INPUT};
    return finish_output("quire-bench-rocksdb",
                         bench_program("quire-bench-rocksdb", &experiment, 1, argc, argv));
}
