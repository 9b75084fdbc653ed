// One pass of argmax or argmin, which leaves the `best` element of each chunk of `x`, and its position in `out`.
//
// After the first pass, `origin` says where each element of x came from. The last pass has no use for `best`.

#include "team.cuh"

using V = decltype(Rows::x)::Value;

struct Candidate {
    V value;
    Index position;
};

struct FirstBest {
    static Candidate identity() { return {MONOID<V>::identity(), ~Index(0)}; }

    static Candidate merge(Candidate a, Candidate b) {
        if (MONOID<V>::beats(a.value, b.value)) return a;
        return MONOID<V>::beats(b.value, a.value) || b.position < a.position ? b : a;
    }
};

KERNEL {
    const Team team(arguments);
    const Rows &rows = team.rows;
    const Candidate found = team.fold<FirstBest>([&](Index at) { return Candidate{rows.x[at], at}; });
    if (!team.leads()) return;
    rows.out.set(team.chunk, rows.origin.is_scalar() ? i64(found.position) : rows.origin[found.position]);
    if (!rows.best.is_scalar()) rows.best.set(team.chunk, found.value);
}
