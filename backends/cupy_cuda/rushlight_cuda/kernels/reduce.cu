// One pass of a reduction, which leaves an element of `out` for each chunk of `x`.

#include "team.cuh"

KERNEL {
    using V = decltype(Rows::x)::Value;
    const Team team(arguments);
    const V total = team.fold<MONOID<V>>([&](Index at) {
        const V x = team.rows.x[at];
        return SQUARES ? mul_(x, x) : x;
    });
    if (team.leads()) team.rows.out.set(team.chunk, total);
}
