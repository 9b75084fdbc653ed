// Kernels that work on many rows at once, with a lane for each: where rows are narrow or interleaved, or where no
// vector could work along one. Rows that do not lie side by side already are staged so, by transposition.
#include "plan.h"

enum {
    STAGED_BYTES = 8192,           // of each operand of a tile, if its rows are short
    MOST_STAGED_BYTES = 256 << 10, // and if they are long
    DIRECT_BYTES = 64 << 10,       // of a tile that is not staged
    WIDE_BYTES = 4 * CACHE_LINE,   // of the lanes that a loop may take together
    FEW_LANES = 8,
    PIECE = 64, // rows and columns of what is transposed before it is widened
};

static int64_t loop_itemsize(const Plan *plan, int k) { return ITEMSIZE[plan->kernel->types[k]]; }
static int64_t length(const Plan *plan, int k) { return max(plan->operands[k].size[0], 1); }
static int first_table(const Plan *plan) { return plan->count - plan->kernel->row.tables; }

void exchange_columns(const Cast *cast, View to, View from, int64_t n, int64_t lanes) {
    int64_t size = cast_in_size(cast);
    if (size <= 2 && cast->steps && from.row < from.col && is_dense(to, n, lanes, cast_out_size(cast)) &&
        lanes <= PIECE) {
        _Alignas(CACHE_LINE) char piece[PIECE * PIECE * 2];
        for (int64_t i = 0; i < n; i += PIECE) {
            int64_t count = min(n - i, PIECE);
            cast->move_in(transposed(dense(piece, lanes, size)), transposed(shifted(from, i, 0)), lanes, count);
            transfer(cast, dense(shifted(to, i, 0).at, count * lanes, to.col), dense(piece, count * lanes, size), 1,
                     count * lanes);
        }
        return;
    }
    // A conversion is fastest along the dense side of the narrower type.
    View narrow = cast_in_size(cast) < cast_out_size(cast) ? from : to;
    if (narrow.row < narrow.col)
        transfer(cast, transposed(to), transposed(from), lanes, n);
    else
        transfer(cast, to, from, n, lanes);
}

static View columns_of(const Tile *tile, int k) {
    return (View){tile->at[k], tile->plan->operands[k].stride[0], tile->plan->dims[0].stride[k]};
}

static void process_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const int64_t *room = plan->row.pitch, joined = plan->row.joined;
    Columns columns = {.n = length(plan, plan->outputs) / joined, .k = length(plan, 0) / joined};
    columns.table_length = length(plan, plan->count - 1);
    columns.attributes = plan->attributes;
    const char *held[MAX_OPERANDS] = {0}; // the tables that are staged already
    View ours[MAX_OPERANDS];
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        char *spare = scratch;
        for (int k = 0; k < plan->count; spare += room[k++]) {
            bool table = k >= first_table(plan);
            int64_t lanes = table ? 1 : tile.cols;
            ours[k] = room[k] ? dense(spare, lanes, loop_itemsize(plan, k)) : columns_of(&tile, k);
            if (room[k] && k >= plan->outputs && held[k] != tile.at[k])
                exchange_columns(&plan->operands[k].cast, ours[k], columns_of(&tile, k), length(plan, k), lanes);
            held[k] = table ? tile.at[k] : NULL;
            columns.of[k] = (View){ours[k].at, ours[k].row * joined, loop_itemsize(plan, k)};
        }
        columns.lanes = tile.cols * joined;
        plan->kernel->row.across(&columns);
        for (int k = 0; k < plan->outputs; k++)
            if (room[k])
                exchange_columns(&plan->operands[k].cast, columns_of(&tile, k), ours[k], length(plan, k), tile.cols);
    }
}

static void run(Launch *launch) { run_tasks(launch, process_tiles, launch->plan->tiles); }

// How many rows along a dimension can be lanes together, which they must have the same tables for.
static int64_t lanes_along(const Plan *plan, int d) {
    for (int k = first_table(plan); k < plan->count; k++)
        if (plan->dims[d].stride[k]) return 1;
    return plan->dims[d].size;
}

// A few rows that alternate in memory, as the colours of pixels do, are staged as one. Each is a lane again after that.
static bool join_interleaved(Plan *plan) {
    int64_t few = plan->dims[0].size;
    if (few == 1 || lanes_along(plan, 0) < few || lanes_along(plan, 1) <= few) return false;
    for (int k = 0; k < first_table(plan); k++)
        if (plan->operands[k].size[0] < 2 || plan->operands[k].stride[0] != few * plan->dims[0].stride[k]) return false;
    for (int k = 0; k < first_table(plan); k++) {
        plan->operands[k].size[0] *= few;
        plan->operands[k].stride[0] /= few;
    }
    plan->row.joined = few;
    plan->dims[0].size = 1;
    return true;
}

static void choose_lanes(Plan *plan) {
    plan->row.joined = 1;
    if (lanes_along(plan, 0) >= FEW_LANES) return;
    int best = join_interleaved(plan);
    for (int d = 1; d < plan->rank && lanes_along(plan, best) < FEW_LANES; d++)
        if (lanes_along(plan, d) > lanes_along(plan, best)) best = d;
    move_dim(plan, best, 0);
}

static bool lies_ready(const Plan *plan, int k) {
    const Operand *operand = &plan->operands[k];
    if (operand->cast.steps) return false;
    if (k >= first_table(plan)) return length(plan, k) == 1 || operand->stride[0] == loop_itemsize(plan, k);
    return plan->row.joined == 1 && (lanes_along(plan, 0) == 1 || plan->dims[0].stride[k] == loop_itemsize(plan, k));
}

void plan_columns(Plan *plan) {
    if (!join_cores(plan)) return;
    sort_dims(plan, plan->outputs);
    merge_dims(plan);
    choose_lanes(plan);
    int64_t size = loop_itemsize(plan, 0), longest = 1;
    bool direct = true;
    for (int k = 0; k < first_table(plan); k++) direct &= lies_ready(plan, k), longest = max(longest, length(plan, k));
    int64_t bytes = max((direct ? DIRECT_BYTES : STAGED_BYTES) / longest / WIDE_BYTES, direct ? 4 : 1) * WIDE_BYTES;
    if (!direct && bytes * longest > MOST_STAGED_BYTES) bytes = CACHE_LINE;
    set_tiles(plan, 1, min(bytes / size, lanes_along(plan, 0)));
    for (int k = 0; k < plan->count; k++) {
        int64_t elements = length(plan, k) * (k < first_table(plan) ? plan->cols : 1);
        plan->row.pitch[k] = lies_ready(plan, k) ? 0 : round_up(elements * loop_itemsize(plan, k), CACHE_LINE);
        plan->scratch_bytes += plan->row.pitch[k];
    }
    plan->max_threads = plan->tiles;
    double steps = max(longest / plan->row.joined, length(plan, plan->count - 1));
    plan->cycles = (plan->batch + plan->tiles * FEW_LANES) * steps * (plan->kernel->cost / 8.0);
    plan->run = run;
}

bool suits_columns(const Plan *plan) {
    const Operand *x = &plan->operands[plan->outputs];
    bool interleaved = plan->dims[0].stride[plan->outputs] < x->stride[0];
    return lanes_along(plan, 0) >= FEW_LANES &&
           x->size[0] <= (interleaved ? LONGEST_INTERLEAVED : plan->kernel->row.narrow);
}
