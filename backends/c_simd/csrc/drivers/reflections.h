// Products of Householder reflections. Matrices are held transposed, so their rows are the columns that are reflected.
#pragma once

#include "drivers/blocked.h"

typedef struct {
    const Team *team;
    int64_t m, n, k, p, size; // a is m by n, and has k reflections; q is m by p
    bool blocked;
    View a, q, vectors, products;
    double *taus;
} Reflections;

Reflections reserve_reflections(Arena *arena, const Team *team, int64_t m, int64_t n, int64_t p);

// Leaves r in a, and the reflections' vectors where r is zero.
void triangulate(const Reflections *work);

// The product of the reflections, times an identity whose leading block may be replaced by a square of k by k.
void form_q(const Reflections *work, const View *square);
