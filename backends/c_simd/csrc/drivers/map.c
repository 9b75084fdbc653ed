// Elementwise kernels. An operand that the loop cannot use as it lies is staged, a tile at a time, on the stack.
#include "plan.h"

enum {
    BUFFER_BYTES = 16384,
    LINE_BYTES = 4096,      // of a staged tile, where nothing is transposed
    DIRECT_BYTES = 16384,   // of a tile that is not staged
    SHORT_ROW = 16,         // rows of fewer elements are joined into one call of the loop
    PIECE_BYTES = 1024,     // of a streamed output: so few stores drain while the next piece is computed
    CACHED_BYTES = 2 << 20, // less than this is likely to be in a cache already
};

// The rows of a transposing tile are too short for the hardware to notice, so those of the next are requested here.
static void prefetch_next(const Tile *tile, bool output) {
    for (int k = !output; k < tile->plan->count; k++) {
        View next = shifted(tile_view(tile, k), 0, tile->cols);
        int64_t rows = tile->rows, cols = tile->cols;
        if (next.row < next.col) next = transposed(next), rows = tile->cols, cols = tile->rows;
        if (next.col != ITEMSIZE[tile->plan->operands[k].dtype]) continue;
        for (int64_t r = 0; r < rows; r++) prefetch(next.at + r * next.row, cols * next.col);
    }
}

static bool apply(const Plan *plan, void *out, const View views[], int64_t row, int64_t col, int64_t n) {
    return plan->map.loop(out, shifted(views[1], row, col).at, shifted(views[2], row, col).at,
                          shifted(views[3], row, col).at, n);
}

// Pieces end at cache lines, since one that is streamed in part is written to memory twice.
static bool apply_streaming(const Plan *plan, void *buffer, const View views[], int64_t row, int64_t n) {
    void (*stream)(void *, const void *, int64_t) = plan->loops[UINT8]->stream;
    int64_t size = views[0].col;
    char *out = shifted(views[0], row, 0).at;
    if (plan->map.copies) {
        stream(out, shifted(views[1], row, 0).at, n * size);
        return true;
    }
    for (int64_t i = 0, count; i < n; i += count, out += count * size) {
        count = min((PIECE_BYTES - (uintptr_t)out % CACHE_LINE) >> __builtin_ctzll(size), n - i);
        if (!apply(plan, buffer, views, row, i, count)) return false;
        stream(out, buffer, count * size);
    }
    return true;
}

static void map_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    _Alignas(CACHE_LINE) char buffers[MAP_OPERANDS][BUFFER_BYTES + 5 * CACHE_LINE]; // staggered over the cache's sets
    struct {
        char *at;
        int64_t rows, cols;
    } held[MAP_OPERANDS] = {0}; // a broadcast input is staged once for as long as it repeats
    const Cast *out_cast = &plan->operands[0].cast;
    bool stream = plan->map.stream;
    for (int k = 1; k < plan->count; k++) stream &= launch->data[k] != launch->data[0];

    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        int64_t rows = tile.rows, cols = tile.cols;
        View views[MAP_OPERANDS];
        for (int k = 0; k < MAP_OPERANDS; k++) views[k] = tile_view(&tile, k);
        View out = views[0];
        if (plan->map.staged[0]) views[0] = dense(buffers[0], cols, cast_in_size(out_cast));
        for (int k = 1; k < plan->count; k++) {
            if (!plan->map.staged[k]) continue;
            const Cast *cast = &plan->operands[k].cast;
            View from = views[k];
            views[k] = dense(buffers[k], cols, cast_out_size(cast));
            if (held[k].at == from.at && held[k].rows == rows && held[k].cols == cols) continue;
            transfer(cast, views[k], from, rows, cols);
            held[k].at = from.at, held[k].rows = rows, held[k].cols = cols;
        }

        if (plan->map.prefetch) prefetch_next(&tile, !stream);
        int64_t calls = plan->map.flat ? 1 : rows, n = plan->map.flat ? rows * cols : cols;
        for (int64_t r = 0; r < calls; r++)
            if (!(stream ? apply_streaming(plan, buffers[0], views, r, n)
                         : apply(plan, shifted(views[0], r, 0).at, views, r, 0, n)))
                launch->fault = ZERO_DIVISION;

        if (plan->map.staged[0]) transfer(out_cast, out, views[0], rows, cols);
    }
    if (stream) atomic_thread_fence(memory_order_seq_cst); // nothing weaker orders streaming stores
}

static void run_tiles(Launch *launch) { run_tasks(launch, map_tiles, launch->plan->tiles); }

// A copy that would only pass through the stack goes straight to its output.
static void move_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile))
        transfer(&launch->plan->operands[1].cast, tile_view(&tile, 0), tile_view(&tile, 1), tile.rows, tile.cols);
}

static void run_moves(Launch *launch) { run_tasks(launch, move_tiles, launch->plan->tiles); }

static void run_dense(Launch *launch) {
    char **data = launch->data;
    if (!launch->plan->map.loop(data[0], data[1], data[2], data[3], launch->plan->batch)) launch->fault = ZERO_DIVISION;
}

// Whether each call of the loop would see only one element of the second input, which needs no conversion.
static bool repeats_second(const Plan *plan) {
    return !plan->dims[0].stride[2] && !(plan->map.flat && plan->dims[1].stride[2]) && !plan->operands[2].cast.steps;
}

void plan_loop(Plan *plan, MapLoop *loop) {
    sort_dims(plan, 0);
    merge_dims(plan);
    bool transposes = pair_transposed_dims(plan), any_staged = false, rows_adjoin = true;
    int64_t length = plan->dims[0].size, widest = 1, bytes = 0;
    plan->map.flat = length < SHORT_ROW;
    bool by_one = plan->kernel->map_by_one && repeats_second(plan);
    plan->map.loop = by_one ? plan->kernel->map_by_one : loop;
    for (int k = 0; k < plan->count; k++) {
        if (by_one && k == 2) {
            rows_adjoin &= !plan->dims[1].stride[k];
            continue;
        }
        const Operand *operand = &plan->operands[k];
        int64_t size = k ? cast_in_size(&operand->cast) : cast_out_size(&operand->cast),
                rows = plan->map.flat ? plan->dims[1].size : 1;
        plan->map.staged[k] = operand->cast.steps || !is_dense(batch_view(plan, NULL, k), rows, length, size);
        any_staged |= plan->map.staged[k];
        rows_adjoin &= plan->map.staged[k] || plan->dims[1].stride[k] == length * size;
        widest = max(widest, max(cast_in_size(&operand->cast), cast_out_size(&operand->cast)));
        bytes += size;
    }
    plan->map.stream = !plan->map.staged[0] && plan->batch * ITEMSIZE[plan->operands[0].dtype] >= STREAM_BYTES;
    plan->cycles = plan->batch * (plan->kernel->cost / 8.0 + bytes / 32.0 + transposes);

    bool moves = plan->map.copies && !transposes && !plan->map.stream && !plan->operands[1].cast.steps;
    int64_t area = (transposes ? BUFFER_BYTES : any_staged && !moves ? LINE_BYTES : DIRECT_BYTES) / widest;
    int64_t cols = min(length, transposes ? max(64, area / plan->dims[1].size) : area);
    set_tiles(plan, area / cols, cols);
    plan->map.flat |= rows_adjoin && cols == length;
    plan->map.prefetch = transposes && cols < length && plan->batch * bytes > CACHED_BYTES;
    plan->run = !any_staged && plan->tiles == 1 && plan->rows == 1 ? run_dense : moves ? run_moves : run_tiles;
}

void plan_map(Plan *plan) { plan_loop(plan, plan->kernel->map); }

// The last step of the input's cast writes the output itself.
void plan_copy(Plan *plan) {
    Cast *cast = &plan->operands[1].cast;
    if (!cast->steps || plan->operands[1].scalar) {
        plan->map.copies = true;
        plan_map(plan);
        return;
    }
    cast->steps--;
    cast->move_out = plan->loops[cast->types[cast->steps]]->move;
    plan_loop(plan, cast->loops[cast->steps]);
}
