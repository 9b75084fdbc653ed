// Reflections are made in nested blocks, and a block is applied by matrix products.
#include "drivers/reflections.h"

enum {
    BLOCK = 64,      // reflections that are applied together
    SINGLY = 8,      // so few are made one by one
    SMALL = 48 * 48, // and so are all of those of a matrix with this few elements
};

Reflections reserve_reflections(Arena *arena, const Team *team, int64_t m, int64_t n, int64_t p) {
    int64_t k = min(m, n), size = ITEMSIZE[team->launch->plan->operands[0].dtype];
    Reflections work = {team, m, n, k, p, size, .blocked = k > SINGLY && m * max(n, p) > SMALL};
    work.a = reserve_rows(arena, n, m, size);
    work.q = reserve_rows(arena, p, m, size);
    work.taus = reserve(arena, k * sizeof(double));
    if (work.blocked) {
        work.vectors = reserve_rows(arena, min(k, BLOCK), m, size);
        work.products = reserve_rows(arena, min(k, BLOCK), BLOCK + max(n, p), size);
    }
    return work;
}

// Applies some reflections to the rows of `target`, which start at element `first`. The weight of each vector follows
// from its products with the target and with the vectors that come before it, which makes a triangular system.
static void reflect_together(const Reflections *work, int64_t first, int64_t count, View target, int64_t rows,
                             bool backwards) {
    const Team *team = work->team;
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
static void eliminate(const Reflections *work, int64_t first, int64_t last, int64_t end, int64_t step) {
    const Algebra *algebra = algebra_of(work->team);
    for (int64_t j = first; j < last; j += step) {
        int64_t next = min(j + step, last);
        View column = shifted(work->a, j, j), rest = shifted(column, next - j, 0);
        if (step == 1) {
            work->taus[j] = algebra->householder(column.at, work->m - j);
            algebra->reflect(rest, end - next, column.at, work->m - j, work->taus[j]);
        } else if (step > SINGLY && end - next < step) { // too few columns follow to repay a large triangle
            eliminate(work, j, next, end, SINGLY);
        } else {
            eliminate(work, j, next, next, step > SINGLY ? SINGLY : 1);
            if (next < end) reflect_together(work, j, next - j, rest, end - next, false);
        }
    }
}

void triangulate(const Reflections *work) { eliminate(work, 0, work->k, work->n, work->blocked ? BLOCK : 1); }

// From the last reflection to the first, since each then leaves the earlier columns of an identity alone.
void form_q(const Reflections *work, const View *square) {
    memset(work->q.at, 0, work->p * work->q.row);
    for (int64_t i = 0; i < work->p; i++)
        if (square && i < work->k)
            memcpy(shifted(work->q, i, 0).at, shifted(*square, i, 0).at, work->k * work->size);
        else
            write_real(shifted(work->q, i, i).at, work->size, 1);
    int64_t step = !work->blocked ? 1 : work->p > 4 * BLOCK ? BLOCK : LEAF;
    for (int64_t j = (work->k - 1) / step * step; j >= 0; j -= step) {
        int64_t first = square ? 0 : j;
        View rows = shifted(work->q, first, j);
        if (work->blocked)
            reflect_together(work, j, min(step, work->k - j), rows, work->p - first, true);
        else
            algebra_of(work->team)
                ->reflect(rows, work->p - first, shifted(work->a, j, j).at, work->m - j, work->taus[j]);
    }
}
