// The batch dimensions: putting them in a good order, and walking them in tiles.
#include "plan.h"

static bool belongs_inside(const Plan *plan, const Dim *a, const Dim *b, int operand) {
    for (int k = operand; k < plan->count; k++)
        if (a->stride[k] && b->stride[k] && a->stride[k] != b->stride[k]) return a->stride[k] < b->stride[k];
    return false;
}

void move_dim(Plan *plan, int from, int to) {
    Dim moved = plan->dims[from];
    for (int d = from; d > to; d--) plan->dims[d] = plan->dims[d - 1];
    plan->dims[to] = moved;
}

void sort_dims(Plan *plan, int operand) {
    for (int d = 1; d < plan->rank; d++) {
        int place = d;
        while (place && belongs_inside(plan, &plan->dims[d], &plan->dims[place - 1], operand)) place--;
        move_dim(plan, d, place);
    }
}

static bool continues(const Plan *plan, const Dim *inner, const Dim *outer) {
    for (int k = 0; k < plan->count; k++)
        if (inner->stride[k] * inner->size != outer->stride[k]) return false;
    return true;
}

void merge_dims(Plan *plan) {
    int rank = 0;
    for (int d = 0; d < plan->rank; d++) {
        if (rank && continues(plan, &plan->dims[rank - 1], &plan->dims[d]))
            plan->dims[rank - 1].size *= plan->dims[d].size;
        else
            plan->dims[rank++] = plan->dims[d];
    }
    while (rank < 2) plan->dims[rank++] = (Dim){.size = 1};
    plan->rank = rank;
}

bool pair_transposed_dims(Plan *plan) {
    for (int k = 1; k < plan->count; k++) {
        int closest = 0;
        for (int d = 1; d < plan->rank; d++)
            if (plan->dims[d].stride[k] && plan->dims[d].stride[k] < plan->dims[closest].stride[k]) closest = d;
        if (!closest) continue;
        move_dim(plan, closest, 1);
        return true;
    }
    return false;
}

static int64_t tile_length(const Plan *plan, int d) { return d == 0 ? plan->cols : d == 1 ? plan->rows : 1; }

void set_tiles(Plan *plan, int64_t rows, int64_t cols) {
    plan->cols = clamp(cols, 1, plan->dims[0].size);
    plan->rows = clamp(rows, 1, plan->dims[1].size);
    plan->tiles = 1;
    for (int d = 0; d < plan->rank; d++) plan->tiles *= ceil_div(plan->dims[d].size, tile_length(plan, d));
}

static inline void step(Tile *tile, int d, int64_t distance) {
    tile->index[d] += distance;
    for (int k = 0; k < tile->plan->count; k++) tile->at[k] += distance * tile->plan->dims[d].stride[k];
}

static inline void measure(Tile *tile) {
    tile->cols = min(tile->plan->cols, tile->plan->dims[0].size - tile->index[0]);
    tile->rows = min(tile->plan->rows, tile->plan->dims[1].size - tile->index[1]);
}

void seek_tile(Tile *tile, const Launch *launch, int64_t first, int64_t last) {
    const Plan *plan = tile->plan = launch->plan;
    tile->remaining = last - first;
    for (int k = 0; k < MAX_OPERANDS; k++) tile->at[k] = launch->data[k];
    for (int d = 0; d < plan->rank; d++) {
        tile->index[d] = 0;
        if (!first) continue;
        int64_t length = tile_length(plan, d), count = ceil_div(plan->dims[d].size, length);
        step(tile, d, first % count * length);
        first /= count;
    }
    measure(tile);
}

void next_tile(Tile *tile) {
    if (!--tile->remaining) return;
    const Plan *plan = tile->plan;
    int d = 0;
    for (; tile_length(plan, d) >= plan->dims[d].size - tile->index[d]; d++) step(tile, d, -tile->index[d]);
    step(tile, d, tile_length(plan, d));
    measure(tile);
}
