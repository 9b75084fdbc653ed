// flip: a copy that walks its input backwards along the core dimension, wherever in memory that lies.
#include "plan.h"

enum { TILE_BYTES = 16384 };

static void flip_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        const Operand *x = &launch->plan->operands[1];
        View from = tile_view(&tile, 1);
        // The hardware does not foresee short rows that each run backwards, but follow each other.
        int64_t size = ITEMSIZE[x->dtype];
        if (from.col == -size && from.row == tile.cols * size)
            prefetch(from.at - from.row + size, tile.rows * from.row);
        transfer(&x->cast, tile_view(&tile, 0), from, tile.rows, tile.cols);
    }
}

static void run_flip(Launch *launch) {
    const Operand *x = &launch->plan->operands[1];
    launch->data[1] += (x->size[0] - 1) * x->stride[0];
    run_tasks(launch, flip_tiles, launch->plan->tiles);
}

void plan_flip(Plan *plan) {
    const Operand *out = &plan->operands[0], *x = &plan->operands[1];
    int64_t itemsize = ITEMSIZE[out->dtype], area = TILE_BYTES / itemsize;
    if (x->size[0] > 1) plan->dims[plan->rank++] = (Dim){x->size[0], {out->stride[0], -x->stride[0]}};
    sort_dims(plan, 0);
    merge_dims(plan);
    set_tiles(plan, area / plan->dims[0].size, area);
    plan->cycles = plan->batch * (x->size[0] * (itemsize / 16.0 + 4.0 / plan->cols));
    plan->run = run_flip;
}
