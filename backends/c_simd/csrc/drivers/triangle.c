// triangle: each band of rows is copied as far as any of them reaches, and what lies across the diagonal is cleared.
#include "plan.h"

enum { BAND_ROWS = 16, FEWEST_ELEMENTS = 256 };

// How many elements of a row lie before the cut.
static int64_t cut_of(const Plan *plan, int64_t row) {
    const int64_t *size = plan->operands[0].size;
    return clamp(row + clamp(plan->attributes[0], -size[0], size[1]) + !plan->attributes[1], 0, size[1]);
}

static int64_t bands_of(const Plan *plan) { return ceil_div(plan->operands[0].size[0], BAND_ROWS); }

static void copy_bands(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Operand *out = &plan->operands[0], *x = &plan->operands[1];
    int64_t bands = bands_of(plan), n = out->size[1], size = ITEMSIZE[out->dtype];
    bool upper = plan->attributes[1];
    Tile tile;
    seek_tile(&tile, launch, first / bands, plan->tiles);
    for (int64_t band = first % bands; first < last; first++, band++) {
        if (band == bands) band = 0, next_tile(&tile);
        View to = {tile.at[0], out->stride[0], size}, from = {tile.at[1], x->stride[0], x->stride[1]};
        int64_t top = band * BAND_ROWS, end = min(top + BAND_ROWS, out->size[0]);
        int64_t start = upper ? cut_of(plan, top) : 0, stop = upper ? n : cut_of(plan, end - 1);
        if (start < stop)
            transfer(&x->cast, shifted(to, top, start), shifted(from, top, start), end - top, stop - start);
        for (int64_t row = top; row < end; row++) {
            int64_t cut = cut_of(plan, row);
            memset(shifted(to, row, upper ? 0 : cut).at, 0, (upper ? cut : n - cut) * size);
        }
    }
}

static void run(Launch *launch) { run_tasks(launch, copy_bands, launch->plan->tiles * bands_of(launch->plan)); }

// A large batch of tiny matrices is better served by a mask.
void plan_triangle(Plan *plan) {
    const Operand *out = &plan->operands[0];
    int64_t m = out->size[0], n = out->size[1], size = ITEMSIZE[out->dtype];
    if ((n > 1 && out->stride[1] != size) || (m * n < FEWEST_ELEMENTS && plan->batch > FEWEST_ELEMENTS)) return;
    sort_dims(plan, 0);
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    plan->cycles = plan->batch * (m * (n * size / 16.0 + 20));
    plan->run = run;
}
