// Factorisations of one matrix with dense rows, in place.
#pragma once

#include "algebra.h"
#include "arena.h"
#include "plan.h"

// Who works on a matrix: several threads, or one while the others have matrices of their own.
typedef struct {
    Launch *launch;
    int threads;
    char *scratch; // PRODUCT_BYTES for each thread, unless the matrix is one leaf
} Team;

static inline const Algebra *algebra_of(const Team *team) { return team->launch->plan->kernel->algebra; }

static inline Team team_of(Launch *launch, char *scratch) {
    return (Team){launch, launch->plan->algebra.in_turn ? launch->threads : 1, scratch};
}

static inline View matrix_view(const Tile *tile, int k) {
    return (View){tile->at[k], tile->plan->operands[k].stride[0], tile->plan->operands[k].stride[1]};
}

// Each row is whole cache lines, unless there are so many short ones that it would waste memory.
static inline View reserve_rows(Arena *arena, int64_t rows, int64_t cols, int64_t size) {
    int64_t pitch = rows > 4096 && cols * size < 4 * CACHE_LINE ? cols * size : padded_row(cols, size);
    return (View){reserve(arena, rows * pitch), pitch, size};
}

// An upper triangle is a lower one when both it and the rows that it solves for are read backwards.
static inline void turn_over(View *triangle, View *x, int64_t n) {
    *triangle = (View){shifted(*triangle, n - 1, n - 1).at, -triangle->row, -triangle->col};
    *x = (View){shifted(*x, n - 1, 0).at, -x->row, x->col};
}

// drivers/matmul.c

enum { PRODUCT_BYTES = 1280 << 10 };

// c -= a b, where the rows of c are dense.
void subtract_product(const Team *team, View c, View a, View b, int64_t m, int64_t n, int64_t k);

// drivers/blocked.c

// How much of the work on a matrix is in products, which threads can share.
typedef enum { NO_PRODUCTS, SOME_PRODUCTS, MOSTLY_PRODUCTS } Makeup;

// Gives the plan a task that factorises the matrices of some tiles, and needs `bytes` before the team's scratch.
void share_matrices(Plan *plan, Task *task, int64_t bytes, double cycles, Makeup makeup);

// The triangle may have any strides.
void blocked_substitute(const Team *team, View triangle, View x, int64_t n, int64_t k, bool upper, bool unit);
// `panel` has room for LEAF rows of m elements and a cache line.
void blocked_lu(const Team *team, View a, int32_t *swaps, int64_t m, int64_t n, View panel);
// From the upper triangle, into the upper factor.
void blocked_cholesky(const Team *team, View a, int64_t n);
