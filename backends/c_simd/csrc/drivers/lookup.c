// Kernels that find elements by their positions: take, put and searchsorted.
#include "plan.h"

enum { TILE = 512, WIDEST_ITEM = 16, LONG_TILE = 16384, SPLIT_BYTES = 1024 };

static Table table_at(const Tile *tile, int k, int64_t row, bool wrap) {
    const Operand *operand = &tile->plan->operands[k];
    View view = shifted(tile_view(tile, k), row, 0);
    return (Table){view.at, view.col, operand->stride[0], operand->size[0], wrap};
}

// The first elements of a row of an input, dense and in the type of the loops.
static void *read_row(const Tile *tile, int k, int64_t row, int64_t n, void *buffer) {
    const Cast *cast = &tile->plan->operands[k].cast;
    return staged(cast, dense(buffer, n, cast_out_size(cast)), shifted(tile_view(tile, k), row, 0), 1, n).at;
}

// Whether one index serves a whole row, which can then be moved in one piece.
static bool shares_index(const Plan *plan, int index) { return !plan->dims[0].stride[index]; }

// The row that one index names, or a view of NULL.
static View indexed_row(Table table, int64_t index) {
    uint64_t position = table_position(&table, index);
    return (View){position < (uint64_t)table.size ? table.at + position * table.stride : NULL, 0, table.step};
}

// Reports the first index that is out of bounds, whichever thread might have met it.
static bool check_indices(Launch *launch, int table_operand, int k) {
    const Plan *plan = launch->plan;
    int64_t buffer[TILE];
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile)) {
        Table table = table_at(&tile, table_operand, 0, plan->attributes[0]);
        int64_t rows = plan->dims[1].stride[k] ? tile.rows : 1, n = shares_index(plan, k) ? 1 : tile.cols;
        for (int64_t r = 0; r < rows; r++) {
            const int64_t *index = read_row(&tile, k, r, n, buffer);
            for (int64_t i = 0; i < n; i++) {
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

static void plan_tiles(Plan *plan, int64_t area, double cycles_each) {
    set_tiles(plan, area / plan->dims[0].size, area);
    plan->cycles = plan->batch * (cycles_each + 30.0 / plan->cols);
}

// take: out, source, index

static bool take_row(const Tile *tile, int64_t r) {
    _Alignas(CACHE_LINE) char values[TILE * WIDEST_ITEM];
    int64_t positions[TILE], n = tile->cols;
    const Plan *plan = tile->plan;
    const Operand *source = &plan->operands[1];
    Table table = table_at(tile, 1, r, plan->attributes[0]);
    View out = shifted(tile_view(tile, 0), r, 0), from = dense(values, n, ITEMSIZE[source->dtype]);
    // The next row's table, if its indices will hit most of it at random, is fetched faster in order.
    if (!table.step && !tile->index[0] && plan->dims[1].stride[1] && table.size * table.stride <= n * CACHE_LINE / 2)
        prefetch(table.at + plan->dims[1].stride[1], table.size * table.stride);
    const int64_t *index = read_row(tile, 2, r, shares_index(plan, 2) ? 1 : n, positions);
    if (shares_index(plan, 2)) {
        if (!(from = indexed_row(table, *index)).at) return false;
    } else if (!source->cast.steps && out.col == from.col) {
        return plan->loops[source->dtype]->gather(out.at, table, index, n);
    } else if (!plan->loops[source->dtype]->gather(values, table, index, n)) {
        return false;
    }
    transfer(&source->cast, out, from, 1, n);
    return true;
}

static void take_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile))
        for (int64_t r = 0; r < tile.rows; r++)
            if (!take_row(&tile, r)) launch->fault = BAD_INDEX;
}

static void run_take(Launch *launch) {
    run_tasks(launch, take_tiles, launch->plan->tiles);
    if (launch->fault == BAD_INDEX) check_indices(launch, 1, 2);
}

void plan_take(Plan *plan) {
    sort_dims(plan, 0);
    merge_dims(plan);
    plan_tiles(plan, shares_index(plan, 2) ? LONG_TILE : TILE, shares_index(plan, 2) ? 0.3 : 3);
    plan->run = run_take;
}

// put: target, index, value

// Bounds are checked again, because another thread may have changed the index since.
static void put_row(const Tile *tile, int64_t r, int64_t start, int64_t n) {
    _Alignas(CACHE_LINE) char buffer[TILE * WIDEST_ITEM];
    int64_t positions[TILE];
    const Plan *plan = tile->plan;
    const Cast *index_cast = &plan->operands[1].cast, *value_cast = &plan->operands[2].cast;
    const Loops *loops = plan->loops[plan->operands[0].dtype];
    int64_t size = cast_out_size(value_cast);
    bool accumulate = plan->attributes[1];
    Table table = table_at(tile, 0, r, plan->attributes[0]);
    table.at += start * table.step;
    View indices = shifted(tile_view(tile, 1), r, start), values = shifted(tile_view(tile, 2), r, start);
    bool whole_row = shares_index(plan, 1) && table.step == size;
    int64_t *index =
        (int64_t *)staged(index_cast, dense(positions, n, sizeof *index), indices, 1, whole_row ? 1 : n).at;
    if (values.col == size && n * size > CACHE_LINE && n <= TILE) prefetch(values.at + values.row, n * size);
    values = staged(value_cast, dense(buffer, n, size), values, 1, n);
    char *row = whole_row ? indexed_row(table, *index).at : NULL;
    if (!whole_row)
        loops->scatter(table, values.at, index, n, accumulate);
    else if (row && accumulate)
        loops->add(row, row, values.at, NULL, n);
    else if (row)
        memmove(row, values.at, n * size);
}

// A task is a range of the dimension `split`. It walks all of the tiles in order, and does its part of each.
static void put_slices(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    int split = plan->put.split;
    int64_t each = ceil_div(plan->dims[split].size, launch->threads), low = first * each, high = last * each;
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile)) {
        int64_t from[3] = {0}, to[3] = {tile.cols, tile.rows, 1}, d = min(split, 2);
        from[d] = max(low - tile.index[split], 0);
        to[d] = min(high - tile.index[split], to[d]);
        if (from[d] >= to[d]) continue;
        for (int64_t r = from[1]; r < to[1]; r++) put_row(&tile, r, from[0], to[0] - from[0]);
    }
}

static void run_put(Launch *launch) {
    if (check_indices(launch, 0, 1)) run_tasks(launch, put_slices, launch->threads);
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

// The dimensions keep their order, so that among duplicates the last one wins.
void plan_put(Plan *plan) {
    merge_dims(plan);
    const int64_t *step = plan->dims[0].stride, size = ITEMSIZE[plan->operands[0].dtype];
    bool unstaged = shares_index(plan, 1) && step[0] == size && step[2] == size && !plan->operands[2].cast.steps;
    plan_tiles(plan, unstaged ? LONG_TILE : TILE, shares_index(plan, 1) ? 0.3 : 3);
    plan->max_threads = 1;
    for (int d = 0; d < plan->rank; d++) {
        int64_t slices = min(plan->dims[d].size, plan->dims[d].size * plan->dims[d].stride[0] / SPLIT_BYTES);
        if (slices > plan->max_threads && separates(plan, d)) plan->max_threads = slices, plan->put.split = d;
    }
    plan->run = run_put;
}

// searchsorted: out, sequence, value

// The searches of a row advance in step, so their cache misses overlap and none of them branches.
static void search_row(const Tile *tile, int64_t r) {
    _Alignas(CACHE_LINE) char buffer[TILE * sizeof(double)], raw[TILE * WIDEST_ITEM], converted[TILE * sizeof(double)];
    int64_t found[TILE], n = tile->cols;
    uint8_t before[TILE];
    const Plan *plan = tile->plan;
    const Operand *sequence = &plan->operands[1];
    const void *values = read_row(tile, 2, r, n, buffer);
    bool right = plan->attributes[0];
    memset(found, 0, n * sizeof *found);
    for (int64_t remaining = sequence->size[0], half; remaining; remaining -= half) {
        half = max(remaining / 2, 1);
        Table table = table_at(tile, 1, r, false);
        table.at += (half - 1) * table.stride;
        plan->loops[sequence->dtype]->gather(raw, table, found, n);
        View probes = staged(&sequence->cast, dense(converted, n, cast_out_size(&sequence->cast)),
                             dense(raw, n, ITEMSIZE[sequence->dtype]), 1, n);
        plan->kernel->map(before, right ? values : probes.at, right ? probes.at : values, NULL, n);
        for (int64_t i = 0; i < n; i++) found[i] += (before[i] ^ right) * half;
    }
    transfer(&plan->operands[0].cast, shifted(tile_view(tile, 0), r, 0), dense(found, n, sizeof *found), 1, n);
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
    plan_tiles(plan, TILE, 4 * (64 - __builtin_clzll(plan->operands[1].size[0])));
    plan->run = run_search;
}
