// Fourier transforms: a vector's worth of signals at a time, or else one by one, if a length has a large prime factor
// or the signals are so few or so long that the lanes would stay empty or overflow the cache.
#include <math.h>

#include "plan.h"

enum { LARGEST_BUFFER = 2 << 20, SHORTEST_FOLDED = 128 };

static int64_t real_size(const Plan *plan) { return ITEMSIZE[plan->fourier.real]; }
static int64_t vector_bytes(const Plan *plan) { return plan->kernel->fourier->lanes * real_size(plan); }

// An even number of reals is transformed as half as many complex numbers.
static bool is_halved(const Plan *plan) { return plan->fourier.length < plan->fourier.order; }

// To the buffer for the input, and from it for the output.
static void copy_signals(const Tile *tile, int k, char *buffer) {
    const Plan *plan = tile->plan;
    const Operand *operand = &plan->operands[k];
    int64_t size = real_size(plan), vector = vector_bytes(plan), n = operand->size[0],
            parts = 1 + is_complex(operand->dtype);
    View given = {tile->at[k], operand->stride[0], plan->dims[0].stride[k]};
    View own = {buffer, parts == 1 && is_halved(plan) ? vector : 2 * vector, size};
    if (parts == 2 && given.row == 2 * size) {
        n *= 2, parts = 1, given.row = size, own.row = vector;
    } else if (parts == 2 && given.col == 2 * size) {
        if (k)
            plan->kernel->fourier->unzip(buffer, given, n, tile->cols);
        else
            plan->kernel->fourier->zip(given, buffer, n, tile->cols);
        return;
    }
    for (; parts; parts--, given.at += size, own.at += vector)
        plan->loops[plan->fourier.real]->move(k ? own : given, k ? given : own, n, tile->cols);
}

static void transform_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Fourier *loops = plan->kernel->fourier;
    int64_t n = plan->fourier.length, bytes = plan->scratch_bytes / 2;
    bool from_reals = !is_complex(plan->operands[1].dtype), to_reals = !is_complex(plan->operands[0].dtype);
    char *x = scratch, *out = scratch + bytes;
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        // Leftovers in idle lanes could be denormals, which are slow; and reals have no imaginary parts.
        if (tile.cols < loops->lanes || (from_reals && !is_halved(plan))) memset(x, 0, bytes);
        copy_signals(&tile, 1, x);
        if (to_reals && is_halved(plan)) loops->untangle(x, n, launch->shared, true);
        if (to_reals && !is_halved(plan)) loops->mirror(x, n);
        loops->transform(out, x, n, plan->fourier.radices, launch->shared, plan->fourier.order,
                         to_reals || plan->attributes[0]);
        if (from_reals && is_halved(plan)) loops->untangle(out, n, launch->shared, false);
        copy_signals(&tile, 0, out);
    }
}

static void run(Launch *launch) {
    launch->plan->kernel->fourier->roots(launch->shared, launch->plan->fourier.order);
    run_tasks(launch, transform_tiles, launch->plan->tiles);
}

static int64_t matrix_bytes(const Plan *plan) {
    return round_up(2 * plan->fourier.folding.rows * plan->fourier.folding.cols * real_size(plan), CACHE_LINE);
}

// Reals are transformed as complex numbers.
static void transform_signals(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const SignalLoops *loops = &plan->kernel->fourier->signal;
    const Operand *out = &plan->operands[0], *x = &plan->operands[1];
    DType type = is_complex(x->dtype) ? x->dtype : out->dtype;
    Cast widen = make_cast(plan->loops, x->dtype, type, type), narrow = make_cast(plan->loops, type, type, out->dtype);
    bool to_reals = !is_complex(out->dtype);
    View signal = {scratch, 0, ITEMSIZE[type]};
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        transfer(&widen, signal, (View){tile.at[1], 0, x->stride[0]}, 1, x->size[0]);
        if (to_reals) loops->mirror(signal.at, out->size[0]);
        loops->transform(&plan->fourier.folding, launch->shared, signal.at, scratch + matrix_bytes(plan),
                         to_reals || plan->attributes[0]);
        transfer(&narrow, (View){tile.at[0], 0, out->stride[0]}, signal, 1, out->size[0]);
    }
}

static void run_folded(Launch *launch) {
    launch->plan->kernel->fourier->signal.fill_tables(&launch->plan->fourier.folding, launch->shared, launch->scratch);
    run_tasks(launch, transform_signals, launch->plan->tiles);
}

// Returns a measure of the work for each element, or -1. The small powers of two come first, where loops are longest.
static int choose_radices(uint8_t *radices, int64_t n) {
    int twos = __builtin_ctzll(n), sum = 2 * twos;
    n >>= twos;
    if (twos == 1) *radices++ = 2, twos = 0;
    for (; twos % 3; twos -= 2) *radices++ = 4;
    for (; twos; twos -= 3) *radices++ = 8;
    for (int radix = 3; radix <= LARGEST_RADIX; radix += 2)
        for (; n % radix == 0; n /= radix) sum += *radices++ = radix;
    return n == 1 ? sum : -1;
}

// The shortest length from n on that is 4, 5 or 6 times a power of two.
static int64_t convenient_length(int64_t n) {
    int64_t unit = 1;
    while (8 * unit < n) unit *= 2;
    int64_t multiple = max(ceil_div(n, unit), 4);
    return (multiple + (multiple == 7)) * unit;
}

static void plan_folded(Plan *plan, int64_t n, bool smooth) {
    int64_t length = smooth ? n : convenient_length(2 * n - 1), rows = sqrt(length);
    while (length % rows) rows--;
    Folding *folding = &plan->fourier.folding;
    *folding = (Folding){n, rows, length / rows};
    int work = choose_radices(folding->radices[0], rows) + choose_radices(folding->radices[1], folding->cols);
    set_tiles(plan, 1, 1);
    plan->shared_bytes = plan->kernel->fourier->signal.table_bytes(folding);
    plan->scratch_bytes = 2 * matrix_bytes(plan) + round_up((4 * folding->cols + 2) * vector_bytes(plan), CACHE_LINE);
    plan->cycles = (double)plan->tiles * length * (work + 32) * (smooth ? 1 : 2) / plan->kernel->fourier->lanes;
    plan->run = run_folded;
}

static void plan_transform(Plan *plan, int64_t order, int64_t length) {
    int64_t lanes = plan->kernel->fourier->lanes;
    DType type = plan->kernel->types[0];
    plan->fourier.real = is_complex(type) ? part_type(type) : type;
    plan->fourier.order = order, plan->fourier.length = length;
    if (plan->operands[0].cast.steps || plan->operands[1].cast.steps || order > INT32_MAX) return;
    sort_dims(plan, 0);
    merge_dims(plan);
    for (int d = 1; d < plan->rank; d++)
        if (plan->dims[0].size < lanes / 2 && plan->dims[d].size > plan->dims[0].size) move_dim(plan, d, 0);
    int work = choose_radices(plan->fourier.radices, length);
    bool fills_lanes = plan->dims[0].size >= (length < order ? lanes / 4 : lanes / 2) + 1 || order < SHORTEST_FOLDED;
    if (work < 0 || !fills_lanes || 2 * length * vector_bytes(plan) > LARGEST_BUFFER) {
        plan_folded(plan, order, work >= 0);
        plan->max_threads = plan->tiles;
        return;
    }
    set_tiles(plan, 1, lanes);
    plan->shared_bytes = round_up(2 * order * real_size(plan), CACHE_LINE);
    plan->scratch_bytes = 2 * round_up(2 * (length + 1) * vector_bytes(plan), CACHE_LINE);
    plan->max_threads = plan->tiles;
    plan->cycles = (double)plan->tiles * length * (work + 16);
    plan->run = run;
}

void plan_fft(Plan *plan) { plan_transform(plan, plan->operands[0].size[0], plan->operands[0].size[0]); }

static void plan_real(Plan *plan, int64_t n, int64_t half) {
    if (half == n / 2 + 1) plan_transform(plan, n, n % 2 ? n : n / 2);
}

void plan_rfft(Plan *plan) { plan_real(plan, plan->operands[1].size[0], plan->operands[0].size[0]); }
void plan_irfft(Plan *plan) { plan_real(plan, plan->operands[0].size[0], plan->operands[1].size[0]); }
