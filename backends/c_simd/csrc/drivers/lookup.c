// Kernels that find elements by their positions: take, put and searchsorted.
#include "plan.h"

enum { TILE = 512, WIDEST_ITEM = 16, LONG_TILE = 16384, SPLIT_BYTES = 1024, SHORT_ROW = 16, ROWS_EACH = 8 };
enum { VALUES_PER_TOTAL = 8 }; // fewer are not worth a thread's own copy of the totals

// The lookups along the first row of a view of operand k.
static Table table_along(const Plan *plan, int k, View view, bool wrap) {
    return (Table){view.at, view.col, plan->operands[k].stride[0], plan->operands[k].size[0], wrap};
}

// The first elements of a view of input k, dense and in the type of the loops.
static void *read_row(const Plan *plan, int k, View view, int64_t n, void *buffer) {
    const Cast *cast = &plan->operands[k].cast;
    return staged(cast, dense(buffer, n, cast_out_size(cast)), view, 1, n).at;
}

static View tile_row(const Tile *tile, int k, int64_t row) { return shifted(tile_view(tile, k), row, 0); }

// Reports the first index that is out of bounds, whichever thread might have met it.
static bool check_indices(Launch *launch, int table_operand, int k) {
    const Plan *plan = launch->plan;
    Table table = table_along(plan, table_operand, (View){0}, plan->attributes[0]);
    int64_t buffer[TILE];
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile)) {
        View view = tile_view(&tile, k);
        int64_t rows = view.row ? tile.rows : 1, n = tile.cols;
        if (!view.col) view = transposed(view), n = rows, rows = 1;
        for (int64_t r = 0; r < rows; r++) {
            const int64_t *index = read_row(plan, k, shifted(view, r, 0), n, buffer);
            for (int64_t i = plan->loops[INT64]->within(&table, index, n) ? n : 0; i < n; i++) {
                if (table_position(&table, index[i]) < (uint64_t)table.size) continue;
                launch->fault = BAD_INDEX;
                launch->bad_index = index[i];
                launch->bad_size = table.size;
                return false;
            }
        }
    }
    return true;
}

// Whether the rows of operand k are dense, and in the type of the loops.
static bool lies_ready(const Plan *plan, int k) {
    return plan->dims[0].stride[k] == ITEMSIZE[plan->operands[k].dtype] && !plan->operands[k].cast.steps;
}

// Rows that are too short for a call each become columns, if they may.
static void plan_tiles(Plan *plan, bool slices, int64_t area, bool may_swap) {
    if (may_swap && !slices && plan->dims[0].size < min(SHORT_ROW, plan->dims[1].size)) move_dim(plan, 1, 0);
    set_tiles(plan, min(area / plan->dims[0].size, TILE), area);
    plan->lookup.slices = slices;
    plan->cycles = plan->batch * (slices ? 0.3 + 10.0 / plan->cols : 2 + 30.0 / plan->cols);
}

// take: out, source, index

static bool take_row(const Tile *tile, int64_t r) {
    _Alignas(CACHE_LINE) char values[TILE * WIDEST_ITEM];
    int64_t positions[TILE], n = tile->cols;
    const Plan *plan = tile->plan;
    const Operand *source = &plan->operands[1];
    Table table = table_along(plan, 1, tile_row(tile, 1, r), plan->attributes[0]);
    View out = tile_row(tile, 0, r), from = source->cast.steps ? dense(values, n, ITEMSIZE[source->dtype]) : out;
    // The next row's table, if its indices will hit most of it at random, is fetched faster in order.
    if (!table.step && !tile->index[0] && plan->dims[1].stride[1] && table.size * table.stride <= n * CACHE_LINE / 2)
        prefetch(table.at + plan->dims[1].stride[1], table.size * table.stride);
    const int64_t *index = read_row(plan, 2, tile_row(tile, 2, r), n, positions);
    if (!plan->loops[source->dtype]->gather(transposed(from), table, index, n, 1)) return false;
    if (source->cast.steps) transfer(&source->cast, out, from, 1, n);
    return true;
}

static bool take_tile(const Tile *tile) {
    const Plan *plan = tile->plan;
    if (plan->lookup.slices) {
        int64_t positions[TILE];
        Table table = table_along(plan, 1, transposed(tile_view(tile, 1)), plan->attributes[0]);
        const int64_t *index = read_row(plan, 2, transposed(tile_view(tile, 2)), tile->rows, positions);
        return plan->loops[plan->operands[0].dtype]->gather(tile_view(tile, 0), table, index, tile->rows, tile->cols);
    }
    for (int64_t r = 0; r < tile->rows; r++)
        if (!take_row(tile, r)) return false;
    return true;
}

static void take_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile))
        if (!take_tile(&tile)) launch->fault = BAD_INDEX;
}

static void run_take(Launch *launch) {
    run_tasks(launch, take_tiles, launch->plan->tiles);
    if (launch->fault == BAD_INDEX) check_indices(launch, 1, 2);
}

void plan_take(Plan *plan) {
    sort_dims(plan, 0);
    merge_dims(plan);
    bool slices = !plan->dims[0].stride[2] && lies_ready(plan, 0) && lies_ready(plan, 1);
    plan_tiles(plan, slices, slices ? LONG_TILE : TILE, true);
    plan->run = run_take;
}

// put and put_extreme: target, index, value

// Does a part of a tile. Bounds are checked again, because another thread may have changed the index since.
static void put_block(const Tile *tile, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    _Alignas(CACHE_LINE) char buffer[TILE * WIDEST_ITEM];
    int64_t positions[TILE];
    const Plan *plan = tile->plan;
    const Loops *loops = plan->loops[plan->operands[0].dtype];
    const Cast *cast = &plan->operands[2].cast;
    View targets = shifted(tile_view(tile, 0), row, col), indices = shifted(tile_view(tile, 1), row, col),
         values = shifted(tile_view(tile, 2), row, col);
    if (plan->lookup.slices || cast->steps)
        values = staged(cast, dense(buffer, cols, cast_out_size(cast)), values, rows, cols);
    if (plan->lookup.slices) {
        loops->scatter(table_along(plan, 0, transposed(targets), plan->attributes[0]), values,
                       read_row(plan, 1, transposed(indices), rows, positions), rows, cols, plan->lookup.merge);
        return;
    }
    for (int64_t r = 0; r < rows; r++)
        loops->scatter(table_along(plan, 0, shifted(targets, r, 0), plan->attributes[0]),
                       transposed(shifted(values, r, 0)), read_row(plan, 1, shifted(indices, r, 0), cols, positions),
                       cols, 1, plan->lookup.merge);
}

// A task is a range of the dimension `split`. It walks all of the tiles in order, and does its part of each.
static void put_slices(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    int split = plan->lookup.split;
    int64_t each = ceil_div(plan->dims[split].size, launch->threads), low = first * each, high = last * each;
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile)) {
        int64_t from[3] = {0}, to[3] = {tile.cols, tile.rows, 1}, d = min(split, 2);
        from[d] = max(low - tile.index[split], 0);
        to[d] = min(high - tile.index[split], to[d]);
        if (from[d] < to[d]) put_block(&tile, from[1], from[0], to[1] - from[1], to[0] - from[0]);
    }
}

// Tasks own bands of the target in turn. Memory delivers whole rows of values faster than a part of each.
static void put_owned_rows(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    Table table = table_along(plan, 0, (View){0}, plan->attributes[0]);
    int64_t buffer[TILE];
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile)) {
        const int64_t *index = read_row(plan, 1, transposed(tile_view(&tile, 1)), tile.rows, buffer);
        for (int64_t r = 0; r < tile.rows; r++) {
            int64_t owner = table_position(&table, index[r]) / ROWS_EACH % launch->threads;
            if (first <= owner && owner < last) put_block(&tile, r, 0, 1, tile.cols);
        }
    }
}

// Whether many rows of the target lie apart, and are what threads would otherwise have to share by columns.
static bool can_own_rows(const Launch *launch) {
    const Plan *plan = launch->plan;
    const Operand *target = &plan->operands[0];
    return launch->threads > 1 && plan->lookup.slices && plan->rank == 2 && !plan->dims[1].stride[0] &&
           target->stride[0] >= plan->dims[0].size * plan->dims[0].stride[0] &&
           target->size[0] >= ROWS_EACH * launch->threads;
}

static void run_put(Launch *launch) {
    if (!check_indices(launch, 0, 1)) return;
    run_tasks(launch, can_own_rows(launch) ? put_owned_rows : put_slices, launch->threads);
}

// Whether different positions along a dimension never name the same element of the target.
static bool separates(const Plan *plan, int split) {
    const Operand *target = &plan->operands[0];
    int64_t stride = plan->dims[split].stride[0], whole = stride * plan->dims[split].size, reach = 0;
    for (int d = 0; stride && d <= plan->rank; d++) {
        int64_t other = d < plan->rank ? plan->dims[d].stride[0] : target->stride[0];
        int64_t size = d < plan->rank ? plan->dims[d].size : target->size[0];
        if (d != split && other % whole) reach += other * (size - 1);
    }
    return reach < stride;
}

// The dimensions along which an element may be named twice keep their order, so that the last value wins.
static void plan_merge(Plan *plan, Merge merge) {
    merge_dims(plan);
    bool slices = !plan->dims[0].stride[1] && lies_ready(plan, 0);
    plan_tiles(plan, slices, slices && lies_ready(plan, 2) ? LONG_TILE : TILE,
               separates(plan, 0) || separates(plan, 1));
    plan->lookup.merge = merge;
    plan->max_threads = 1;
    for (int d = 0; d < plan->rank; d++) {
        int64_t slices = min(plan->dims[d].size, plan->dims[d].size * plan->dims[d].stride[0] / SPLIT_BYTES);
        if (slices > plan->max_threads && separates(plan, d)) plan->max_threads = slices, plan->lookup.split = d;
    }
    plan->run = run_put;
}

// Integers add up to the same in any order. So where all of them go to one small row, as in a histogram, each thread
// has totals of its own; and as those are only scratch, the indices need no check beforehand.
static void tally_tiles(Launch *launch, int64_t first, int64_t last, char *totals) {
    const Plan *plan = launch->plan;
    const Operand *target = &plan->operands[0];
    Table table = {totals, 0, ITEMSIZE[target->dtype], target->size[0], plan->attributes[0]};
    int64_t positions[TILE], buffer[TILE];
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile))
        for (int64_t r = 0; r < tile.rows; r++) {
            View values = tile_row(&tile, 2, r);
            if (plan->operands[2].cast.steps)
                values = (View){read_row(plan, 2, values, tile.cols, buffer), 0, table.stride};
            const int64_t *index = read_row(plan, 1, tile_row(&tile, 1, r), tile.cols, positions);
            if (!plan->loops[target->dtype]->scatter(table, transposed(values), index, tile.cols, 1, ADD))
                launch->fault = BAD_INDEX;
        }
}

static void run_tally(Launch *launch) {
    const Plan *plan = launch->plan;
    const Operand *target = &plan->operands[0];
    memset(launch->scratch, 0, launch->threads * plan->scratch_bytes);
    run_tasks(launch, tally_tiles, plan->tiles);
    if (launch->fault == BAD_INDEX) check_indices(launch, 0, 1);
    for (int i = 0; i < launch->threads && !launch->fault; i++)
        plan->loops[target->dtype]->add(launch->data[0], launch->data[0], launch->scratch + i * plan->scratch_bytes,
                                        NULL, target->size[0]);
}

static void consider_tally(Plan *plan) {
    const Operand *target = &plan->operands[0];
    int64_t size = ITEMSIZE[target->dtype], threads = plan->batch / (VALUES_PER_TOTAL * target->size[0]);
    if ((target->dtype != INT32 && target->dtype != INT64) || target->stride[0] != size || threads < 2) return;
    for (int d = 0; d < plan->rank; d++)
        if (plan->dims[d].stride[0]) return;
    plan_tiles(plan, false, TILE, true);
    plan->scratch_bytes = round_up(target->size[0] * size, CACHE_LINE);
    plan->max_threads = threads;
    plan->run = run_tally;
}

void plan_put(Plan *plan) {
    plan_merge(plan, plan->attributes[1] ? ADD : REPLACE);
    if (plan->attributes[1]) consider_tally(plan);
}

void plan_put_extreme(Plan *plan) { plan_merge(plan, plan->attributes[1] ? KEEP_LARGER : KEEP_SMALLER); }

// searchsorted: out, sequence, value

// Only the elements that are looked at are converted. Each is then searched as a sequence of one.
static void search_converting(const Plan *plan, int64_t *found, Table table, const void *values, int64_t n) {
    _Alignas(CACHE_LINE) char raw[TILE * WIDEST_ITEM], converted[TILE * sizeof(double)];
    const Operand *sequence = &plan->operands[1];
    int64_t before[TILE], given = ITEMSIZE[sequence->dtype], size = cast_out_size(&sequence->cast);
    memset(found, 0, n * sizeof *found);
    for (int64_t remaining = table.size, half; remaining; remaining -= half) {
        half = max(remaining / 2, 1);
        Table probes = {table.at + (half - 1) * table.stride, table.step, table.stride, table.size};
        plan->loops[sequence->dtype]->gather(dense(raw, 1, given), probes, found, n, 1);
        transfer(&sequence->cast, dense(converted, n, size), dense(raw, n, given), 1, n);
        plan->kernel->search(before, (Table){converted, size, size, 1}, values, n, plan->attributes[0]);
        for (int64_t i = 0; i < n; i++) found[i] += before[i] * half;
    }
}

static void search_row(const Tile *tile, int64_t r) {
    _Alignas(CACHE_LINE) char buffer[TILE * sizeof(double)];
    int64_t found[TILE], n = tile->cols;
    const Plan *plan = tile->plan;
    const void *values = read_row(plan, 2, tile_row(tile, 2, r), n, buffer);
    Table table = table_along(plan, 1, tile_row(tile, 1, r), false);
    if (plan->operands[1].cast.steps)
        search_converting(plan, found, table, values, n);
    else
        plan->kernel->search(found, table, values, n, plan->attributes[0]);
    transfer(&plan->operands[0].cast, tile_row(tile, 0, r), dense(found, n, sizeof *found), 1, n);
}

static void search_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile))
        for (int64_t r = 0; r < tile.rows; r++) search_row(&tile, r);
}

static void run_search(Launch *launch) { run_tasks(launch, search_tiles, launch->plan->tiles); }

void plan_search(Plan *plan) {
    sort_dims(plan, 0);
    merge_dims(plan);
    set_tiles(plan, TILE / plan->dims[0].size, TILE);
    plan->cycles = plan->batch * (2 * (64 - __builtin_clzll(plan->operands[1].size[0])) + 30.0 / plan->cols);
    plan->run = run_search;
}
