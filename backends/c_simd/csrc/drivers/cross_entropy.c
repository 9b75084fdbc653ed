// Cross-entropy with its gradient. Each row notes its share of the loss, and those are then added by halves. So the
// result is the same for any number of threads.
#include "plan.h"

enum { LOSS, SLOPE, X, TARGET };
enum { IGNORE, MEAN };

// The shared memory. Rows read a copy of the targets, so that no other Python thread can change those once checked.
typedef struct {
    int64_t divisor;
    int64_t targets[]; // followed by the losses
} Shared;

static int64_t itemsize(const Plan *plan) { return ITEMSIZE[plan->kernel->types[0]]; }
static int64_t row_count(const Plan *plan) { return plan->operands[X].size[0]; }
static int64_t row_length(const Plan *plan) { return plan->operands[X].size[1]; }

static char *loss_at(const Launch *launch, int64_t row) {
    return (char *)(((Shared *)launch->shared)->targets + row_count(launch->plan)) + row * itemsize(launch->plan);
}

static View row_of(const Launch *launch, int k, int64_t row) {
    const int64_t *stride = launch->plan->operands[k].stride;
    return (View){launch->data[k] + row * stride[0], 0, stride[1]};
}

static void process_rows(Launch *launch, int64_t first, int64_t last, char *scratch) {
    const Plan *plan = launch->plan;
    const Shared *shared = (Shared *)launch->shared;
    const Cast *narrowing = &plan->operands[SLOPE].cast;
    int64_t n = row_length(plan), size = itemsize(plan);
    View x = dense(scratch, n, size), spare = dense(scratch + plan->scratch_bytes / 2, n, size);
    Row row = {.others[1] = &shared->divisor, .n = n, .k = n, .attributes = plan->attributes};
    for (int64_t r = first; r < last; r++) {
        View slope = row_of(launch, SLOPE, r);
        bool direct = !narrowing->steps && slope.col == size;
        row.out = direct ? slope.at : spare.at;
        row.second_out = loss_at(launch, r);
        row.x = staged(&plan->operands[X].cast, x, row_of(launch, X, r), 1, n).at;
        row.others[0] = &shared->targets[r];
        plan->kernel->row.run(&row);
        if (!direct) transfer(narrowing, slope, spare, 1, n);
    }
}

// False if one is out of bounds.
static bool read_targets(Launch *launch) {
    const Plan *plan = launch->plan;
    const Operand *given = &plan->operands[TARGET];
    Shared *shared = (Shared *)launch->shared;
    int64_t m = row_count(plan), count = 0;
    View targets = {launch->data[TARGET], 0, given->stride[0]};
    transfer(&given->cast, dense(shared->targets, m, sizeof(int64_t)), targets, 1, m);
    for (const int64_t *target = shared->targets; target < shared->targets + m; target++) {
        if (*target == plan->attributes[IGNORE]) continue;
        if (*target < 0 || *target >= row_length(plan)) {
            launch->fault = BAD_INDEX;
            launch->bad_index = *target;
            launch->bad_size = row_length(plan);
            return false;
        }
        count++;
    }
    shared->divisor = plan->attributes[MEAN] ? count : 1;
    return true;
}

static void run(Launch *launch) {
    const Plan *plan = launch->plan;
    MapLoop *add = plan->loops[plan->kernel->types[0]]->add;
    char *losses = loss_at(launch, 0);
    Tile tile;
    for (seek_tile(&tile, launch, 0, plan->tiles); tile.remaining && !launch->fault; next_tile(&tile)) {
        memcpy(launch->data, tile.at, sizeof tile.at);
        if (!read_targets(launch)) return;
        run_tasks(launch, process_rows, row_count(plan));
        for (int64_t left = row_count(plan); left > 1; left -= left / 2)
            add(losses, losses, loss_at(launch, left - left / 2), NULL, left / 2);
        transfer(&plan->operands[LOSS].cast, row_of(launch, LOSS, 0), dense(losses, 1, itemsize(plan)), 1, 1);
    }
}

void plan_cross_entropy(Plan *plan) {
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    plan->shared_bytes = round_up(sizeof(Shared) + row_count(plan) * (sizeof(int64_t) + itemsize(plan)), CACHE_LINE);
    plan->scratch_bytes = 2 * round_up(row_length(plan) * itemsize(plan), CACHE_LINE);
    plan->max_threads = row_count(plan);
    plan->cycles = plan->batch * row_count(plan) * (row_length(plan) * (plan->kernel->cost / 8.0) + 100);
    plan->run = run;
}
