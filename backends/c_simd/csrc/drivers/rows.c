// Kernels that need a whole row at once: scans, softmax and sorting. Rows that are not dense are staged in scratch
// memory, several at a time where they are interleaved, so that each cache line is fetched once.
#include "plan.h"

enum { TILE_BYTES = 16384, LARGEST_TILE_BYTES = 4 << 20, PART_LENGTH = 8192, MAX_PARTS = 16 };

static int64_t loop_itemsize(const Plan *plan, int k) { return ITEMSIZE[plan->kernel->types[k]]; }

// An operand without a core dimension is a row of one.
static int64_t length(const Plan *plan, int k) { return max(plan->operands[k].size[0], 1); }

static View rows_of(const Tile *tile, int k) {
    return (View){tile->at[k], tile->plan->dims[0].stride[k], tile->plan->operands[k].stride[0]};
}

static void process_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const int64_t *pitch = plan->row.pitch;
    int outputs = plan->outputs;
    View views[MAX_OPERANDS];
    for (int k = 0; k < MAX_OPERANDS; k++) {
        bool shared = k >= outputs && !plan->dims[0].stride[k]; // as a layer's weights are
        views[k] = (View){scratch, shared ? 0 : pitch[k], loop_itemsize(plan, k)};
        scratch += plan->cols * pitch[k];
    }
    Row row = {.n = length(plan, outputs), .k = length(plan, 0), .attributes = plan->attributes, .scratch = scratch};
    const char *held[MAX_OPERANDS] = {0}; // where the staged rows came from
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        for (int k = 0; k < plan->count; k++) {
            if (!pitch[k])
                views[k] = rows_of(&tile, k);
            else if (k >= outputs && (views[k].row || held[k] != tile.at[k]))
                transfer(&plan->operands[k].cast, views[k], rows_of(&tile, k), views[k].row ? tile.cols : 1,
                         length(plan, k));
            held[k] = tile.at[k];
        }
        for (int64_t r = 0; r < tile.cols; r++) {
            row.out = shifted(views[0], r, 0).at;
            row.second_out = shifted(views[1], r, 0).at;
            row.third_out = shifted(views[2], r, 0).at;
            row.x = shifted(views[outputs], r, 0).at;
            for (int k = outputs + 1; k < plan->count; k++) row.others[k - outputs - 1] = shifted(views[k], r, 0).at;
            plan->kernel->row.run(&row);
        }
        for (int k = 0; k < outputs; k++)
            if (pitch[k]) transfer(&plan->operands[k].cast, rows_of(&tile, k), views[k], tile.cols, length(plan, k));
    }
}

static void run(Launch *launch) { run_tasks(launch, process_tiles, launch->plan->tiles); }

static void process_parts(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    Row row = {.out = launch->data[0], .x = launch->shared, .n = length(plan, 1), .k = length(plan, 0)};
    row.attributes = plan->attributes;
    row.scratch = launch->shared + plan->row.pitch[1];
    for (int64_t part = first; part < last; part++) plan->kernel->row.run_part(&row, part, launch->threads);
}

// The parts read a copy, so that they agree on the elements whatever another Python thread does to them.
static void run_parts(Launch *launch) {
    const Plan *plan = launch->plan;
    const Operand *x = &plan->operands[1];
    int64_t n = x->size[0];
    transfer(&x->cast, dense(launch->shared, n, loop_itemsize(plan, 1)), (View){launch->data[1], 0, x->stride[0]}, 1,
             n);
    run_tasks(launch, process_parts, launch->threads);
}

void plan_rows(Plan *plan) {
    const RowLoop *loop = &plan->kernel->row;
    int64_t n = length(plan, plan->outputs), k = length(plan, 0), longest = 1, together = 1, pitches = 0;
    if (loop->accepts && !loop->accepts(n, k)) return;
    sort_dims(plan, plan->count - 1 - loop->tables);
    merge_dims(plan);
    if (loop->across && suits_columns(plan)) {
        plan_columns(plan);
        return;
    }
    for (int i = 0; i < plan->count; i++) {
        const Operand *operand = &plan->operands[i];
        int64_t size = ITEMSIZE[operand->dtype], bytes = length(plan, i) * loop_itemsize(plan, i);
        longest = max(longest, bytes);
        // An odd number of lines keeps the rows of a tile in different sets of the cache.
        if (operand->cast.steps || (operand->size[0] > 1 && operand->stride[0] != size))
            pitches += plan->row.pitch[i] = round_up(bytes, CACHE_LINE) | CACHE_LINE;
        if (plan->dims[0].stride[i] < operand->stride[0]) together = max(together, CACHE_LINE / size);
    }
    set_tiles(plan, 1, max(TILE_BYTES / max(longest, CACHE_LINE), min(together, LARGEST_TILE_BYTES / longest)));
    plan->scratch_bytes = plan->cols * pitches;
    if (loop->scratch_bytes) plan->scratch_bytes += round_up(loop->scratch_bytes(n, k), CACHE_LINE);
    plan->max_threads = plan->tiles;
    plan->cycles = plan->batch * (max(n, k) * (plan->kernel->cost / 8.0) + 20);
    plan->run = run;
    if (loop->run_part && plan->batch == 1 && !plan->row.pitch[0] && k == n && n >= 2 * PART_LENGTH) {
        plan->row.pitch[1] = round_up(n * loop_itemsize(plan, 1), CACHE_LINE);
        plan->shared_bytes = plan->row.pitch[1] + round_up(loop->scratch_bytes(n, k), CACHE_LINE);
        plan->scratch_bytes = 0;
        plan->max_threads = min(n / PART_LENGTH, MAX_PARTS);
        plan->run = run_parts;
    }
}

bool join_cores(Plan *plan) {
    for (Operand *operand = plan->operands; operand < plan->operands + plan->count; operand++) {
        if (operand->size[1] <= 1) continue;
        if (operand->size[0] > 1 && operand->stride[0] != operand->size[1] * operand->stride[1]) return false;
        operand->size[0] *= operand->size[1];
        operand->stride[0] = operand->stride[1];
    }
    return true;
}

void plan_joined_rows(Plan *plan) {
    if (join_cores(plan)) plan_rows(plan);
}
