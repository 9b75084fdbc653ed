// The prefixes of each chunk of `x`, carried on from the `totals` of all the chunks before it. A lane takes BATCH
// neighbours. `out` may be `x`.

#include "team.cuh"

KERNEL {
    using V = decltype(Rows::x)::Value;
    using Monoid = MONOID<V>;
    const Team team(arguments);
    const Index start = team.begin + team.lane * BATCH;

    V prefixes[BATCH], total = Monoid::identity();
    UNROLL
    for (int i = 0; i < BATCH; i++) {
        if (start + i < team.end) total = i ? Monoid::merge(total, team.rows.x[start + i]) : team.rows.x[start];
        prefixes[i] = total;
    }

    // Hillis and Steele's scan of the lanes' totals.
    __shared__ V totals[THREADS];
    totals[threadIdx.x] = total;
    __syncthreads();
    for (u32 distance = 1; distance < team.lanes; distance *= 2) {
        if (team.lane >= distance) total = Monoid::merge(totals[threadIdx.x - distance * team.spacing], total);
        __syncthreads();
        totals[threadIdx.x] = total;
        __syncthreads();
    }

    V before = team.lane ? totals[threadIdx.x - team.spacing] : Monoid::identity();
    if (team.chunk) before = Monoid::merge(team.rows.totals[team.chunk - 1], before);
    UNROLL
    for (int i = 0; i < BATCH; i++)
        if (start + i < team.end)
            team.rows.out.set(start + i, start ? Monoid::merge(before, prefixes[i]) : prefixes[i]);
}
