// Pooling and its gradients. A task stages a tile of windows, and what they cover, with several planes side by side.
//
// For a gradient, a task owns the elements from where its first window starts to where the next tile's does. It also
// goes through the earlier windows that reach them, so each is summed by one thread, in the order of the windows.
#include "plan.h"

enum { TILE_BYTES = 32 << 10, WIDEST_BYTES = 512 };

static int64_t itemsize(const Plan *plan) { return ITEMSIZE[plan->kernel->types[1]]; }

// Whether an operand has an element for each one of the volume, and not for each window.
static bool is_volume(const Plan *plan, int k) { return plan->kernel->cores[k][0] == 'd'; }

// How many windows start before one, and end no earlier than it starts.
static int64_t overlap(const Axis *axis) { return (extent(axis) - 1) / axis->stride; }

static Interval between(int64_t first, int64_t last, int64_t size) {
    first = clamp(first, 0, size);
    return (Interval){first, clamp(last, first, size) - first};
}

// Finds what a tile covers. For a gradient that includes what it owns, and the earlier windows are added to it.
static void cover(const Plan *plan, Pool *pool, Interval owned[BOX_RANK]) {
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) {
        const Axis *axis = &pool->axes[dim];
        Interval *windows = &pool->windows[dim];
        int64_t last = windows->first + windows->count, size = pool->volume[dim];
        int64_t end = reach(axis, last - 1, axis->taps - 1) + 1;
        owned[dim] = *windows;
        if (is_volume(plan, 0)) {
            owned[dim] =
                between(reach(axis, windows->first, 0), last < axis->windows ? reach(axis, last, 0) : size, size);
            end = max(end, owned[dim].first + owned[dim].count);
            *windows = between(windows->first - overlap(axis), last, last);
        }
        pool->covered[dim] = between(reach(axis, windows->first, 0), end, size);
    }
}

static Box operand_box(const Tile *planes, int k, const Interval ranges[BOX_RANK]) {
    Box box = {planes->at[k], {planes->cols, 1, 1}, {planes->plan->dims[0].stride[k]}};
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++) {
        box.size[dim] = ranges[dim].count;
        box.stride[dim] = planes->plan->operands[k].stride[dim - DEPTH_DIM];
        box.at += ranges[dim].first * box.stride[dim];
    }
    return box;
}

static Box staged_box(const Plan *plan, const Pool *pool, int k, const Interval ranges[BOX_RANK]) {
    Box box = {pool->at[k], {pool->planes, 1, 1}, {itemsize(plan)}};
    for (int64_t dim = WIDTH_DIM, bytes = pool->planes * itemsize(plan); dim >= DEPTH_DIM; dim--) {
        box.stride[dim] = bytes;
        bytes *= box.size[dim] = ranges[dim].count;
    }
    return box;
}

static void pool_tile(const Tile *planes, Pool *pool) {
    const Plan *plan = planes->plan;
    Interval owned[BOX_RANK];
    cover(plan, pool, owned);
    for (int k = 1; k < plan->count; k++) {
        const Interval *ranges = is_volume(plan, k) ? pool->covered : pool->windows;
        Box from = operand_box(planes, k, ranges), to = staged_box(plan, pool, k, ranges);
        transfer_box(&plan->operands[k].cast, &to, &from);
    }
    const Interval *ranges = is_volume(plan, 0) ? pool->covered : pool->windows;
    Box out = operand_box(planes, 0, owned), results = staged_box(plan, pool, 0, ranges);
    if (is_volume(plan, 0)) memset(results.at, 0, results.size[DEPTH_DIM] * results.stride[DEPTH_DIM]);
    plan->kernel->pooling->run(pool);
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++)
        results = narrowed(results, dim, owned[dim].first - ranges[dim].first, owned[dim].count);
    transfer_box(&plan->operands[0].cast, &out, &results);
}

static void pool_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    Pool pool = {plan->pool.axes, .volume = plan->pool.volume};
    for (int k = 0; k < plan->count; scratch += plan->pool.bytes[k++]) pool.at[k] = scratch;
    int64_t tiles = tile_count(pool.axes);
    for (int64_t task = first; task < last; task++) {
        Tile planes;
        seek_tile(&planes, launch, task / tiles, task / tiles + 1);
        locate_tile(pool.windows, pool.axes, task % tiles);
        pool.planes = planes.cols;
        pool_tile(&planes, &pool);
    }
}

static void run(Launch *launch) {
    run_tasks(launch, pool_tiles, launch->plan->tiles * tile_count(launch->plan->pool.axes));
}

static void pool_planes(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Operand *out = &plan->operands[0], *x = &plan->operands[1];
    const Axis *height = &plan->pool.axes[HEIGHT_DIM], *width = &plan->pool.axes[WIDTH_DIM];
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile))
        for (int64_t i = 0; i < tile.cols; i++)
            plan->kernel->pooling->adjoining((View){shifted(tile_view(&tile, 0), 0, i).at, out->stride[1]},
                                             (View){shifted(tile_view(&tile, 1), 0, i).at, x->stride[1]},
                                             height->windows, width->windows, height->taps, width->taps);
}

static void run_planes(Launch *launch) { run_tasks(launch, pool_planes, launch->plan->tiles); }

static bool windows_adjoin(const Plan *plan) {
    const Axis *axes = plan->pool.axes;
    for (int dim = DEPTH_DIM; dim < BOX_RANK; dim++)
        if (axes[dim].stride != axes[dim].taps || axes[dim].padding || axes[dim].dilation > 1 ||
            axes[dim].windows * axes[dim].taps > plan->pool.volume[dim])
            return false;
    for (int k = 0; k < plan->count; k++)
        if (plan->operands[k].cast.steps || plan->operands[k].stride[2] != itemsize(plan)) return false;
    return plan->pool.volume[DEPTH_DIM] == 1 && (axes[WIDTH_DIM].taps == 2 || axes[WIDTH_DIM].taps == 4) &&
           axes[WIDTH_DIM].windows * itemsize(plan) >= CACHE_LINE;
}

// Divisors are converted for the loops, and positions from them.
static void adapt_casts(Plan *plan) {
    DType type = plan->kernel->types[1];
    if (plan->kernel->types[0] == INT64)
        plan->operands[0].cast = make_cast(plan->loops, type == FLOAT32 ? INT32 : INT64, INT64, INT64);
    if (plan->kernel->types[2] == INT32)
        plan->operands[2].cast = make_cast(plan->loops, plan->operands[2].dtype, INT32, type);
}

void plan_pool(Plan *plan) {
    int volume = !is_volume(plan, 0), windows = !volume;
    sort_dims(plan, 0);
    merge_dims(plan);
    int64_t size = itemsize(plan);
    set_tiles(plan, 1, (plan->dims[0].stride[volume] == size ? WIDEST_BYTES : CACHE_LINE) / size);

    int64_t places[2] = {1, 1}, elements = 1, budget = TILE_BYTES / size / plan->cols; // of windows, and of the volume
    double taps = 1;
    plan->pool.axes[SAMPLE] = (Axis){.windows = 1, .tile = 1};
    for (int dim = WIDTH_DIM; dim >= DEPTH_DIM; dim--) {
        Axis *axis = &plan->pool.axes[dim];
        int d = dim - DEPTH_DIM;
        int64_t length = plan->pool.volume[dim] = plan->operands[volume].size[d];
        if (!read_axis(axis, plan->attributes, dim, plan->operands[windows].size[d], plan->attributes[9 + d]) ||
            axis->taps < 1)
            return;
        // No tile is so short that it does little but what its neighbours do again.
        axis->tile = even_share(axis->windows, max(budget / places[1] / axis->stride, 4 * overlap(axis)));
        int64_t most = min(axis->tile + overlap(axis), axis->windows);
        int64_t beyond = max(length - reach(axis, axis->windows, 0), 0);
        places[0] *= most;
        places[1] *= min(most * axis->stride + extent(axis) + beyond, length);
        elements *= length;
        taps *= (double)axis->windows * min(axis->taps, length);
    }
    if (plan->kernel->pooling->adjoining && windows_adjoin(plan)) {
        set_tiles(plan, 1, TILE_BYTES / size / elements);
        plan->max_threads = plan->tiles;
        plan->cycles = plan->batch * (elements * size / 8.0 + 20);
        plan->run = run_planes;
        return;
    }
    if (plan->kernel->pooling->finds_positions && size == 4 && elements > INT32_MAX) return;
    adapt_casts(plan);
    for (int k = 0; k < plan->count; k++) {
        plan->pool.bytes[k] = round_up(places[is_volume(plan, k)] * plan->cols * size, CACHE_LINE) + CACHE_LINE;
        plan->scratch_bytes += plan->pool.bytes[k];
    }
    plan->max_threads = plan->tiles * tile_count(plan->pool.axes);
    plan->cycles =
        plan->tiles * ((taps + elements) * plan->kernel->cost * ceil_div(plan->cols * size, CACHE_LINE) + 500);
    plan->run = run;
}
