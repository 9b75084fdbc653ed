// Triangular solves and factors by recursive halving. Where a matrix is halved depends on its size alone, and a product
// is the same on any number of threads, so these are too.
#include "drivers/blocked.h"

enum {
    SQUARE = 64,            // a symmetric update of this size is not worth halving to save its lower triangle
    CYCLES_ALONE = 1 << 24, // a matrix that costs more is worth all of the threads
};

static void run_in_turn(Launch *launch) {
    for (int64_t tile = 0; tile < launch->plan->tiles && !launch->fault; tile++)
        if (tile && launch->interrupted && launch->interrupted(launch->caller))
            launch->fault = INTERRUPTED;
        else
            launch->plan->algebra.task(launch, tile, tile + 1, launch->shared);
}

static void run_side_by_side(Launch *launch) { run_tasks(launch, launch->plan->algebra.task, launch->plan->tiles); }

void share_matrices(Plan *plan, Task *task, int64_t bytes, double cycles, Makeup makeup) {
    bool in_turn = plan->algebra.in_turn =
        plan->tiles == 1 ? makeup != NO_PRODUCTS : makeup == MOSTLY_PRODUCTS && cycles > CYCLES_ALONE;
    plan->algebra.task = task;
    plan->shared_bytes = in_turn ? bytes : 0;
    plan->scratch_bytes = (in_turn ? 0 : bytes) + (makeup == NO_PRODUCTS ? 0 : PRODUCT_BYTES);
    plan->max_threads = in_turn ? 0 : plan->tiles;
    plan->cycles = plan->tiles * cycles;
    plan->run = in_turn ? run_in_turn : run_side_by_side;
}

static int64_t first_half(int64_t n) { return round_up(n / 2, LEAF); }

void blocked_substitute(const Team *team, View triangle, View x, int64_t n, int64_t k, bool upper, bool unit) {
    if (n <= LEAF) {
        if (upper) turn_over(&triangle, &x, n);
        algebra_of(team)->leaves.substitute(triangle, x, n, k, unit);
        return;
    }
    int64_t half = first_half(n), early = upper ? half : 0, late = half - early, count = upper ? n - half : half;
    blocked_substitute(team, shifted(triangle, early, early), shifted(x, early, 0), count, k, upper, unit);
    subtract_product(team, shifted(x, late, 0), shifted(triangle, late, early), shifted(x, early, 0), n - count, k,
                     count);
    blocked_substitute(team, shifted(triangle, late, late), shifted(x, late, 0), n - count, k, upper, unit);
}

typedef struct {
    const Team *team;
    View a, panel;
    int32_t *swaps;
    int64_t m, n;
} Elimination;

// Rows are exchanged whole, so no other column has to catch up with the swaps.
static void eliminate_leaf(const Elimination *lu, int64_t first, int64_t count) {
    const Algebra *algebra = algebra_of(lu->team);
    MoveLoop *move = lu->team->launch->plan->operands[0].cast.move_in;
    View corner = shifted(lu->a, first, first);
    move(transposed(lu->panel), corner, lu->m - first, count);
    algebra->leaves.lu(lu->panel, lu->swaps + first, lu->m - first, count);
    for (int64_t i = first; i < first + count; i++)
        if ((lu->swaps[i] += first) != i && count < lu->n)
            algebra->swap(shifted(lu->a, i, 0).at, shifted(lu->a, lu->swaps[i], 0).at, lu->n);
    move(corner, transposed(lu->panel), lu->m - first, count);
}

static void eliminate(const Elimination *lu, int64_t first, int64_t count) {
    if (count <= LEAF) {
        eliminate_leaf(lu, first, count);
        return;
    }
    int64_t half = first_half(count);
    View corner = shifted(lu->a, first, first), right = shifted(corner, 0, half);
    eliminate(lu, first, half);
    blocked_substitute(lu->team, corner, right, half, count - half, false, true);
    subtract_product(lu->team, shifted(right, half, 0), shifted(corner, half, 0), right, lu->m - first - half,
                     count - half, half);
    eliminate(lu, first + half, count - half);
}

void blocked_lu(const Team *team, View a, int32_t *swaps, int64_t m, int64_t n, View panel) {
    eliminate(&(Elimination){team, a, panel, swaps, m, n}, 0, min(m, n));
    if (n > m) blocked_substitute(team, a, shifted(a, 0, m), m, n - m, false, true);
}

// c -= u^T u, at least on and above the diagonal, where u is k by n.
static void subtract_square(const Team *team, View c, View u, int64_t n, int64_t k) {
    if (n <= SQUARE) {
        subtract_product(team, c, transposed(u), u, n, n, k);
        return;
    }
    int64_t half = round_up(n / 2, SQUARE);
    subtract_square(team, c, u, half, k);
    subtract_product(team, shifted(c, 0, half), transposed(u), shifted(u, 0, half), half, n - half, k);
    subtract_square(team, shifted(c, half, half), shifted(u, 0, half), n - half, k);
}

void blocked_cholesky(const Team *team, View a, int64_t n) {
    if (n <= LEAF) {
        algebra_of(team)->leaves.cholesky(a, n);
        return;
    }
    int64_t half = first_half(n);
    blocked_cholesky(team, a, half);
    blocked_substitute(team, transposed(a), shifted(a, 0, half), half, n - half, false, false);
    subtract_square(team, shifted(a, half, half), shifted(a, 0, half), n - half, half);
    blocked_cholesky(team, shifted(a, half, half), n - half);
}
