// Kernels that need a whole row at once: scans, softmax and sorting. Rows that are not dense are staged in scratch
// memory, several at a time where they are interleaved, so that each cache line is fetched once.
#include "plan.h"

enum { TILE_BYTES = 16384, LARGEST_TILE_BYTES = 4 << 20 };

static int64_t loop_itemsize(const Plan *plan, int k) { return ITEMSIZE[plan->kernel->types[k]]; }

static void process_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Operand *out = &plan->operands[0], *x = &plan->operands[1];
    View buffers[2];
    for (int k = 0; k < 2; k++) {
        buffers[k] = (View){scratch, plan->row.pitch[k], loop_itemsize(plan, k)};
        scratch += plan->cols * plan->row.pitch[k];
    }
    Row row = {.n = x->size[0], .k = out->size[0], .flags = plan->flags, .scratch = scratch};
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        View to = {tile.at[0], plan->dims[0].stride[0], out->stride[0]};
        View from = {tile.at[1], plan->dims[0].stride[1], x->stride[0]};
        View results = plan->row.pitch[0] ? buffers[0] : to, inputs = plan->row.pitch[1] ? buffers[1] : from;
        if (plan->row.pitch[1]) transfer(&x->cast, inputs, from, tile.cols, row.n);
        for (int64_t r = 0; r < tile.cols; r++) {
            row.out = results.at + r * results.row;
            row.x = inputs.at + r * inputs.row;
            plan->kernel->row.run(&row);
        }
        if (plan->row.pitch[0]) transfer(&out->cast, to, results, tile.cols, row.k);
    }
}

static void run(Launch *launch) { run_tasks(launch, process_tiles, launch->plan->tiles); }

void plan_rows(Plan *plan) {
    sort_dims(plan, plan->count - 1);
    merge_dims(plan);
    int64_t n = plan->operands[1].size[0], k = plan->operands[0].size[0], longest = 1, together = 1;
    for (int i = 0; i < plan->count; i++) {
        const Operand *operand = &plan->operands[i];
        int64_t size = ITEMSIZE[operand->dtype], bytes = operand->size[0] * loop_itemsize(plan, i);
        longest = max(longest, bytes);
        // An odd number of lines keeps the rows of a tile in different sets of the cache.
        if (operand->cast.steps || (operand->size[0] > 1 && operand->stride[0] != size))
            plan->row.pitch[i] = round_up(bytes, CACHE_LINE) | CACHE_LINE;
        if (plan->dims[0].stride[i] < operand->stride[0]) together = max(together, CACHE_LINE / size);
    }
    set_tiles(plan, 1, max(TILE_BYTES / max(longest, CACHE_LINE), min(together, LARGEST_TILE_BYTES / longest)));
    const RowLoop *loop = &plan->kernel->row;
    plan->scratch_bytes = plan->cols * (plan->row.pitch[0] + plan->row.pitch[1]);
    if (loop->scratch_bytes) plan->scratch_bytes += round_up(loop->scratch_bytes(n, k), CACHE_LINE);
    plan->max_threads = plan->tiles;
    plan->cycles = plan->batch * (max(n, k) * (plan->kernel->cost / 8.0) + 20);
    plan->run = run;
}
