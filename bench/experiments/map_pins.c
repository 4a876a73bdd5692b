/* Long pins of a file of two budgets, beside the cache of whole pieces that a program would write itself. */
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "bench/experiments/fixtures.h"
#include "bench/experiments/map_patterns.h"

#define FILE_SIZE (2 * GIB)
#define PIECE (4 * MIB)

enum { PIECES_MOST = FILE_SIZE / PIECE, USES_PER_PIECE = 2 };

struct user {
    uint64_t pieces;
    uint64_t seed;
    quire_object *object; /* NULL for the slots */

    int fd;
    char *slots;
    uint64_t clock;
    struct {
        uint64_t piece, used;
    } contents[PIECES_MOST / 2];
};

/* The cube of a uniform number: an eighth of the pieces get half of the uses. They lie all over the file. */
static uint64_t next_piece(struct user *user)
{
    uint64_t draw = bench_below(&user->seed, 1 << 16);
    return (draw * draw * draw * user->pieces >> 48) * 197 % user->pieces;
}

static void use_piece(const char *bytes, uint64_t offset)
{
    for (uint64_t at = 0; at < PIECE; at += BLOCK) {
        uint64_t expected = 0;
        bench_pattern(&expected, sizeof expected, offset + at);
        if (*(const uint64_t *)(const void *)(bytes + at) != expected)
            bench_fail("a piece has the wrong bytes at offset %" PRIu64, offset + at);
    }
}

static void use_pinned(const struct user *user, uint64_t piece)
{
    struct quire_span span;
    bench_quire(quire_pin(user->object, piece * PIECE, PIECE, 0, &span));
    use_piece(span.data, piece * PIECE);
    quire_unpin(&span);
}

/* The slot that was used longest ago takes a piece that has none. */
static void use_slot(struct user *user, uint64_t piece)
{
    uint64_t slot = 0;
    bool is_hit = false;
    for (uint64_t i = 0; i < user->pieces / 2 && !is_hit; i++) {
        is_hit = user->contents[i].used && user->contents[i].piece == piece;
        if (is_hit || user->contents[i].used < user->contents[slot].used)
            slot = i;
    }
    if (!is_hit)
        bench_system(pread(user->fd, user->slots + slot * PIECE, PIECE, (off_t)(piece * PIECE)), "pread");
    user->contents[slot].piece = piece;
    user->contents[slot].used = ++user->clock;
    use_piece(user->slots + slot * PIECE, piece * PIECE);
}

static bool sample_uses(void *context, double *values)
{
    struct user *user = context;
    uint64_t uses = USES_PER_PIECE * user->pieces;
    uint64_t before = bench_device_bytes().read;
    double start = bench_now();
    for (uint64_t i = 0; i < uses; i++) {
        if (user->object)
            use_pinned(user, next_piece(user));
        else
            use_slot(user, next_piece(user));
    }
    values[0] = mib_per_second(uses * PIECE, start);
    values[1] = (double)(bench_device_bytes().read - before) * 100 / (double)(uses * PIECE);
    return true;
}

void measure_skewed_pins(struct bench *bench)
{
    uint64_t size = least_of(bench_scaled(bench, FILE_SIZE), usable_memory() / (2 * PIECE) * 2 * PIECE);
    char work[BENCH_MAX_WORK];
    if (!name_row(bench, work, "skewed 4 MiB pins of %s, in half of that", size_text(size).text))
        return;
    struct subject quire;
    int fd = bench_data_file(size);
    subject_open_file(&quire, size / 2, NULL, fd, true);
    struct user pins = {.pieces = size / PIECE, .seed = 1, .object = quire.object};
    struct user slots = {.pieces = size / PIECE,
                         .seed = 1,
                         .fd = reopen_direct(fd, O_RDONLY),
                         .slots = bench_allocate(size / 2)};
    struct bench_row row = {
        .work = work,
        .metrics = {{"rate", "MiB/s", true}, {"missed", "%", false}},
        .contenders = {{"Quire pins", sample_uses, &pins, NULL},
                       {"O_DIRECT slots", sample_uses, &slots, slots.fd < 0 ? NO_DIRECT : NULL}},
        .ratios = {{"Quire pins", "O_DIRECT slots", 0.9, 0}},
        .rounds = 5,
        .warm_up = true,
    };
    bench_measure(bench, &row);
    bench_free(slots.slots, size / 2);
    if (slots.fd >= 0)
        (void)close(slots.fd);
    subject_close(&quire);
    (void)close(fd);
}
