// Reductions. The reduced dimension is cut into segments, and those by halves into leaves. The cuts depend on the
// layout alone, so the rounding error grows with log n, and the result is the same for any number of threads.
#include "plan.h"

enum {
    BUFFER_BYTES = 16384,
    LEAF_ROWS = 64,     // of a leaf that is reduced across its rows
    SHORT = 16,         // fewer elements than this are not worth a vector
    ENOUGH_TASKS = 256, // to keep any number of threads busy
    SEGMENT_BYTES = 65536,
    JOINED_COLS = 128, // the state of so many fits PARTIAL_BYTES
};

typedef struct {
    _Alignas(CACHE_LINE) char values[PARTIAL_BYTES];
    int64_t positions[PARTIAL_BYTES / sizeof(int64_t)];
} PartialRoom;

// The rows are dense and adjoin, and there are at least as many as are joined.
static void reduce_joined(const Plan *plan, Partial out, View x, int64_t n, int64_t cols) {
    _Alignas(CACHE_LINE) char wide[PARTIAL_BYTES];
    const Reduction *reduction = &plan->kernel->reduction;
    int64_t joined = plan->reduction.joined, rest = n % joined, bytes = cols * reduction->value_bytes;
    reduction->across((Partial){wide}, (View){x.at, joined * x.row, x.col}, n / joined, joined * cols, 0);
    for (int64_t half = joined / 2; half; half /= 2)
        reduction->merge((Partial){wide}, (Partial){wide + half * bytes}, half * cols);
    memcpy(out.values, wide, bytes);
    if (!rest) return;
    reduction->across((Partial){wide}, shifted(x, n - rest, 0), rest, cols, 0);
    reduction->merge(out, (Partial){wide}, cols);
}

// x has a row for each position along the reduced dimension, and a column for each result.
static __attribute__((noinline)) void reduce_leaf(const Plan *plan, Partial out, View x, int64_t first, int64_t n,
                                                  int64_t cols) {
    _Alignas(CACHE_LINE) char buffer[BUFFER_BYTES];
    const Reduction *reduction = &plan->kernel->reduction;
    const Cast *cast = &plan->operands[1].cast;
    int64_t size = cast_out_size(cast);
    x = shifted(x, first, 0);
    if (plan->reduction.joined > 1 && n >= plan->reduction.joined) {
        reduce_joined(plan, out, x, n, cols);
        return;
    }
    if (plan->reduction.across) {
        reduction->across(out, staged(cast, dense(buffer, cols, size), x, n, cols), n, cols, first);
        return;
    }
    for (int64_t c = 0; c < cols; c++) {
        View line = staged(cast, dense(buffer, n, size), transposed(shifted(x, 0, c)), 1, n);
        Partial result = {(char *)out.values + c * reduction->value_bytes,
                          out.positions + c * reduction->gives_position};
        reduction->along(result, line.at, n, first);
    }
}

static void reduce_range(const Plan *plan, Partial out, View x, int64_t first, int64_t n, int64_t cols) {
    int64_t leaf = plan->reduction.leaf;
    if (n <= leaf) {
        reduce_leaf(plan, out, x, first, n, cols);
        return;
    }
    PartialRoom room;
    Partial later = {room.values, room.positions};
    int64_t half = round_up(n / 2, leaf);
    reduce_range(plan, out, x, first, half, cols);
    reduce_range(plan, later, x, first + half, n - half, cols);
    plan->kernel->reduction.merge(out, later, cols);
}

static View input_rows(const Plan *plan, char *at) {
    return (View){at, plan->operands[1].stride[0], plan->dims[0].stride[1]};
}

static View input_view(const Tile *tile) { return input_rows(tile->plan, tile->at[1]); }

static void write_results(const Tile *tile, Partial results) {
    const Cast *cast = &tile->plan->operands[0].cast;
    const Reduction *reduction = &tile->plan->kernel->reduction;
    if (reduction->finish) reduction->finish(results.values, tile->cols);
    void *from = reduction->gives_position ? results.positions : results.values;
    transfer(cast, tile_view(tile, 0), dense(from, tile->cols, cast_in_size(cast)), 1, tile->cols);
}

static void reduce_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    PartialRoom room;
    Partial results = {room.values, room.positions};
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        reduce_range(tile.plan, results, input_view(&tile), 0, tile.plan->operands[1].size[0], tile.cols);
        write_results(&tile, results);
    }
}

// Room for the value of one result, or for its position.
static int64_t state_bytes(const Plan *plan) {
    const Reduction *reduction = &plan->kernel->reduction;
    return reduction->gives_position ? (int64_t)sizeof(int64_t) : reduction->value_bytes;
}

static int64_t half_slot(const Plan *plan) { return round_up(plan->cols * state_bytes(plan), CACHE_LINE); }

static Partial slot(const Launch *launch, int64_t task) {
    char *at = launch->shared + 2 * task * half_slot(launch->plan);
    return (Partial){at, (int64_t *)(at + half_slot(launch->plan))};
}

// Tasks go segment by segment, so that a thread's share of the input is one piece of memory.
static void reduce_segments(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    for (int64_t task = first; task < last; task++) {
        Tile tile;
        seek_tile(&tile, launch, task % plan->tiles, plan->tiles);
        int64_t start = task / plan->tiles * plan->reduction.segment;
        int64_t n = min(plan->reduction.segment, plan->operands[1].size[0] - start);
        reduce_range(plan, slot(launch, task), input_view(&tile), start, n, tile.cols);
    }
}

static void run_tiles(Launch *launch) { run_tasks(launch, reduce_tiles, launch->plan->tiles); }

static void run_segments(Launch *launch) {
    const Plan *plan = launch->plan;
    int64_t tasks = plan->tiles * plan->reduction.segments, index = 0;
    run_tasks(launch, reduce_segments, tasks);
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile), index++) {
        for (int64_t gap = plan->tiles; gap < tasks; gap *= 2)
            for (int64_t task = index; task + gap < tasks; task += 2 * gap)
                plan->kernel->reduction.merge(slot(launch, task), slot(launch, task + gap), tile.cols);
        write_results(&tile, slot(launch, index));
    }
}

// A mask that is summed in int64 is counted as it lies.
static void consider_counting(Plan *plan) {
    Operand *x = &plan->operands[1];
    if (x->dtype != BOOL || plan->operands[0].dtype != INT64 || strcmp(plan->kernel->name, "sum")) return;
    plan->kernel = kernel_named(plan->loops[BOOL]->kernels, "count");
    x->cast = make_cast(plan->loops, BOOL, BOOL, BOOL);
}

void plan_reduction(Plan *plan) {
    consider_counting(plan);
    sort_dims(plan, 1);
    merge_dims(plan);
    const Operand *x = &plan->operands[1];
    int64_t n = x->size[0], size = cast_out_size(&x->cast), width = plan->dims[0].size;
    bool interleaved = plan->dims[0].stride[1] && plan->dims[0].stride[1] < x->stride[0];
    int64_t joined = 1;
    if (!x->cast.steps && !plan->kernel->reduction.gives_position && is_dense(input_rows(plan, NULL), n, width, size))
        while (2 * joined * width <= JOINED_COLS && 2 * joined * SHORT <= n && width > 1) joined *= 2;
    plan->reduction.joined = joined;
    bool across = plan->reduction.across =
        joined > 1 || (interleaved ? width >= min(n, SHORT / 2) : n < SHORT && width > n);
    bool direct = !x->cast.steps && (across ? plan->dims[0].stride[1] : x->stride[0]) == size;
    int64_t cols = min(width, PARTIAL_BYTES / state_bytes(plan));
    if (!across && !interleaved) cols = clamp((direct ? SEGMENT_BYTES : BUFFER_BYTES) / size / n, 1, cols);
    if (across && !direct) cols = min(cols, BUFFER_BYTES / size / min(n, SHORT));
    set_tiles(plan, 1, cols);

    bool read_once = direct && plan->kernel->reduction.value_bytes == size; // so it need not fit the nearest cache
    int64_t leaf = !across  ? (read_once ? SEGMENT_BYTES : BUFFER_BYTES) / size
                   : direct ? LEAF_ROWS * joined
                            : min(LEAF_ROWS, BUFFER_BYTES / size / cols);
    int64_t shortest = max(SEGMENT_BYTES / size / cols, 2 * LEAF_ROWS);
    plan->reduction.leaf = leaf;
    plan->reduction.segment = round_up(max(ceil_div(n, ceil_div(ENOUGH_TASKS, plan->tiles)), shortest), leaf);
    plan->reduction.segments = ceil_div(n, plan->reduction.segment);
    plan->cycles = plan->batch * (n * (plan->kernel->cost / 8.0 + !direct / 2.0) + (across ? 1 : 20));
    plan->run = plan->reduction.segments > 1 ? run_segments : run_tiles;
    if (plan->reduction.segments > 1) plan->shared_bytes = plan->tiles * plan->reduction.segments * 2 * half_slot(plan);
}
