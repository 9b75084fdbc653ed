// Kernels that turn one or two random words into each sample. Two dense words are moved as one int64.
#include "plan.h"

enum { TILE = 512 };

// The loop that reads an operand whose last core dimension holds the words, or NULL if there is none.
static MapLoop *read_words(Plan *plan, int k, int dimension) {
    Operand *words = &plan->operands[k];
    int64_t count = words->size[dimension];
    if (words->cast.steps || count > 2 || (count == 2 && words->stride[dimension] != ITEMSIZE[INT32])) return NULL;
    if (count == 2) words->cast = make_cast(plan->loops, INT64, INT64, INT64);
    return plan->kernel->sampler.of_words[count - 1];
}

void plan_sampler(Plan *plan) {
    MapLoop *loop = read_words(plan, 1, 0);
    if (loop) plan_loop(plan, loop);
}

// box_muller: out, radii, angles, std. The innermost batch dimension runs over the pairs of a core.

static void normal_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    _Alignas(CACHE_LINE) char buffers[MAP_OPERANDS][TILE * sizeof(double)];
    const Plan *plan = launch->plan;
    const Operand *out = &plan->operands[0];
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        int64_t rows = tile.rows, cols = tile.cols;
        for (int k = 1; k <= 3; k++) {
            const Cast *cast = &plan->operands[k].cast;
            transfer(cast, dense(buffers[k < 3 ? 0 : k], cols, cast_out_size(cast)), tile_view(&tile, k), rows, cols);
            if (k < 3) plan->map.loop(buffers[k], buffers[0], NULL, NULL, rows * cols);
        }
        plan->kernel->sampler.box_muller(buffers[1], buffers[2], buffers[3], rows * cols);
        View to = tile_view(&tile, 0);
        for (int k = 1; k <= 2; k++, to.at += out->size[0] / 2 * out->stride[0])
            transfer(&out->cast, to, dense(buffers[k], cols, cast_in_size(&out->cast)), rows, cols);
    }
}

static void run_normal(Launch *launch) { run_tasks(launch, normal_tiles, launch->plan->tiles); }

void plan_box_muller(Plan *plan) {
    Dim pairs = {plan->operands[1].size[0]};
    if (plan->operands[0].size[0] != 2 * pairs.size || !read_words(plan, 1, 1)) return;
    if (!(plan->map.loop = read_words(plan, 2, 1))) return;
    for (int k = 0; k < plan->count; k++) pairs.stride[k] = plan->operands[k].stride[0];
    sort_dims(plan, 0);
    plan->dims[plan->rank++] = pairs;
    move_dim(plan, plan->rank - 1, 0);
    merge_dims(plan);
    set_tiles(plan, TILE / plan->dims[0].size, TILE);
    plan->cycles = plan->batch * pairs.size * (plan->kernel->cost / 8.0);
    plan->run = run_normal;
}
