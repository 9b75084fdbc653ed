// Kernels over the entries of a sparse matrix, each of which takes a row of the source to a row of the output.
//
// A task owns a band of the output's rows and reads all of the entries in order, so threads change no sum.
#include "plan.h"

// Their inputs start with rows, columns and source.
static void visit_band(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Operand *operands = plan->operands;
    int rows = plan->outputs, source = rows + 2;
    int64_t height = operands[0].size[0], band = ceil_div(height, launch->threads);
    Entries entries = {.count = operands[rows].size[0],
                       .width = operands[0].size[1],
                       .sources = operands[source].size[0],
                       .first = min(first * band, height),
                       .last = min(last * band, height)};
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining; next_tile(&tile)) {
        for (int k = 0; k < plan->count; k++) entries.operands[k] = (View){tile.at[k], operands[k].stride[0]};
        plan->kernel->sparse(&entries);
    }
}

static void run_bands(Launch *launch) { run_tasks(launch, visit_band, launch->threads); }

void plan_sparse(Plan *plan) {
    for (const Operand *operand = plan->operands; operand < plan->operands + plan->count; operand++)
        if (operand->cast.steps || (operand->size[1] > 1 && operand->stride[1] != ITEMSIZE[operand->dtype])) return;
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    const int64_t *size = plan->operands[0].size;
    double visits = plan->operands[plan->outputs].size[0] + size[0];
    plan->cycles = plan->batch * visits * (8 + size[1] * plan->kernel->cost / 8.0);
    plan->max_threads = size[0];
    plan->run = run_bands;
}
