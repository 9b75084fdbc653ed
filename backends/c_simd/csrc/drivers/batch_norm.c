// batch_norm, group_norm and their gradients: a pass that sums each channel, and a pass that maps it. Between the two,
// the channels of a group share their sums.
//
// Given enough channels, a task makes both passes over a band of them, and the second finds its data in the cache.
// Otherwise the rows are cut into blocks, which the plan fixes, and whose sums are added in order.
#include <math.h>

#include "plan.h"

enum { OUT, MEAN, VARIANCE, X, WEIGHT, BIAS };                                                // forward
enum { WEIGHT_GRAD = 1, BIAS_GRAD, GRAD, SAVED_X, SAVED_WEIGHT, SAVED_MEAN, SAVED_VARIANCE }; // backward
enum { ENOUGH_BANDS = 8, BLOCK_LENGTH = 32768, FEWEST_ROWS = 64, MOST_BLOCKS = 64, SAMPLES = 16 };

// The work is held in rows of a double for each channel. SUMS and PRODUCTS come again for each further block.
enum { PIVOTS, SLOPES, SHIFTS, GAINS, SUMS, PRODUCTS };

static bool is_backward(const Plan *plan) { return plan->kernel->cores[SAVED_X][1]; }
static int64_t channel_count(const Plan *plan) { return plan->operands[OUT].size[1]; }
static int64_t group_size(const Plan *plan) { return max(plan->attributes[0], 1); }
static int64_t band_count(const Plan *plan) { return ceil_div(channel_count(plan), plan->norm.band); }
static double population(const Plan *plan) { return plan->operands[OUT].size[0] * plan->operands[OUT].size[2]; }

// Some channels that are worked on together.
typedef struct {
    const Launch *launch;
    int64_t first, count;
    char *const *data; // of its element of the batch
    double *rows;
    int64_t pitch;
} Band;

static Band find_band(const Launch *launch, int64_t index) {
    int64_t width = launch->plan->norm.band, first = index * width;
    return (Band){launch, first, min(width, channel_count(launch->plan) - first), launch->data};
}

// One whose work is in the shared memory.
static Band shared_band(const Launch *launch, int64_t index) {
    Band band = find_band(launch, index);
    band.rows = (double *)launch->shared + band.first, band.pitch = channel_count(launch->plan);
    return band;
}

static double *work_row(Band band, int64_t row) { return band.rows + row * band.pitch; }

// Reads or writes the band's part of an operand with an element for each channel. eps has one for all.
static double *exchange(Band band, int k, double *values) {
    const Plan *plan = band.launch->plan;
    const Operand *operand = &plan->operands[k];
    View theirs = {band.data[k] + band.first * operand->stride[0], 0, operand->stride[0]};
    View ours = dense(values, band.count, sizeof(double));
    bool output = k < plan->outputs;
    transfer(&operand->cast, output ? theirs : ours, output ? ours : theirs, 1, band.count);
    return values;
}

static Slab find_slab(Band band, int64_t block) {
    const Plan *plan = band.launch->plan;
    const Operand *out = &plan->operands[OUT];
    int64_t n = out->size[0], s = out->size[2], blocks = plan->norm.blocks, row = block * n / blocks;
    int64_t offset = row * out->stride[0] + band.first * out->stride[1];
    char *const *data = band.data;
    bool backward = is_backward(plan);
    return (Slab){data[OUT] + offset,
                  data[backward ? SAVED_X : X] + offset,
                  backward ? data[GRAD] + offset : NULL,
                  .channels = band.count,
                  .rows = (block + 1) * n / blocks - row,
                  .cols = s == 1 ? band.count : s,
                  .pitch = channel_count(plan) * s,
                  .across = s == 1,
                  work_row(band, PIVOTS),
                  work_row(band, SLOPES),
                  work_row(band, SHIFTS),
                  work_row(band, GAINS),
                  .ahead = s > 1 && blocks == 1 && n * s * band.count <= BLOCK_LENGTH ? s * band.count : 0};
}

static void sum_block(Band band, int64_t block) {
    double *sums = memset(work_row(band, SUMS + 2 * block), 0, band.count * sizeof(double));
    double *products = memset(work_row(band, PRODUCTS + 2 * block), 0, band.count * sizeof(double));
    Slab slab = find_slab(band, block);
    band.launch->plan->kernel->channels.sum(&slab, sums, products);
}

static void map_block(Band band, int64_t block) {
    Slab slab = find_slab(band, block);
    band.launch->plan->kernel->channels.map(&slab);
}

static void add_blocks(Band band) {
    for (int64_t row = SUMS + 2; row < SUMS + 2 * band.launch->plan->norm.blocks; row++) {
        double *total = work_row(band, SUMS + (row - SUMS) % 2), *part = work_row(band, row);
        for (int64_t i = 0; i < band.count; i++) total[i] += part[i];
    }
}

// Gives each channel the mean of its group's values. The band holds whole groups.
static double *pooled(Band band, double *values) {
    int64_t size = group_size(band.launch->plan);
    for (double *group = values; size > 1 && group < values + band.count; group += size) {
        double sum = 0;
        for (int64_t i = 0; i < size; i++) sum += group[i];
        for (int64_t i = 0; i < size; i++) group[i] = sum / size;
    }
    return values;
}

// The loops subtract a pivot of their own type.
static double representable(const Plan *plan, double x) { return plan->kernel->types[0] == FLOAT32 ? (float)x : x; }

// Deviations are taken from the mean if that is known, and otherwise from that of a few elements.
static void choose_pivots(Band band) {
    const Plan *plan = band.launch->plan;
    double *pivots = work_row(band, PIVOTS);
    if (is_backward(plan)) {
        exchange(band, SAVED_MEAN, pivots);
        return;
    }
    const Operand *x = &plan->operands[X];
    for (int64_t i = 0, size = group_size(plan); i < band.count; i += size) {
        double origin = 0, sum = 0;
        for (int64_t j = 0; j < SAMPLES; j++) {
            const char *at = band.data[X] + j * x->size[0] / SAMPLES * x->stride[0] +
                             (band.first + i + j * size / SAMPLES) * x->stride[1] +
                             j * x->size[2] / SAMPLES * x->stride[2];
            double value = x->dtype == FLOAT32 ? *(const float *)at : *(const double *)at;
            if (!j) origin = value;
            sum += value - origin;
        }
        for (int64_t j = i; j < i + size; j++) pivots[j] = representable(plan, origin + sum / SAMPLES);
    }
}

// If a pivot is more than a standard deviation from the mean, the variance would lose digits. Then all of the band's
// move to their means, and it must be summed again.
static bool move_pivots(Band band) {
    const Plan *plan = band.launch->plan;
    if (is_backward(plan)) return false;
    double *sums = pooled(band, work_row(band, SUMS)), *squares = pooled(band, work_row(band, PRODUCTS));
    double *pivots = work_row(band, PIVOTS), count = population(plan);
    bool far = false;
    for (int64_t i = 0, size = group_size(plan); i < band.count; i += size)
        far |= sums[i] * (sums[i] / count) > squares[i] / 2;
    for (int64_t i = 0; i < band.count && far; i++) pivots[i] = representable(plan, pivots[i] + sums[i] / count);
    return far;
}

static void conclude_forward(Band band, double eps) {
    double *slopes = exchange(band, WEIGHT, work_row(band, SLOPES));
    double *shifts = exchange(band, BIAS, work_row(band, SHIFTS));
    double *means = pooled(band, work_row(band, SUMS)), *variances = pooled(band, work_row(band, PRODUCTS));
    double *pivots = work_row(band, PIVOTS), count = population(band.launch->plan);
#pragma omp simd
    for (int64_t i = 0; i < band.count; i++) {
        double offset = means[i] / count, variance = variances[i] / count - offset * offset;
        means[i] = pivots[i] + offset;
        variances[i] = variance < 0 ? 0 : variance;
        slopes[i] /= sqrt(variances[i] + eps);
        shifts[i] -= offset * slopes[i];
    }
    exchange(band, MEAN, means);
    exchange(band, VARIANCE, variances);
}

static void conclude_backward(Band band, double eps) {
    double *gains = exchange(band, SAVED_WEIGHT, work_row(band, GAINS));
    double *slopes = exchange(band, SAVED_VARIANCE, work_row(band, SLOPES));
    double *bias_grad = work_row(band, SUMS), *weight_grad = work_row(band, PRODUCTS);
    double *shifts = work_row(band, SHIFTS), share = 1 / population(band.launch->plan);
#pragma omp simd
    for (int64_t i = 0; i < band.count; i++) {
        slopes[i] = 1 / sqrt(slopes[i] + eps);
        weight_grad[i] *= slopes[i];
    }
    exchange(band, WEIGHT_GRAD, weight_grad);
    exchange(band, BIAS_GRAD, bias_grad);
    for (int64_t i = 0; i < band.count; i++) weight_grad[i] *= gains[i] * share, bias_grad[i] *= gains[i] * share;
    pooled(band, weight_grad), pooled(band, bias_grad);
    for (int64_t i = 0; i < band.count; i++) {
        double r = slopes[i];
        gains[i] *= r;
        slopes[i] = -r * r * weight_grad[i];
        shifts[i] = -r * bias_grad[i];
    }
}

// From the sums to the small outputs, and the coefficients of the map.
static void conclude(Band band) {
    double eps;
    exchange((Band){band.launch, 0, 1, band.data}, band.launch->plan->count - 1, &eps);
    (is_backward(band.launch->plan) ? conclude_backward : conclude_forward)(band, eps);
}

static void process_bands(Launch *launch, int64_t first, int64_t last, char *scratch) {
    int64_t bands = band_count(launch->plan);
    Tile tile;
    for (int64_t task = first; task < last; task++) {
        if (task == first || task % bands == 0) seek_tile(&tile, launch, task / bands, launch->plan->tiles);
        Band band = find_band(launch, task % bands);
        band.data = tile.at, band.rows = (double *)scratch, band.pitch = band.count;
        choose_pivots(band);
        sum_block(band, 0);
        if (move_pivots(band)) sum_block(band, 0);
        conclude(band);
        map_block(band, 0);
    }
}

static void sum_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    int64_t bands = band_count(launch->plan);
    for (int64_t task = first; task < last; task++) sum_block(shared_band(launch, task % bands), task / bands);
}

static void map_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    int64_t bands = band_count(launch->plan);
    for (int64_t task = first; task < last; task++) map_block(shared_band(launch, task % bands), task / bands);
}

static void process_blocks(Launch *launch) {
    Band all = shared_band(launch, 0);
    all.count = all.pitch;
    choose_pivots(all);
    for (int pass = 0; pass == 0 || (pass == 1 && move_pivots(all)); pass++) {
        run_tasks(launch, sum_blocks, launch->plan->max_threads);
        if (launch->fault) return;
        add_blocks(all);
    }
    conclude(all);
    run_tasks(launch, map_blocks, launch->plan->max_threads);
}

static void run_bands(Launch *launch) { run_tasks(launch, process_bands, launch->plan->max_threads); }

static void run_blocks(Launch *launch) {
    Tile tile;
    for (seek_tile(&tile, launch, 0, launch->plan->tiles); tile.remaining && !launch->fault; next_tile(&tile)) {
        memcpy(launch->data, tile.at, sizeof tile.at);
        process_blocks(launch);
    }
}

static bool is_dense_cube(const Operand *cube) {
    for (int64_t d = 2, bytes = ITEMSIZE[cube->dtype]; d >= 0; bytes *= cube->size[d--])
        if (cube->size[d] > 1 && cube->stride[d] != bytes) return false;
    return !cube->cast.steps;
}

void plan_batch_norm(Plan *plan) {
    DType type = plan->kernel->types[0];
    for (int k = 0; k < plan->count; k++) {
        Operand *operand = &plan->operands[k];
        if (operand->size[2]) {
            if (!is_dense_cube(operand)) return;
        } else if (k < plan->outputs) {
            operand->cast = make_cast(plan->loops, FLOAT64, type, type);
        } else {
            operand->cast = make_cast(plan->loops, operand->dtype, type, FLOAT64);
        }
    }
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    int64_t n = plan->operands[OUT].size[0], c = channel_count(plan), s = plan->operands[OUT].size[2];
    plan->norm.band = s == 1 ? MOST_CHANNELS : clamp(BLOCK_LENGTH / 4 / (n * s), 1, MOST_CHANNELS);
    int64_t group = group_size(plan);
    if (c % group) return;
    if (group <= plan->norm.band)
        plan->norm.band -= plan->norm.band % group;
    else if (s > 1 && plan->batch * (c / group) >= ENOUGH_BANDS)
        plan->norm.band = group;
    int64_t blocks = min(n * s * min(c, plan->norm.band) / BLOCK_LENGTH, s == 1 ? n / FEWEST_ROWS : n);
    plan->norm.blocks = plan->batch * band_count(plan) < ENOUGH_BANDS ? clamp(blocks, 1, MOST_BLOCKS) : 1;
    plan->cycles = plan->batch * c * (n * s * (plan->kernel->cost / 8.0) + 100);
    if (plan->norm.blocks == 1 && plan->norm.band % group == 0) {
        plan->scratch_bytes = round_up((PRODUCTS + 1) * plan->norm.band * sizeof(double), CACHE_LINE);
        plan->max_threads = plan->tiles * band_count(plan);
        plan->run = run_bands;
        return;
    }
    plan->shared_bytes = round_up((SUMS + 2 * plan->norm.blocks) * c * sizeof(double), CACHE_LINE);
    plan->max_threads = band_count(plan) * plan->norm.blocks;
    plan->run = run_blocks;
}
