// Solvers, determinants and triangular factors. A tile is one matrix, or a vector's worth of small ones, and is copied
// to scratch memory, where it is factorised in place.
#include <math.h>

#include "drivers/blocked.h"

enum { LARGEST_INTERLEAVED = 32, INTERLEAVED_BYTES = 128 << 10 };

typedef struct Work {
    Team team;
    const Tile *tile;
    const Interleaved *interleaved; // unless the tile is one matrix
    int64_t m, n, k, size, bytes;   // a is m by n, and b is n by k
    View a, b, panel;
    int32_t *swaps;
} Work;

static int64_t lanes_of(const Work *work) { return work->interleaved ? algebra_of(&work->team)->lanes : 1; }

static View reserve_matrix(Arena *arena, const Work *work, int64_t rows, int64_t cols) {
    int64_t item = lanes_of(work) * work->size;
    return work->interleaved ? dense(reserve(arena, rows * cols * item), cols, item)
                             : reserve_rows(arena, rows, cols, item);
}

static Work lay_out(Launch *launch, char *room) {
    const Plan *plan = launch->plan;
    const Operand *a = &plan->operands[plan->outputs];
    Work work = {team_of(launch, NULL), .m = a->size[0], .n = a->size[1], .k = a[1].size[1],
                 .size = ITEMSIZE[a->dtype]};
    if (plan->algebra.interleaved) work.interleaved = &plan->kernel->algebra->interleaved;
    Arena arena = {room};
    bool pivots = plan->algebra.pivots;
    if (work.interleaved || pivots || !work.k) work.a = reserve_matrix(&arena, &work, work.m, work.n);
    if (work.k) work.b = reserve_matrix(&arena, &work, work.n, work.k);
    if (pivots) work.swaps = reserve(&arena, min(work.m, work.n) * lanes_of(&work) * sizeof(int32_t));
    if (pivots && !work.interleaved)
        work.panel = reserve_matrix(&arena, &work, min(work.n, LEAF), work.m + CACHE_LINE / work.size);
    work.team.scratch = reserve(&arena, 0);
    work.bytes = arena.bytes;
    return work;
}

// To scratch memory for an input, and from it for an output.
static void copy_operand(const Work *work, int k, View own) {
    const Plan *plan = work->tile->plan;
    const Operand *operand = &plan->operands[k];
    View given = matrix_view(work->tile, k);
    Box inner = {
        own.at, {work->tile->cols, operand->size[0], operand->size[1], 1, 1, 1}, {work->size, own.row, own.col}};
    Box outer = {given.at, {0}, {plan->dims[0].stride[k], given.row, given.col}};
    memcpy(outer.size, inner.size, sizeof outer.size);
    transfer_box(&operand->cast, k < plan->outputs ? &outer : &inner, k < plan->outputs ? &inner : &outer);
}

static char *result_at(const Work *work, int k, int64_t lane) { return shifted(tile_view(work->tile, k), 0, lane).at; }

static char *diagonal_at(const Work *work, int64_t lane, int64_t i) {
    return shifted(work->a, i, i).at + lane * work->size;
}

// Writes `info`: the position from 1 of the first pivot that is zero, or that is not `positive` where it has to be.
static int64_t report(const Work *work, int64_t lane, bool positive) {
    int64_t info = 0;
    for (int64_t i = min(work->m, work->n); i; i--) {
        double pivot = read_real(diagonal_at(work, lane, i - 1), work->size);
        if (positive ? !(pivot > 0) : pivot == 0) info = i;
    }
    return *(int64_t *)result_at(work, work->tile->plan->outputs - 1, lane) = info;
}

static void factorise(const Work *work) {
    copy_operand(work, work->tile->plan->outputs, work->a);
    if (work->interleaved)
        work->interleaved->lu(work->a.at, work->swaps, work->m, work->n);
    else
        blocked_lu(&work->team, work->a, work->swaps, work->m, work->n, work->panel);
}

static void substitute(const Work *work, View triangle, bool upper, bool unit) {
    View x = work->b;
    if (!work->interleaved) {
        blocked_substitute(&work->team, triangle, x, work->n, work->k, upper, unit);
        return;
    }
    if (upper) turn_over(&triangle, &x, work->n);
    work->interleaved->substitute(triangle, x, work->n, work->k, unit);
}

static void solve(const Work *work) {
    factorise(work);
    // A NaN in the last pivot spreads to the whole solution.
    for (int64_t lane = 0; lane < work->tile->cols; lane++)
        if (report(work, lane, false)) write_real(diagonal_at(work, lane, work->n - 1), work->size, NAN);
    copy_operand(work, 3, work->b);
    if (work->interleaved)
        work->interleaved->exchange(work->b.at, work->swaps, work->n, work->k);
    else
        for (int64_t i = 0; i < work->n; i++)
            if (work->swaps[i] != i)
                algebra_of(&work->team)
                    ->swap(shifted(work->b, i, 0).at, shifted(work->b, work->swaps[i], 0).at, work->k);
    substitute(work, work->a, false, true);
    substitute(work, work->a, true, false);
    copy_operand(work, 0, work->b);
}

static void solve_triangular(const Work *work) {
    const int64_t *attributes = work->tile->plan->attributes;
    if (work->interleaved) copy_operand(work, 1, work->a);
    copy_operand(work, 2, work->b);
    substitute(work, work->interleaved ? work->a : matrix_view(work->tile, 1), attributes[0], attributes[1]);
    copy_operand(work, 0, work->b);
}

// As a fraction times 2 to the `exponent`, so that no partial product overflows or underflows.
static double determinant(const Work *work, int64_t lane, int64_t *exponent) {
    double fraction = 1;
    *exponent = 0;
    for (int64_t i = 0, lanes = lanes_of(work); i < work->n; i++) {
        double pivot = read_real(diagonal_at(work, lane, i), work->size), product = fraction * pivot;
        if (!isnormal(product) && isfinite(pivot) && isfinite(fraction)) {
            int first, second;
            product = frexp(fraction, &first) * frexp(pivot, &second);
            *exponent += first + second;
        }
        fraction = product * (1 - 2 * (work->swaps[i * lanes + lane] != i));
    }
    return fraction;
}

static void det(const Work *work) {
    factorise(work);
    for (int64_t lane = 0, exponent; lane < work->tile->cols; lane++) {
        double fraction = determinant(work, lane, &exponent);
        write_real(result_at(work, 0, lane), work->size, exponent ? scalbln(fraction, exponent) : fraction);
    }
}

static void slogdet(const Work *work) {
    factorise(work);
    for (int64_t lane = 0, exponent; lane < work->tile->cols; lane++) {
        double fraction = determinant(work, lane, &exponent);
        write_real(result_at(work, 0, lane), work->size, (fraction > 0) - (fraction < 0));
        write_real(result_at(work, 1, lane), work->size, log(fabs(fraction)) + exponent * log(2));
    }
}

static void lu(const Work *work) {
    factorise(work);
    copy_operand(work, 0, work->a);
    int64_t step = work->tile->plan->operands[1].stride[0], lanes = lanes_of(work);
    for (int64_t lane = 0; lane < work->tile->cols; lane++) {
        report(work, lane, false);
        for (int64_t i = 0; i < min(work->m, work->n); i++)
            *(int64_t *)(result_at(work, 1, lane) + i * step) = work->swaps[i * lanes + lane];
    }
}

static void cholesky(const Work *work) {
    View lower = work->interleaved ? work->a : transposed(work->a);
    copy_operand(work, 2, lower);
    if (work->interleaved) {
        work->interleaved->cholesky(lower.at, work->n);
    } else {
        blocked_cholesky(&work->team, work->a, work->n);
        for (int64_t i = 1; i < work->n; i++) memset(shifted(work->a, i, 0).at, 0, i * work->size);
    }
    for (int64_t lane = 0; lane < work->tile->cols; lane++) report(work, lane, true);
    copy_operand(work, 0, lower);
}

static void process_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Tile tile;
    Work work = lay_out(launch, scratch);
    work.tile = &tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        // Leftovers in the idle lanes could be denormals, which are slow.
        if (tile.cols < lanes_of(&work)) memset(scratch, 0, work.bytes);
        launch->plan->algebra.routine(&work);
    }
}

static void plan_routine(Plan *plan, void (*routine)(const Work *), bool pivots) {
    const Operand *a = &plan->operands[plan->outputs];
    int64_t m = a->size[0], n = a->size[1], k = a[1].size[1], lanes = plan->kernel->algebra->lanes;
    for (int i = 0; i < plan->count; i++)
        if (plan->operands[i].cast.steps) return;
    if (m > INT32_MAX) return;
    sort_dims(plan, 0);
    merge_dims(plan);
    bool interleaved = plan->algebra.interleaved = plan->dims[0].size >= max(2, lanes / 4) &&
                                                   max(m, n) <= LARGEST_INTERLEAVED &&
                                                   m * (n + k) <= INTERLEAVED_BYTES / lanes / ITEMSIZE[a->dtype];
    plan->algebra.routine = routine;
    plan->algebra.pivots = pivots;
    set_tiles(plan, 1, interleaved ? lanes : 1);
    double elements = (double)m * (n + k),
           steps = routine == solve_triangular ? (double)n * n * k / 2 : elements * min(m, n) / 3;
    double cycles = interleaved ? steps + 8 * elements + 200 : (steps / 2 + 4 * elements) / lanes + 100 * n;
    share_matrices(plan, process_tiles, lay_out(&(Launch){.plan = plan}, NULL).bytes, cycles,
                   !interleaved && min(m, n) > LEAF ? MOSTLY_PRODUCTS : NO_PRODUCTS);
}

void plan_solve(Plan *plan) { plan_routine(plan, solve, true); }
void plan_solve_triangular(Plan *plan) { plan_routine(plan, solve_triangular, false); }
void plan_det(Plan *plan) { plan_routine(plan, det, true); }
void plan_slogdet(Plan *plan) { plan_routine(plan, slogdet, true); }
void plan_cholesky(Plan *plan) { plan_routine(plan, cholesky, false); }

void plan_lu(Plan *plan) {
    const int64_t *shape = plan->operands[0].size;
    if (plan->operands[1].size[0] == min(shape[0], shape[1])) plan_routine(plan, lu, true);
}
