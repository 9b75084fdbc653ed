// Conversion between dtypes and layouts, in pieces that stay in the first-level cache.
#include "plan.h"

enum { PIECE = 512, LONG_ROW = 32, WIDEST_ITEM = 16 };

static void extend(Cast *cast, const Loops *const *loops, DType to) {
    DType from = cast->types[cast->steps];
    if (from == to) return;
    if (!loops[to]->from[from]) {
        extend(cast, loops, is_complex(from) ? part_type(from) : is_complex(to) ? part_type(to) : FLOAT32);
        extend(cast, loops, to);
        return;
    }
    cast->loops[cast->steps++] = loops[to]->from[from];
    cast->types[cast->steps] = to;
}

Cast make_cast(const Loops *const *loops, DType from, DType via, DType to) {
    Cast cast = {.types = {from}, .move_in = loops[from]->move, .move_out = loops[to]->move};
    extend(&cast, loops, via);
    extend(&cast, loops, to);
    return cast;
}

static void convert_piece(const Cast *cast, View to, View from, int64_t rows, int64_t cols) {
    _Alignas(CACHE_LINE) char spare[2][PIECE * WIDEST_ITEM];
    int64_t in_size = cast_in_size(cast), out_size = cast_out_size(cast);
    char *in = from.at;
    if (!is_dense(from, rows, cols, in_size)) cast->move_in(dense(in = spare[1], cols, in_size), from, rows, cols);
    bool direct = is_dense(to, rows, cols, out_size);
    for (int step = 0; step < cast->steps; step++) {
        char *out = direct && step == cast->steps - 1 ? to.at : spare[step % 2];
        cast->loops[step](out, in, NULL, NULL, rows * cols);
        in = out;
    }
    if (!direct) cast->move_out(to, dense(in, cols, out_size), rows, cols);
}

void transfer(const Cast *cast, View to, View from, int64_t rows, int64_t cols) {
    if (!cast->steps) {
        cast->move_in(to, from, rows, cols);
        return;
    }
    // A piece is transposed in its wider type, since a square of narrow elements is too large for it.
    int64_t in_size = cast_in_size(cast), out_size = cast_out_size(cast);
    View narrow = in_size < out_size ? from : to;
    int64_t size = min(in_size, out_size);
    if (size < 4 && narrow.row == size && narrow.col != size && min(rows, cols) >= LONG_ROW / 2) {
        transfer(cast, transposed(to), transposed(from), cols, rows);
        return;
    }
    bool dense_rows = from.col == in_size && to.col == out_size;
    if (cast->steps == 1 && dense_rows && (cols >= LONG_ROW || rows == 1)) {
        for (int64_t r = 0; r < rows; r++) cast->loops[0](to.at + r * to.row, from.at + r * from.row, NULL, NULL, cols);
        return;
    }
    int64_t width = min(cols, dense_rows || rows == 1 ? PIECE : LONG_ROW), height = PIECE / width;
    for (int64_t r = 0; r < rows; r += height)
        for (int64_t c = 0; c < cols; c += width)
            convert_piece(cast, shifted(to, r, c), shifted(from, r, c), min(height, rows - r), min(width, cols - c));
}
