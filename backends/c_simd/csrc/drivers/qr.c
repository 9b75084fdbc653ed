// The QR factorisation.
#include "drivers/reflections.h"

static Reflections lay_out(Arena *arena, const Team *team) {
    const Operand *operands = team->launch->plan->operands;
    return reserve_reflections(arena, team, operands[2].size[0], operands[2].size[1],
                               operands[1].size[1] ? operands[0].size[1] : 0);
}

static void factorise_tiles(Launch *launch, int64_t first, int64_t last, char *scratch) {
    Arena arena = {scratch};
    Team team = team_of(launch, NULL);
    Reflections work = lay_out(&arena, &team);
    team.scratch = reserve(&arena, 0);
    MoveLoop *move = launch->plan->operands[0].cast.move_in;
    Tile tile;
    for (seek_tile(&tile, launch, first, last); tile.remaining; next_tile(&tile)) {
        View second = matrix_view(&tile, 1);
        move(transposed(work.a), matrix_view(&tile, 2), work.m, work.n);
        triangulate(&work);
        if (!work.p) {
            move(matrix_view(&tile, 0), transposed(work.a), work.m, work.n);
            for (int64_t i = 0; i < work.k; i++) write_real(shifted(second, i, 0).at, work.size, work.taus[i]);
            continue;
        }
        form_q(&work, NULL);
        move(matrix_view(&tile, 0), transposed(work.q), work.m, work.p);
        for (int64_t j = 0; j < work.k; j++) memset(shifted(work.a, j, j + 1).at, 0, (work.p - j - 1) * work.size);
        move(second, transposed(work.a), work.p, work.n);
    }
}

// For `qr` and for `geqrf`, whose second output is a vector.
void plan_qr(Plan *plan) {
    const Operand *second = &plan->operands[1], *a = &plan->operands[2];
    int64_t m = a->size[0], n = a->size[1], p = second->size[0];
    if (a->cast.steps || second->cast.steps || (p != min(m, n) && !(second->size[1] && p == m))) return;
    sort_dims(plan, 0);
    merge_dims(plan);
    set_tiles(plan, 1, 1);
    Arena arena = {0};
    Team team = {&(Launch){.plan = plan}};
    Reflections work = lay_out(&arena, &team);
    double cycles = (double)m * (n + work.p) * (work.k + 8) / plan->kernel->algebra->lanes + 200 * work.k;
    share_matrices(plan, factorise_tiles, arena.bytes, cycles, work.blocked ? MOSTLY_PRODUCTS : NO_PRODUCTS);
}
