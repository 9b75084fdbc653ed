// interpolate and its gradients. A task is a block of points; for the gradients it is all the points of one volume, so
// that each element is summed by one thread, in order.
#include "plan.h"

enum { BLOCK = 1024, CACHED_BYTES = 1 << 20 };
enum { SPARSE = 16 }; // elements of a channel for each point, above which moving the channels last does not pay

static bool is_backward(const Plan *plan) { return plan->outputs > 1; }

// The positions of the operands. The values are the result, or else its gradient.
enum { X_GRAD, WEIGHTS_GRAD, GRAD };
static int values_of(const Plan *plan) { return is_backward(plan) ? GRAD : 0; }
static int x_of(const Plan *plan) { return values_of(plan) + 1; }
static int places_of(const Plan *plan) { return values_of(plan) + 2; }

// Or else coordinates, in the position of the places.
static bool has_taps(const Plan *plan) { return plan->count > places_of(plan) + 1; }
static int64_t axis_count(const Plan *plan) { return plan->operands[places_of(plan)].size[!has_taps(plan)]; }
static int64_t tap_count(const Plan *plan) { return has_taps(plan) ? plan->operands[places_of(plan)].size[1] : 2; }
static int64_t point_count(const Plan *plan) { return plan->operands[values_of(plan)].size[1]; }
static int64_t block_count(const Plan *plan) { return is_backward(plan) ? 1 : ceil_div(point_count(plan), BLOCK); }

static View view_of(const Tile *volume, int k) {
    return (View){volume->at[k], volume->plan->operands[k].stride[0], volume->plan->operands[k].stride[1]};
}

static void process_blocks(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Operand *x = &plan->operands[x_of(plan)];
    int64_t blocks = block_count(plan), size = ITEMSIZE[x->dtype];
    int64_t bytes = x->size[0] * x->size[1] * x->size[2] * x->size[3] * size;
    for (int64_t task = first; task < last; task++) {
        Tile volume;
        seek_tile(&volume, launch, task / blocks, plan->tiles);
        Grid grid = {volume.at[x_of(plan)], view_of(&volume, places_of(plan)), view_of(&volume, plan->count - 1)};
        grid.values = transposed(view_of(&volume, values_of(plan)));
        grid.values.row = size;
        grid.coordinates = grid.places, grid.aligned = plan->attributes[0];
        grid.axes = axis_count(plan), grid.taps = tap_count(plan), grid.channels = x->size[3];
        grid.first = task % blocks * BLOCK;
        grid.last = blocks == 1 ? point_count(plan) : min(grid.first + BLOCK, point_count(plan));
        for (int axis = 0; axis < grid.axes; axis++)
            grid.sizes[axis] = x->size[2 - axis], grid.strides[axis] = x->stride[2 - axis] / size;
        grid.channel_stride = x->stride[3] / size;
        if (is_backward(plan))
            grid.x_grad = memset(volume.at[X_GRAD], 0, bytes), grid.weights_grad = view_of(&volume, WEIGHTS_GRAD);
        // A volume that fits the cache, and will mostly be read, is fetched faster in order.
        if (!grid.first && bytes <= min(CACHED_BYTES, point_count(plan) * CACHE_LINE)) prefetch(grid.x, bytes);
        plan->kernel->grid(&grid);
    }
}

static void run(Launch *launch) { run_tasks(launch, process_blocks, launch->plan->max_threads); }

// Whether so many core dimensions, up to the one that is `last`, are dense.
static bool is_dense_along(const Operand *operand, int last, int rank) {
    for (int64_t d = last, bytes = ITEMSIZE[operand->dtype]; d > last - rank; bytes *= operand->size[d--])
        if (operand->size[d] > 1 && operand->stride[d] != bytes) return false;
    return true;
}

// What is declined here comes back as a contiguous copy.
static bool lies_ready(const Plan *plan, int k) {
    const Operand *operand = &plan->operands[k];
    const int64_t *size = operand->size;
    int rank = strlen(plan->kernel->cores[k]);
    if (operand->cast.steps) return false;
    if (rank < 4) return is_dense_along(operand, rank - 1, k == places_of(plan) && !has_taps(plan) ? 2 : 1);
    // Places and offsets must be exact in 32 bits.
    double reach = 0;
    for (int d = 0; d < 3; d++) reach += (size[d] - 1.0) * operand->stride[d] / ITEMSIZE[operand->dtype];
    if (max(size[0], max(size[1], size[2])) > 1 << 24 || reach > INT32_MAX) return false;
    bool reads_little = size[3] <= 2 || size[0] * size[1] * size[2] > SPARSE * point_count(plan);
    return is_backward(plan) ? is_dense_along(operand, 3, 4) : reads_little || is_dense_along(operand, 3, 1);
}

void plan_grid(Plan *plan) {
    int64_t axes = axis_count(plan), taps = tap_count(plan), channels = plan->operands[x_of(plan)].size[3];
    if (axes < 2 || axes > 3 || taps > MOST_CORNERS) return;
    int64_t corners = taps * taps * (axes == 3 ? taps : 1);
    for (int k = 0; k < plan->count; k++)
        if (corners > MOST_CORNERS || !lies_ready(plan, k)) return;
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    plan->max_threads = plan->tiles * block_count(plan);
    plan->cycles = (double)plan->batch * point_count(plan) * corners * (channels + 16) * (plan->kernel->cost / 8.0);
    plan->run = run;
}
