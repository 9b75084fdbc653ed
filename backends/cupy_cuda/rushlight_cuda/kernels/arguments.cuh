// What every kernel is given: a walk over rows, with a row of each operand at each place.
//
// _source.py defines OPERANDS, SETTINGS, INDEX, RANK and THREADS, and _packing.py lays out the same bytes as
// `Arguments`. Every field has 8 bytes, so there is no padding to agree on.

#include "numbers.cuh"

using Index = INDEX;

#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS) kernel(const Arguments arguments)

// Host memory, which the host looks at whenever it has waited for the device.
struct Faults {
    enum Kind { NONE, BAD_INDEX, ZERO_DIVISOR };
    i64 kind, index, size;
};

struct Operand {
    void *address; // null for a scalar
    i64 scalar;    // an integer, or the bits of a double
};

struct Layout {
    i64 step;
    i64 strides[RANK];
};

struct Arguments {
#define OPERAND(name, Stored, Role) Operand name;
    struct {
        OPERANDS(OPERAND)
    } operands;
    volatile Faults *faults;
    i64 places, rank;
    i64 sizes[RANK]; // the fastest dimension first
#define LAYOUT(name, Stored, Role) Layout name;
    struct {
        OPERANDS(LAYOUT)
    } layouts;
#define SETTING(name) i64 name;
    SETTINGS(SETTING)
};

// Threads that race here belong to one launch, and so differ only in which bad index they name.
inline void report(const Arguments &arguments, Faults::Kind kind, i64 index = 0, i64 size = 0) {
    if (arguments.faults->kind != Faults::NONE) return;
    arguments.faults->index = index;
    arguments.faults->size = size;
    arguments.faults->kind = kind;
}

// Elements a step apart, or one scalar. They are stored as one type, and converted to that of their role when read.
template <class StoredType, class Role> struct Row {
    using Stored = StoredType;
    using Value = ValueOf<Role>;

    Stored *first;
    Index step;
    i64 scalar;

    bool is_scalar() const { return !first; }

    static Value value_of(Stored element) {
        if constexpr (SAME(Stored, Role))
            return widen(element);
        else
            return widen(narrow<Role>(widen(element)));
    }

    Value operator[](Index at) const {
        if (first) return value_of(first[at * step]);
        if constexpr (IS_COMPLEX(Value))
            return {}; // complex scalars are declined
        else if constexpr (IS_FLOAT(Value))
            return Value(bit_cast<double>(scalar));
        else
            return Value(scalar);
    }

    template <class V> void set(Index at, V value) const { first[at * step] = narrow<Stored>(value); }
};

struct Rows {
#define ROW(name, Stored, Role) Row<Stored, Role> name;
    OPERANDS(ROW)
};

// The rows at a place in the walk. A scalar's strides are 0, so its address stays null.
inline Rows locate(const Arguments &arguments, Index place) {
#define START(name, Stored, Role) \
    {(Stored *)arguments.operands.name.address, Index(arguments.layouts.name.step), arguments.operands.name.scalar},
    Rows rows{OPERANDS(START)};
    UNROLL
    for (int dim = 0; dim < RANK; dim++) {
        if (dim >= arguments.rank) break;
        Index coordinate = place;
        if (dim + 1 < arguments.rank) {
            place /= Index(arguments.sizes[dim]);
            coordinate -= place * Index(arguments.sizes[dim]);
        }
#define ADVANCE(name, Stored, Role) rows.name.first += coordinate * Index(arguments.layouts.name.strides[dim]);
        OPERANDS(ADVANCE)
    }
    return rows;
}

inline Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

inline Index lesser(Index a, Index b) { return a < b ? a : b; }

inline Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

// A kernel that gives each place to one thread, whose body sees `arguments` and `rows`.
#define KERNEL_FOR_EACH_PLACE                                                                                   \
    inline void at_place(const Arguments &arguments, const Rows &rows);                                         \
    KERNEL {                                                                                                    \
        if (thread_number() < Index(arguments.places)) at_place(arguments, locate(arguments, thread_number())); \
    }                                                                                                           \
    inline void at_place(const Arguments &arguments, const Rows &rows)
