// Elementwise kernels with several outputs, and constants: the steps of optimisers.
#include "plan.h"

enum { STAGED_TILE = 512, DIRECT_TILE = 4096 };

static bool is_direct(const Plan *plan, int k, int64_t rows, int64_t cols) {
    const Operand *operand = &plan->operands[k];
    return !operand->cast.steps && is_dense(batch_view(plan, NULL, k), rows, cols, ITEMSIZE[operand->dtype]);
}

static void update_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    _Alignas(CACHE_LINE) char buffers[MAX_OPERANDS][STAGED_TILE * sizeof(double)];
    const Plan *plan = launch->plan;
    int64_t size = ITEMSIZE[plan->kernel->types[0]];
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        int64_t rows = tile.rows, cols = tile.cols;
        void *at[MAX_OPERANDS];
        for (int k = 0; k < plan->count; k++) {
            at[k] = is_direct(plan, k, rows, cols) ? tile.at[k] : buffers[k];
            if (k >= plan->outputs && at[k] == buffers[k])
                transfer(&plan->operands[k].cast, dense(at[k], cols, size), tile_view(&tile, k), rows, cols);
        }
        plan->kernel->update(at, launch->constants, plan->attributes, rows * cols);
        for (int k = 0; k < plan->outputs; k++)
            if (at[k] == buffers[k])
                transfer(&plan->operands[k].cast, tile_view(&tile, k), dense(at[k], cols, size), rows, cols);
    }
}

static void run(Launch *launch) { run_tasks(launch, update_tiles, launch->plan->tiles); }

void plan_update(Plan *plan) {
    sort_dims(plan, 0);
    merge_dims(plan);
    bool transposes = pair_transposed_dims(plan);
    int64_t area = DIRECT_TILE;
    for (int k = 0; k < plan->count; k++)
        if (!is_direct(plan, k, plan->dims[1].size, plan->dims[0].size)) area = STAGED_TILE;
    int64_t cols = min(plan->dims[0].size, transposes ? 32 : area);
    set_tiles(plan, area / cols, cols);
    plan->cycles = plan->batch * (plan->kernel->cost / 8.0);
    plan->run = run;
}
