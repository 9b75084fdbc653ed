// Loops that only move elements: strided copies and transposes.
#pragma once

#include "loops/vector.h"

// A transpose works on squares of 16-byte rows, because wider vectors shuffle fastest within such groups.
enum { GROUP = 16 / SIZE, PER_VECTOR = VECTOR_BYTES / SIZE, FEW = 4 };

INLINE char *element(View view, int64_t row, int64_t col) { return shifted(view, row, col).at; }

static void move_each(View to, View from, int64_t rows, int64_t cols) {
    for (int64_t r = 0; r < rows; r++) {
        char *out = element(to, r, 0), *in = element(from, r, 0);
        _Pragma("GCC unroll 4") for (int64_t c = 0; c < cols; c++) memcpy(out + c * to.col, in + c * from.col, SIZE);
    }
}

#if ITEM_BITS < 128
// Interleaves the lower or the upper halves of each group.
#define ZIP(i, upper) ((i) / GROUP * GROUP + (i) % GROUP / 2 + upper * GROUP / 2 + (i) % 2 * LANES)

// Transposes each square of GROUP vectors.
INLINE void transpose_groups(Vec x[GROUP]) {
    Vec zipped[GROUP];
    UNROLL
    for (int round = 1; round < GROUP; round *= 2) {
        UNROLL
        for (int i = 0; i < GROUP / 2; i++) {
            zipped[2 * i] = SHUFFLE(x[i], x[i + GROUP / 2], ZIP, 0);
            zipped[2 * i + 1] = SHUFFLE(x[i], x[i + GROUP / 2], ZIP, 1);
        }
        UNROLL
        for (int i = 0; i < GROUP; i++) x[i] = zipped[i];
    }
}

// With few lanes, a whole square fits the registers; and with masks, any part of one can be moved.
#define HAS_SQUARES (HAS_MASKS && (ITEM_BITS == 32 || ITEM_BITS == 64) && !IS_COMPLEX)
#if HAS_SQUARES
// Takes the even or the odd groups.
#define UNZIP(i, odd) (((i) / GROUP * 2 + odd) * GROUP + (i) % GROUP)

INLINE void transpose_square(View to, View from, int64_t rows, int64_t cols, bool whole) {
    Vec x[LANES], unzipped[LANES];
    bool by_halves = whole && LANES == 2 * GROUP; // then the loads put the groups in their places
    UNROLL
    for (int i = 0; i < LANES && by_halves; i++) {
        const char *at = element(from, i % GROUP, i / GROUP * GROUP);
        x[i] = load_groups((const void *[4]){at, at + GROUP * from.row});
    }
    UNROLL
    for (int i = 0; i < LANES && !by_halves; i++, from.at += whole || i < rows ? from.row : 0)
        x[i] = whole ? load(from.at) : load_part(from.at, cols);
    UNROLL
    for (int i = 0; i < LANES; i += GROUP) transpose_groups(x + i);
    UNROLL
    for (int round = GROUP; round < LANES && !by_halves; round *= 2) {
        UNROLL
        for (int i = 0; i < LANES / 2; i++) {
            int even = i / GROUP * 2 * GROUP + i % GROUP;
            unzipped[i] = SHUFFLE(x[even], x[even + GROUP], UNZIP, 0);
            unzipped[i + LANES / 2] = SHUFFLE(x[even], x[even + GROUP], UNZIP, 1);
        }
        UNROLL
        for (int i = 0; i < LANES; i++) x[i] = unzipped[i];
    }
    UNROLL
    for (int i = 0; i < LANES; i++) {
        if (whole)
            store(to.at + i * to.col, x[i]);
        else if (i < cols)
            store_part(to.at + i * to.col, x[i], rows);
    }
}

// Like `transpose`, for any size. The side whose lines lie further apart is walked along those lines.
static void transpose_squares(View to, View from, int64_t rows, int64_t cols) {
    from.col = to.row = SIZE;
    bool down = to.col > from.row;
    for (int64_t outer = 0; outer < (down ? cols : rows); outer += LANES)
        for (int64_t inner = 0; inner < (down ? rows : cols); inner += LANES) {
            int64_t r = down ? inner : outer, c = down ? outer : inner;
            if (rows - r >= LANES && cols - c >= LANES)
                transpose_square(shifted(to, r, c), shifted(from, r, c), LANES, LANES, true);
            else
                transpose_square(shifted(to, r, c), shifted(from, r, c), min(rows - r, LANES), min(cols - c, LANES),
                                 false);
        }
}
#else
// Turns GROUP rows of a vector each into columns.
INLINE void transpose_block(View to, View from) {
    Vec x[GROUP];
    UNROLL
    for (int i = 0; i < GROUP; i++) x[i] = load(element(from, i, 0));
    transpose_groups(x);
    UNROLL
    for (int piece = 0; piece < VECTOR_BYTES / 16; piece++) {
        UNROLL
        for (int i = 0; i < GROUP; i++) memcpy(element(to, 0, piece * GROUP + i), (char *)&x[i] + 16 * piece, 16);
    }
}

// `from` has dense rows, and `to` dense columns. Blocks at the edges overlap their neighbours.
static void transpose(View to, View from, int64_t rows, int64_t cols) {
    from.col = to.row = SIZE;
    for (int64_t row = 0; row < rows; row += GROUP)
        for (int64_t col = 0; col < cols; col += PER_VECTOR) {
            int64_t r = min(row, rows - GROUP), c = min(col, cols - PER_VECTOR);
            transpose_block(shifted(to, r, c), shifted(from, r, c));
        }
}
#endif
#endif

INLINE void copy_row(char *to, const char *from, int64_t bytes) {
    if (VECTOR_BYTES == 32 && bytes >= 16 && bytes < 32) {
        memmove(to, from, 16), memmove(to + bytes - 16, from + bytes - 16, 16);
    } else if (bytes < VECTOR_BYTES && HAS_MASKS) {
        store_part(to, load_part(from, bytes / sizeof(Lane)), bytes / sizeof(Lane));
    } else if (bytes < VECTOR_BYTES || bytes > 2048) {
        memmove(to, from, bytes);
    } else {
        for (int64_t i = 0; i < bytes - VECTOR_BYTES; i += VECTOR_BYTES) store(to + i, load(from + i));
        store(to + bytes - VECTOR_BYTES, load(from + bytes - VECTOR_BYTES));
    }
}

INLINE void fill_row(char *to, const char *element, int64_t n) {
    T value;
    memcpy(&value, element, SIZE);
#if !IS_COMPLEX
    if (n >= LANES) {
        _Pragma("GCC unroll 4") for (int64_t i = 0; i < n - LANES; i += LANES) store(to + i * SIZE, splat(value));
        store(to + (n - LANES) * SIZE, splat(value));
        return;
    }
#endif
    for (int64_t i = 0; i < n; i++) ((T *)to)[i] = value;
}

// The last vector is read from one element earlier, since what follows the last element may not be readable.
INLINE void copy_alternate(char *to, const char *from, int64_t n) {
    if (SIZE != sizeof(Lane) || n <= LANES) {
        for (int64_t i = 0; i < n; i++) memcpy(to + i * SIZE, from + 2 * i * SIZE, SIZE);
        return;
    }
    for (int64_t i = 0; i + LANES < n; i += LANES)
        store(to + i * SIZE, alternate(load(from + 2 * i * SIZE), load(from + 2 * i * SIZE + VECTOR_BYTES), false));
    from += (2 * (n - LANES) - 1) * SIZE;
    store(to + (n - LANES) * SIZE, alternate(load(from), load(from + VECTOR_BYTES), true));
}

#define MIRRORED(i, x) (LANES - 1 - (i))

// `from` is the last element in memory.
INLINE void copy_reversed(char *to, const char *from, int64_t n) {
    int64_t i = 0;
    for (; SIZE == sizeof(Lane) && i + LANES <= n; i += LANES) {
        Vec x = load(from - (i + LANES - 1) * SIZE);
        store(to + i * SIZE, SHUFFLE(x, x, MIRRORED, ));
    }
    for (; i < n; i++) memcpy(to + i * SIZE, from - i * SIZE, SIZE);
}

// Between n pixels of a `few` colours, which is a constant, and planes that are `gap` bytes apart.
INLINE void regroup(T *pixels, char *planes, int64_t gap, int64_t n, int few, bool packs) {
    SIMD
    for (int64_t i = 0; i < n; i++) {
        UNROLL
        for (int c = 0; c < few; c++) {
            T *own = (T *)(planes + c * gap) + i;
            packs ? (pixels[i * few + c] = *own) : (*own = pixels[i * few + c]);
        }
    }
}

// Moves a few rows, if on one side they are dense and on the other they alternate.
static bool regrouped(View to, View from, int64_t rows, int64_t cols) {
    bool packs = from.col == SIZE;
    View pixels = packs ? to : from, planes = packs ? from : to;
    if (SIZE > 4 || planes.col != SIZE || pixels.row != SIZE || pixels.col != rows * SIZE) return false;
#define REGROUP(few, packs) regroup((T *)pixels.at, planes.at, planes.row, cols, few, packs)
    if (rows == 2) packs ? REGROUP(2, true) : REGROUP(2, false);
    if (rows == 3) packs ? REGROUP(3, true) : REGROUP(3, false);
#undef REGROUP
    return rows == 2 || rows == 3;
}

static void move(View to, View from, int64_t rows, int64_t cols) {
    if (is_dense(to, rows, cols, SIZE) && from.row == cols * from.col) cols *= rows, rows = 1, to.col = SIZE;
    if (rows < FEW && regrouped(to, from, rows, cols)) return;
    if (cols < FEW && rows > cols) {
        move(transposed(to), transposed(from), cols, rows);
    } else if (to.col == SIZE && from.col == SIZE) {
        for (int64_t r = 0; r < rows; r++) copy_row(element(to, r, 0), element(from, r, 0), cols * SIZE);
    } else if (to.col == SIZE && !from.col) {
        for (int64_t r = 0; r < rows; r++) fill_row(element(to, r, 0), element(from, r, 0), cols);
    } else if (to.col == SIZE && from.col == 2 * SIZE) { // as in pooling, and in the parts of complex numbers
        for (int64_t r = 0; r < rows; r++) copy_alternate(element(to, r, 0), element(from, r, 0), cols);
    } else if (to.col == SIZE && from.col == -SIZE) {
        for (int64_t r = 0; r < rows; r++) copy_reversed(element(to, r, 0), element(from, r, 0), cols);
#if HAS_SQUARES
    } else if (from.col == SIZE && to.row == SIZE && rows > 2) {
        transpose_squares(to, from, rows, cols);
    } else if (from.row == SIZE && to.col == SIZE && rows > 2) {
        transpose_squares(transposed(to), transposed(from), cols, rows);
#elif ITEM_BITS < 128
    } else if (from.col == SIZE && to.row == SIZE && rows >= GROUP && cols >= PER_VECTOR) {
        transpose(to, from, rows, cols);
    } else if (from.row == SIZE && to.col == SIZE && cols >= GROUP && rows >= PER_VECTOR) {
        transpose(transposed(to), transposed(from), cols, rows);
#endif
    } else {
        move_each(to, from, rows, cols);
    }
}

static void stream(void *to, const void *from, int64_t bytes) {
    int64_t i = min(-(uintptr_t)to % VECTOR_BYTES, bytes);
    if (i) memcpy(to, from, i);
    for (; i + VECTOR_BYTES <= bytes; i += VECTOR_BYTES) store_streaming((char *)to + i, load((const char *)from + i));
    if (i < bytes) memcpy((char *)to + i, (const char *)from + i, bytes - i);
}

MAP_LOOP(map_copy) {
    copy_row(to, as, n * SIZE);
    return true;
}

INLINE T sum_of(T a, T b) {
#if IS_BOOL
    return (a | b) != 0;
#elif IS_HALF
    return narrow(widen(a) + widen(b));
#elif IS_COMPLEX
    return (T){a.re + b.re, a.im + b.im};
#else
    return a + b;
#endif
}

MAP_LOOP(add_rows) {
    SIMD
    for (int64_t i = 0; i < n; i++) ((T *)to)[i] = sum_of(((const T *)as)[i], ((const T *)bs)[i]);
    return true;
}
