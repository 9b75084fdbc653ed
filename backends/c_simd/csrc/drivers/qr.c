// The QR factorisation by Householder reflections, on the transpose, whose rows are the columns that they act on.
#include "drivers/blocked.h"

enum {
    BLOCK = 64,      // reflections that are applied together
    SINGLY = 8,      // so few are made one by one
    SMALL = 48 * 48, // and so are all of those of a matrix with this few elements
};

typedef struct {
    Team team;
    int64_t m, n, k, p, size, bytes; // k reflections; p columns of q, if there is one
    bool blocked;
    View a, q, vectors, products;
    double *taus;
} Reflections;

static View reserve(Reflections *work, char *room, int64_t rows, int64_t cols, int64_t size) {
    View view = {room ? room + work->bytes : NULL, cols * size < CACHE_LINE ? cols * size : padded_row(cols, size),
                 size};
    work->bytes += round_up(rows * view.row, CACHE_LINE);
    return view;
}

// Without `room`, it only counts the bytes.
static Reflections lay_out(Launch *launch, char *room) {
    const Operand *operands = launch->plan->operands;
    int64_t m = operands[2].size[0], n = operands[2].size[1], size = ITEMSIZE[operands[2].dtype];
    Reflections work = {team_of(launch, NULL), m, n, min(m, n), operands[1].size[1] ? operands[0].size[1] : 0, size};
    work.blocked = work.k > SINGLY && m * n > SMALL;
    work.a = reserve(&work, room, n, m, size);
    work.q = reserve(&work, room, work.p, m, size);
    work.taus = (double *)reserve(&work, room, 1, work.k, sizeof(double)).at;
    if (work.blocked) {
        work.vectors = reserve(&work, room, min(work.k, BLOCK), m, size);
        work.products = reserve(&work, room, min(work.k, BLOCK), BLOCK + max(n, work.p), size);
    }
    if (room) work.team.scratch = room + work.bytes;
    return work;
}

// Applies some reflections to the rows of `target`, which start at element `first`. The weight of each vector follows
// from its products with the target and with the vectors that come before it, which makes a triangular system.
static void reflect_together(const Reflections *work, int64_t first, int64_t count, View target, int64_t rows,
                             bool backwards) {
    const Team *team = &work->team;
    int64_t length = work->m - first, size = work->size;
    View vectors = work->vectors, overlaps = work->products, weights = shifted(overlaps, 0, BLOCK);
    for (int64_t i = 0; i < count; i++) {
        memset(shifted(overlaps, i, 0).at, 0, (BLOCK + rows) * size);
        memcpy(shifted(vectors, i, 0).at, shifted(work->a, first + i, first).at, length * size);
        memset(shifted(vectors, i, 0).at, 0, i * size);
        write_real(shifted(vectors, i, i).at, size, 1);
    }
    subtract_product(team, overlaps, vectors, transposed(vectors), count, count, length);
    subtract_product(team, weights, vectors, transposed(target), count, rows, length);
    for (int64_t i = 0; i < count; i++)
        algebra_of(team)->scale(shifted(overlaps, i, 0).at, BLOCK + rows, -work->taus[first + i]);
    blocked_substitute(team, overlaps, weights, count, rows, backwards, true);
    subtract_product(team, target, transposed(weights), vectors, rows, length, count);
}

// Makes the reflections from `first` to `last`, and applies them to the columns up to `end`.
static void triangulate(const Reflections *work, int64_t first, int64_t last, int64_t end, int64_t step) {
    const Algebra *algebra = algebra_of(&work->team);
    for (int64_t j = first; j < last; j += step) {
        int64_t next = min(j + step, last);
        View column = shifted(work->a, j, j), rest = shifted(column, next - j, 0);
        if (step == 1) {
            work->taus[j] = algebra->householder(column.at, work->m - j);
            algebra->reflect(rest, end - next, column.at, work->m - j, work->taus[j]);
        } else {
            triangulate(work, j, next, next, step > SINGLY ? SINGLY : 1);
            if (next < end) reflect_together(work, j, next - j, rest, end - next, false);
        }
    }
}

// From the last reflection to the first, since each then leaves the earlier columns of the identity alone.
static void form_q(const Reflections *work) {
    memset(work->q.at, 0, work->p * work->q.row);
    for (int64_t i = 0; i < work->p; i++) write_real(shifted(work->q, i, i).at, work->size, 1);
    int64_t step = !work->blocked ? 1 : work->p > 4 * BLOCK ? BLOCK : LEAF;
    for (int64_t j = (work->k - 1) / step * step; j >= 0; j -= step)
        if (work->blocked)
            reflect_together(work, j, min(step, work->k - j), shifted(work->q, j, j), work->p - j, true);
        else
            algebra_of(&work->team)
                ->reflect(shifted(work->q, j, j), work->p - j, shifted(work->a, j, j).at, work->m - j, work->taus[j]);
}

static void factorise_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Reflections work = lay_out(launch, scratch);
    MoveLoop *move = launch->plan->operands[0].cast.move_in;
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        View second = matrix_view(&tile, 1);
        move(transposed(work.a), matrix_view(&tile, 2), work.m, work.n);
        triangulate(&work, 0, work.k, work.n, work.blocked ? BLOCK : 1);
        if (!work.p) {
            move(matrix_view(&tile, 0), transposed(work.a), work.m, work.n);
            for (int64_t i = 0; i < work.k; i++) write_real(shifted(second, i, 0).at, work.size, work.taus[i]);
            continue;
        }
        form_q(&work);
        move(matrix_view(&tile, 0), transposed(work.q), work.m, work.p);
        for (int64_t j = 0; j < work.k; j++) memset(shifted(work.a, j, j + 1).at, 0, (work.p - j - 1) * work.size);
        move(second, transposed(work.a), work.p, work.n);
    }
}

// For `qr` and for `geqrf`, whose second output is a vector.
void plan_qr(Plan *plan) {
    const Operand *second = &plan->operands[1], *a = &plan->operands[2];
    int64_t m = a->size[0], n = a->size[1], p = second->size[0];
    if (a->cast.steps || (p != min(m, n) && !(second->size[1] && p == m))) return;
    sort_dims(plan, 0);
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    Reflections work = lay_out(&(Launch){.plan = plan}, NULL);
    double cycles = (double)m * (n + work.p) * (work.k + 8) / plan->kernel->algebra->lanes + 200 * work.k;
    share_matrices(plan, factorise_tiles, work.bytes, cycles, work.blocked);
}
