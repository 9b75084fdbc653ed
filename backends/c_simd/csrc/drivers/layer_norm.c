// The gradients of layer_norm. Blocks of rows, which the plan fixes, sum those of the weight and the bias apart, and
// the blocks are then added by halves. So the result is the same for any number of threads.
#include "plan.h"

enum { X_GRAD, WEIGHT_GRAD, BIAS_GRAD, GRAD, X, WEIGHT, EPS };
enum { FEWEST_ROWS = 32, MOST_BLOCKS = 512, SCRATCH_ROWS = 5, LANES_AT_ONCE = 64 };

static int64_t itemsize(const Plan *plan) { return ITEMSIZE[plan->kernel->types[0]]; }
static int64_t row_length(const Plan *plan) { return plan->operands[X].size[1]; }
static int64_t row_bytes(const Plan *plan) { return round_up(row_length(plan) * itemsize(plan), CACHE_LINE); }
static bool is_narrow(const Plan *plan) { return row_length(plan) <= NARROW_NORM && plan->operands[X].size[0] >= 16; }
static int64_t block_rows(const Plan *plan) {
    int64_t rows = ceil_div(plan->operands[X].size[0], MOST_BLOCKS);
    return is_narrow(plan) ? round_up(rows, LANES_AT_ONCE) : max(rows, FEWEST_ROWS);
}
static int64_t block_count(const Plan *plan) { return ceil_div(plan->operands[X].size[0], block_rows(plan)); }
static char *block_sums(const Launch *launch, int64_t block) {
    return launch->shared + 2 * block * row_bytes(launch->plan);
}

// A row of a matrix, or the whole of a vector.
static View row_of(const Launch *launch, int k, int64_t row) {
    const Operand *operand = &launch->plan->operands[k];
    bool matrix = operand->size[1];
    return (View){launch->data[k] + matrix * row * operand->stride[0], 0, operand->stride[matrix]};
}

static void *read_row(const Launch *launch, int k, int64_t row, int64_t n, void *buffer) {
    const Plan *plan = launch->plan;
    return staged(&plan->operands[k].cast, dense(buffer, n, itemsize(plan)), row_of(launch, k, row), 1, n).at;
}

static void write_row(const Launch *launch, int k, int64_t row, const void *values) {
    const Plan *plan = launch->plan;
    int64_t n = row_length(plan);
    transfer(&plan->operands[k].cast, row_of(launch, k, row), dense(values, n, itemsize(plan)), 1, n);
}

static void process_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    int64_t n = row_length(plan), pitch = row_bytes(plan), rows = block_rows(plan);
    double eps;
    Row row = {.out = scratch, .scratch = scratch + pitch, .n = n, .k = n, .attributes = plan->attributes};
    row.others[1] = read_row(launch, WEIGHT, 0, n, scratch + 2 * pitch);
    row.others[2] = read_row(launch, EPS, 0, 1, &eps);
    for (int64_t block = first; block < last; block++) {
        row.second_out = memset(block_sums(launch, block), 0, 2 * pitch);
        for (int64_t r = block * rows; r < min((block + 1) * rows, plan->operands[X].size[0]); r++) {
            row.x = read_row(launch, GRAD, r, n, scratch + 3 * pitch);
            row.others[0] = read_row(launch, X, r, n, scratch + 4 * pitch);
            plan->kernel->row.run(&row);
            write_row(launch, X_GRAD, r, row.out);
        }
    }
}

static View columns_of(const Launch *launch, int k, int64_t row) {
    const Operand *operand = &launch->plan->operands[k];
    return shifted((View){launch->data[k], operand->stride[1], operand->stride[0]}, 0, row);
}

// Narrow rows are taken side by side.
static void process_narrow_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    int64_t n = row_length(plan), size = itemsize(plan), rows = block_rows(plan), bytes = n * LANES_AT_ONCE * size;
    double eps;
    Columns all = {.n = n, .k = n, .attributes = plan->attributes};
    for (int k = 0; k < 3; k++) all.of[k] = dense(scratch + k * bytes, LANES_AT_ONCE, size);
    all.of[3].at = read_row(launch, WEIGHT, 0, n, scratch + 3 * bytes);
    all.of[4].at = read_row(launch, EPS, 0, 1, &eps);
    for (int64_t block = first; block < last; block++) {
        all.of[5].at = memset(block_sums(launch, block), 0, 2 * row_bytes(plan));
        int64_t end = min((block + 1) * rows, plan->operands[X].size[0]);
        for (int64_t r = block * rows; r < end; r += LANES_AT_ONCE) {
            all.lanes = min(end - r, LANES_AT_ONCE);
            exchange_columns(&plan->operands[GRAD].cast, all.of[1], columns_of(launch, GRAD, r), n, all.lanes);
            exchange_columns(&plan->operands[X].cast, all.of[2], columns_of(launch, X, r), n, all.lanes);
            plan->kernel->row.across(&all);
            exchange_columns(&plan->operands[X_GRAD].cast, columns_of(launch, X_GRAD, r), all.of[0], n, all.lanes);
        }
    }
}

static void run(Launch *launch) {
    const Plan *plan = launch->plan;
    int64_t blocks = block_count(plan), n = row_length(plan);
    MapLoop *add = plan->loops[plan->kernel->types[0]]->add;
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining && !launch->fault; next_tile(&tile)) {
        memcpy(launch->data, tile.at, sizeof tile.at);
        run_tasks(launch, is_narrow(plan) ? process_narrow_blocks : process_blocks, blocks);
        for (int64_t gap = 1; gap < blocks; gap *= 2)
            for (int64_t block = 0; block + gap < blocks; block += 2 * gap)
                add(block_sums(launch, block), block_sums(launch, block), block_sums(launch, block + gap), NULL, 2 * n);
        write_row(launch, WEIGHT_GRAD, 0, launch->shared);
        write_row(launch, BIAS_GRAD, 0, launch->shared + n * itemsize(plan));
    }
}

void plan_layer_norm_backward(Plan *plan) {
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    plan->shared_bytes = 2 * block_count(plan) * row_bytes(plan);
    plan->scratch_bytes = (is_narrow(plan) ? 3 * LANES_AT_ONCE + 1 : SCRATCH_ROWS) * row_bytes(plan);
    plan->max_threads = block_count(plan);
    plan->cycles = plan->batch * plan->operands[X].size[0] *
                   (row_length(plan) * (plan->kernel->cost / 8.0) + 200 * !is_narrow(plan));
    plan->run = run;
}
