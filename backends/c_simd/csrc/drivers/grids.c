// interpolate and its gradients. A task is a block of points; for the gradients it is all the blocks of one volume, so
// that each element is summed by one thread, in order.
#include "plan.h"

static bool is_backward(const Plan *plan) { return plan->outputs > 1; }
static int64_t itemsize(const Plan *plan) { return ITEMSIZE[plan->kernel->types[0]]; }

// The positions of the operands. The values are the result, or else its gradient.
enum { X_GRAD, WEIGHTS_GRAD, GRAD };
static int values_of(const Plan *plan) { return is_backward(plan) ? GRAD : 0; }
static int x_of(const Plan *plan) { return plan->count - 3; }
static int places_of(const Plan *plan) { return plan->count - 2; }
static int weights_of(const Plan *plan) { return plan->count - 1; }

static int64_t block_count(const Plan *plan) { return ceil_div(plan->operands[places_of(plan)].size[2], GRID_POINTS); }
static int64_t table_bytes(const Plan *plan) {
    const Operand *places = &plan->operands[places_of(plan)];
    return places->size[0] * places->size[1] * GRID_POINTS * itemsize(plan);
}

// Reads or writes a block of an operand that has a row for each tap of each axis.
static void exchange_table(const Tile *volume, int k, const Grid *grid, void *table, int64_t first) {
    const Plan *plan = volume->plan;
    const Operand *operand = &plan->operands[k];
    for (int axis = 0; axis < grid->axes; axis++) {
        View theirs = {volume->at[k] + axis * operand->stride[0], operand->stride[1], operand->stride[2]};
        View ours = shifted(dense(table, GRID_POINTS, itemsize(plan)), axis * grid->taps, 0);
        theirs = shifted(theirs, 0, first);
        bool output = k < plan->outputs;
        transfer(&operand->cast, output ? theirs : ours, output ? ours : theirs, grid->taps, grid->points);
    }
}

static void process_block(const Tile *volume, int64_t block, char *scratch) {
    const Plan *plan = volume->plan;
    const Operand *x = &plan->operands[x_of(plan)], *places = &plan->operands[places_of(plan)];
    const Operand *values = &plan->operands[values_of(plan)];
    int64_t first = block * GRID_POINTS, bytes = table_bytes(plan), size = itemsize(plan);
    Grid grid = {volume->at[x_of(plan)], scratch, scratch + bytes, scratch + 3 * bytes, volume->at[X_GRAD],
                 scratch + 2 * bytes};
    grid.axes = places->size[0], grid.taps = places->size[1];
    grid.points = min(places->size[2] - first, GRID_POINTS), grid.channels = x->size[3];
    for (int axis = 0; axis < grid.axes; axis++)
        grid.sizes[axis] = x->size[2 - axis], grid.strides[axis] = x->stride[2 - axis] / size;
    exchange_table(volume, places_of(plan), &grid, grid.places, first);
    exchange_table(volume, weights_of(plan), &grid, grid.weights, first);
    View theirs = shifted((View){volume->at[values_of(plan)], values->stride[1], values->stride[0]}, first, 0);
    View ours = dense(grid.values, grid.channels, size);
    if (is_backward(plan)) transfer(&values->cast, ours, theirs, grid.points, grid.channels);
    plan->kernel->grid(&grid);
    if (is_backward(plan))
        exchange_table(volume, WEIGHTS_GRAD, &grid, grid.weights_grad, first);
    else
        transfer(&values->cast, transposed(theirs), transposed(ours), grid.channels, grid.points);
}

static void process_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    int64_t blocks = block_count(launch->plan);
    Tile volume;
    seek_tile(&volume, launch, first / blocks, launch->plan->tiles);
    for (int64_t block = first % blocks; first < last; first++) {
        process_block(&volume, block, scratch);
        if (++block == blocks) block = 0, next_tile(&volume);
    }
}

static void process_volumes(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const int64_t *sizes = plan->operands[X_GRAD].size;
    Tile volume;
    for (seek_tile(&volume, launch, first, last); volume.remaining; next_tile(&volume)) {
        memset(volume.at[X_GRAD], 0, sizes[0] * sizes[1] * sizes[2] * sizes[3] * itemsize(plan));
        for (int64_t block = 0; block < block_count(plan); block++) process_block(&volume, block, scratch);
    }
}

static void run(Launch *launch) {
    run_tasks(launch, is_backward(launch->plan) ? process_volumes : process_blocks, launch->plan->max_threads);
}

static bool is_dense_volume(const Operand *volume) {
    for (int64_t d = 3, bytes = ITEMSIZE[volume->dtype]; d >= 0; bytes *= volume->size[d--])
        if (volume->size[d] > 1 && volume->stride[d] != bytes) return false;
    return !volume->cast.steps;
}

void plan_grid(Plan *plan) {
    const Operand *x = &plan->operands[x_of(plan)], *places = &plan->operands[places_of(plan)];
    int64_t axes = places->size[0], taps = places->size[1], channels = x->size[3];
    if (axes < 2 || axes > 3 || taps > MOST_CORNERS) return;
    int64_t corners = taps * taps * (axes == 3 ? taps : 1);
    if (corners > MOST_CORNERS || !is_dense_volume(x) || (is_backward(plan) && !is_dense_volume(plan->operands)))
        return;
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    // A whole vector may be stored at the last of the values.
    plan->scratch_bytes = 3 * table_bytes(plan) + GRID_POINTS * channels * itemsize(plan) + CACHE_LINE;
    plan->max_threads = plan->tiles * (is_backward(plan) ? 1 : block_count(plan));
    plan->cycles = (double)plan->batch * places->size[2] * corners * (channels + 16) * (plan->kernel->cost / 8.0);
    plan->run = run;
}
