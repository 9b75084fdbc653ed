// Copies between boxes of any two layouts, as a series of matrices.
#include "plan.h"

enum { FEW_ROWS = 8 };

typedef struct {
    int64_t size, to, from;
} Step;

// Lists the dimensions in the order of the destination, and joins those that both sides walk as one.
static int order_steps(Step steps[BOX_RANK], const Box *to, const Box *from) {
    int count = 0, rank = 0;
    for (int dim = 0; dim < BOX_RANK; dim++) {
        if (from->size[dim] == 1) continue;
        int place = count++;
        for (; place && steps[place - 1].to > to->stride[dim]; place--) steps[place] = steps[place - 1];
        steps[place] = (Step){from->size[dim], to->stride[dim], from->stride[dim]};
    }
    for (int d = 0; d < count; d++) {
        Step *inner = &steps[max(rank - 1, 0)];
        if (rank && inner->size * inner->to == steps[d].to && inner->size * inner->from == steps[d].from)
            inner->size *= steps[d].size;
        else
            steps[rank++] = steps[d];
    }
    while (rank < 2) steps[rank++] = (Step){.size = 1};
    return rank;
}

// The dimension along which the source lies, if that is another; or else the nearest that is not short.
static int choose_rows(const Step *steps, int rank) {
    int closest = 0, rows = 1;
    for (int d = 1; d < rank; d++) {
        if (steps[d].from && steps[d].from < steps[closest].from) closest = d;
        if (steps[rows].size < FEW_ROWS && steps[d].size > steps[rows].size) rows = d;
    }
    return closest ? closest : rows;
}

static void transfer_steps(const Cast *cast, char *to, char *from, const Step *steps, int d) {
    if (d == 1)
        transfer(cast, (View){to, steps[1].to, steps[0].to}, (View){from, steps[1].from, steps[0].from}, steps[1].size,
                 steps[0].size);
    else
        for (int64_t i = 0; i < steps[d].size; i++)
            transfer_steps(cast, to + i * steps[d].to, from + i * steps[d].from, steps, d - 1);
}

void transfer_box(const Cast *cast, const Box *to, const Box *from) {
    for (int dim = 0; dim < BOX_RANK; dim++)
        if (!from->size[dim]) return; // as when a tile's windows lie wholly in the padding
    Step steps[BOX_RANK];
    int rank = order_steps(steps, to, from);
    for (int d = choose_rows(steps, rank); d > 1; d--) {
        Step rows = steps[d];
        steps[d] = steps[d - 1], steps[d - 1] = rows;
    }
    transfer_steps(cast, to->at, from->at, steps, rank - 1);
}
