// The transform of one signal, which fills the lanes by being folded into a matrix: its columns are transformed,
// twisted, and transformed again as rows. Any other length is a convolution with a chirp, after Bluestein.
#pragma once

#include "arena.h"
#include "loops/butterflies.h"
#include "loops/moves.h"

// Any root of some order, as the product of one from each of two short tables.
typedef struct {
    Complex128 *fine, *coarse;
    int bits;
} Circle;

typedef struct {
    Phasors *lane_twists;
    Root *twists, *roots[2], *chirp, *filter;
    Complex128 *circle;
    int64_t bytes;
} Tables;

INLINE int circle_bits(int64_t order) { return (65 - __builtin_clzll(order)) / 2; }

static Circle draw_circle(Complex128 *room, int64_t order) {
    int bits = circle_bits(order);
    Circle circle = {room, room + (INT64_C(1) << bits), bits};
    for (int64_t j = 0; j >> bits == 0 && j < order; j++) circle.fine[j] = unit_root(j, order);
    for (int64_t j = 0; j << bits < order; j++) circle.coarse[j] = unit_root(j << bits, order);
    return circle;
}

INLINE Root root_on(Circle circle, int64_t j) {
    Complex128 a = circle.coarse[j >> circle.bits], b = circle.fine[j & ((INT64_C(1) << circle.bits) - 1)];
    return (Root){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static Tables find_tables(const Folding *folding, void *room) {
    int64_t rows = folding->rows, cols = folding->cols, chirped = rows * cols > folding->n;
    Arena arena = {room};
    Tables tables;
    tables.lane_twists = reserve(&arena, rows * sizeof(Phasors));
    tables.twists = reserve(&arena, ceil_div(cols, LANES) * rows * sizeof(Root));
    tables.roots[0] = reserve(&arena, rows * sizeof(Root));
    tables.roots[1] = reserve(&arena, cols * sizeof(Root));
    tables.chirp = reserve(&arena, chirped * folding->n * sizeof(Root));
    tables.filter = reserve(&arena, chirped * rows * cols * sizeof(Root));
    tables.circle = reserve(&arena, 2 * sizeof(Complex128) << circle_bits(2 * rows * cols));
    tables.bytes = arena.bytes;
    return tables;
}

static int64_t table_bytes(const Folding *folding) { return find_tables(folding, NULL).bytes; }

static void transform_matrix(const Folding *folding, const Tables *tables, Root *x, void *scratch, bool inverse) {
    int64_t rows = folding->rows, cols = folding->cols;
    Phasors *in = scratch, *out = in + cols + 1;
    Root *middle = (Root *)(out + cols);
    const Root *twist = tables->twists;
    T sign = inverse ? -1 : 1;
    for (int64_t j = 0; j < cols; j += LANES) {
        int64_t count = min(LANES, cols - j);
        unzip_rows(in, (View){(char *)(x + j), cols * sizeof(Root)}, rows, count);
        transform(out, in, rows, folding->radices[0], tables->roots[0], rows, inverse);
        for (int64_t k = 0; k < rows; k++, twist++) {
            Phasors w = rotated(tables->lane_twists[k], *twist), y = out[k];
            w.im *= sign;
            out[k] = (Phasors){fused(y.re, w.re, -(y.im * w.im)), fused(y.im, w.re, y.re * w.im)};
        }
        move((View){(char *)(middle + j * rows), SIZE, rows * sizeof(Root)}, (View){(char *)out, VECTOR_BYTES, SIZE},
             2 * rows, count);
    }
    for (int64_t k = 0; k < rows; k += LANES) {
        int64_t count = min(LANES, rows - k);
        unzip_rows(in, (View){(char *)(middle + k), rows * sizeof(Root)}, cols, count);
        transform(out, in, cols, folding->radices[1], tables->roots[1], cols, inverse);
        zip_rows((View){(char *)(x + k), rows * sizeof(Root)}, out, cols, count);
    }
}

static void fill_tables(const Folding *folding, void *room, void *scratch) {
    Tables tables = find_tables(folding, room);
    int64_t n = folding->n, rows = folding->rows, cols = folding->cols, length = rows * cols;
    fill_roots(tables.roots[0], rows);
    fill_roots(tables.roots[1], cols);
    Circle circle = draw_circle(tables.circle, length);
    for (int64_t k = 0; k < rows; k++) {
        for (int lane = 0; lane < LANES; lane++) {
            Root w = root_on(circle, lane < cols ? k * lane : 0);
            ((T *)&tables.lane_twists[k].re)[lane] = w.re, ((T *)&tables.lane_twists[k].im)[lane] = w.im;
        }
        for (int64_t j = 0; j < cols; j += LANES) tables.twists[j / LANES * rows + k] = root_on(circle, k * j);
    }
    if (length == n) return;
    circle = draw_circle(tables.circle, 2 * n);
    memset(tables.filter, 0, length * sizeof(Root));
    for (int64_t j = 0, square = 0; j < n; square += 2 * j++ + 1, square -= square < 2 * n ? 0 : 2 * n) {
        Root w = tables.chirp[j] = root_on(circle, square);
        tables.filter[j] = tables.filter[j ? length - j : 0] = (Root){w.re / length, -w.im / length};
    }
    transform_matrix(folding, &tables, tables.filter, scratch, false);
}

#define PART(i, imaginary) ((i) / 2 * 2 + imaginary)
#define NEGATED_IF_REAL(i, x) ((i) % 2 ? (x) : -(x))

// x *= w, or its conjugate if the `sign` is negative.
static void modulate(Root *x, const Root *w, int64_t n, T sign) {
    Vec signs = {EACH_LANE(NEGATED_IF_REAL, sign)};
    for (int64_t i = 0; i < n; i += LANES / 2) {
        int64_t lanes = min(2 * (n - i), LANES);
        Vec a = load_some(x + i, lanes), b = load_some(w + i, lanes);
        Vec crossed = SHUFFLE(a, a, PARTNER, 1) * SHUFFLE(b, b, PART, 1);
        store_some(x + i, fused(crossed, signs, a * SHUFFLE(b, b, PART, 0)), lanes);
    }
}

// The filter is symmetric, so the transform of its conjugate is the conjugate of its transform.
static void transform_signal(const Folding *folding, void *room, void *signal, void *scratch, bool inverse) {
    Tables tables = find_tables(folding, room);
    int64_t n = folding->n, length = folding->rows * folding->cols;
    Root *x = signal;
    if (length == n) {
        transform_matrix(folding, &tables, x, scratch, inverse);
        return;
    }
    T sign = inverse ? -1 : 1;
    modulate(x, tables.chirp, n, sign);
    memset(x + n, 0, (length - n) * sizeof(Root));
    transform_matrix(folding, &tables, x, scratch, false);
    modulate(x, tables.filter, length, sign);
    transform_matrix(folding, &tables, x, scratch, true);
    modulate(x, tables.chirp, n, sign);
}

static void mirror_signal(void *signal, int64_t n) {
    Root *x = signal;
    x[0].im = 0;
    if (n % 2 == 0) x[n / 2].im = 0;
    for (int64_t k = 1; 2 * k < n; k++) x[n - k] = (Root){x[k].re, -x[k].im};
}

static const Fourier FOURIER = {
    LANES,  fill_roots, transform, untangle,
    mirror, unzip_rows, zip_rows,  {table_bytes, fill_tables, transform_signal, mirror_signal},
};
