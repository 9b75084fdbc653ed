// Cooley and Tukey's transform, decimated in time and depth first, so that the short transforms stay in the cache.
#pragma once

#include "fourier.h"
#include "loops/vector.h"

#define COMPLEX (ITEM_BITS == 32 ? COMPLEX64 : COMPLEX128)

typedef struct {
    T re, im;
} Root;

typedef struct {
    Vec re, im;
} Phasors;

// From an angle of at most an eighth of a turn, which loses nothing to the rounding of pi.
static Complex128 unit_root(int64_t j, int64_t order) {
    int64_t turns = (4 * j + order / 2) / order;
    double angle = M_PI_2 * (4 * j - turns * order) / order, c = cos(angle), s = sin(angle);
    return (Complex128[]){{c, -s}, {-s, -c}, {-c, s}, {s, c}}[turns % 4];
}

static void fill_roots(void *table, int64_t order) {
    Root *roots = table;
    for (int64_t j = 0, quarter = order / 4; j < order; j++) {
        if (2 * j > order) {
            roots[j] = (Root){roots[order - j].re, -roots[order - j].im};
        } else if (order % 4 == 0 && j >= quarter) {
            roots[j] = (Root){roots[j - quarter].im, -roots[j - quarter].re};
        } else if (order % 4 == 0 && 2 * j > quarter) {
            roots[j] = (Root){-roots[quarter - j].im, -roots[quarter - j].re};
        } else {
            Complex128 w = unit_root(j, order);
            roots[j] = (Root){w.re, w.im};
        }
    }
}

INLINE Phasors phasor_sum(Phasors a, Phasors b) { return (Phasors){a.re + b.re, a.im + b.im}; }
INLINE Phasors phasor_difference(Phasors a, Phasors b) { return (Phasors){a.re - b.re, a.im - b.im}; }
INLINE Phasors conjugated(Phasors a) { return (Phasors){a.re, -a.im}; }

INLINE Phasors rotated(Phasors a, Root w) {
    return (Phasors){fused(a.re, splat(w.re), -(a.im * w.im)), fused(a.im, splat(w.re), a.re * w.im)};
}

// a - i b, and a + i b.
INLINE void cross(Phasors a, Phasors b, Phasors *behind, Phasors *ahead) {
    *behind = (Phasors){a.re + b.im, a.im - b.re};
    *ahead = (Phasors){a.re - b.im, a.im + b.re};
}

// The transform of `radix` elements, whose roots are `step` apart.
INLINE void butterfly(Phasors *y, Phasors *x, int radix, const Root *roots, int64_t step) {
    if (radix == 2) {
        y[0] = phasor_sum(x[0], x[1]), y[1] = phasor_difference(x[0], x[1]);
    } else if (radix == 4) {
        Phasors even = phasor_sum(x[0], x[2]), odd = phasor_sum(x[1], x[3]);
        y[0] = phasor_sum(even, odd), y[2] = phasor_difference(even, odd);
        cross(phasor_difference(x[0], x[2]), phasor_difference(x[1], x[3]), &y[1], &y[3]);
    } else {
        y[0] = x[0];
        _Pragma("GCC unroll 2") for (int t = 1; t <= radix / 2; t++) {
            Phasors sum = phasor_sum(x[t], x[radix - t]);
            x[radix - t] = phasor_difference(x[t], x[radix - t]), x[t] = sum;
            y[0] = phasor_sum(y[0], sum);
        }
        _Pragma("GCC unroll 2") for (int j = 1; j <= radix / 2; j++) {
            Phasors cosines = x[0], sines = {0};
            _Pragma("GCC unroll 2") for (int t = 1, power = j; t <= radix / 2;
                                         t++, power += power + j < radix ? j : j - radix) {
                Vec c = splat(roots[power * step].re), s = splat(roots[power * step].im);
                cosines = (Phasors){fused(x[t].re, c, cosines.re), fused(x[t].im, c, cosines.im)};
                sines = (Phasors){fused(x[radix - t].re, s, sines.re), fused(x[radix - t].im, s, sines.im)};
            }
            cross(cosines, sines, &y[radix - j], &y[j]);
        }
    }
}

// With the two parts exchanged on the way in and out, a transform is its own inverse.
typedef struct {
    const Root *roots;
    int64_t re, im; // where the parts lie in an element
} Direction;

// Joins `radix` transforms of length m, which start `apart` elements apart in `parts`. x and y hold `radix` elements.
INLINE void join(Direction way, Vec *out, const Vec *parts, int64_t apart, int64_t m, int64_t step, int radix,
                 Phasors *x, Phasors *y) {
    for (int64_t k = 0; k < m; k++) {
        _Pragma("GCC unroll 5") for (int r = 0; r < radix; r++) {
            x[r] = (Phasors){parts[2 * (r * apart + k) + way.re], parts[2 * (r * apart + k) + way.im]};
            if (r && k) x[r] = rotated(x[r], way.roots[r * k * step]);
        }
        butterfly(y, x, radix, way.roots, m * step);
        _Pragma("GCC unroll 5") for (int r = 0; r < radix; r++) out[2 * (r * m + k) + way.re] = y[r].re,
                                                                                      out[2 * (r * m + k) + way.im] =
                                                                                          y[r].im;
    }
}

static __attribute__((noinline)) void join_many(Direction way, Vec *out, const Vec *parts, int64_t apart, int64_t m,
                                                int64_t step, int radix) {
    Phasors x[LARGEST_RADIX], y[LARGEST_RADIX];
    join(way, out, parts, apart, m, step, radix, x, y);
}

// Of the n elements of x that are `stride` apart. The roots of order n are `step` apart.
static void decimate(const Direction *way, Vec *out, const Vec *x, int64_t stride, int64_t n, const uint8_t *radices,
                     int64_t step) {
    int radix = *radices;
    int64_t m = radix == 4 ? n >> 2 : n / radix;
    if (m > 1) {
        for (int r = 0; r < radix; r++)
            decimate(way, out + 2 * r * m, x + 2 * r * stride, stride * radix, m, radices + 1, step * radix);
        x = out, stride = m;
    }
#define JOIN(radix) \
    case radix: join(*way, out, x, stride, m, step, radix, (Phasors[radix]){0}, (Phasors[radix]){0}); break;
    switch (radix) {
        JOIN(2)
        JOIN(3)
        JOIN(4)
        JOIN(5)
    default: join_many(*way, out, x, stride, m, step, radix);
    }
#undef JOIN
}

static void transform(void *out, const void *x, int64_t n, const uint8_t *radices, const void *roots, int64_t order,
                      bool inverse) {
    if (n == 1)
        memcpy(out, x, sizeof(Phasors));
    else
        decimate(&(Direction){roots, inverse, !inverse}, out, x, 1, n, radices, order / n);
}

// The transforms of the even and of the odd reals are the two symmetric parts of that of the complex numbers.
static void untangle(void *elements, int64_t n, const void *table, bool inverse) {
    Phasors *x = elements;
    const Root *roots = table;
    Vec first = x[0].re, second = inverse ? x[n].re : x[0].im;
    x[0] = (Phasors){first + second, inverse ? first - second : splat(0)};
    x[n] = (Phasors){first - second, splat(0)};
    T scale = inverse ? 1 : 0.5;
    for (int64_t k = 1; 2 * k <= n; k++) {
        Phasors near = {x[k].re * scale, x[k].im * scale}, far = {x[n - k].re * scale, x[n - k].im * -scale};
        Phasors even = phasor_sum(near, far);
        Phasors odd = rotated(phasor_difference(near, far), (Root){roots[k].im, inverse ? roots[k].re : -roots[k].re});
        x[n - k] = (Phasors){even.re - odd.re, odd.im - even.im};
        x[k] = phasor_sum(even, odd);
    }
}

static void mirror(void *elements, int64_t n) {
    Phasors *x = elements;
    x[0].im = splat(0);
    for (int64_t k = 1; 2 * k < n; k++) x[n - k] = conjugated(x[k]);
}

#define ALTERNATE(i, odd) (2 * (i) + odd)
#define INTERLEAVE(i, upper) ((i) / 2 + upper * LANES / 2 + (i) % 2 * LANES)

// From and to the first `count` lanes.
INLINE Phasors load_phasors(const void *from, int64_t count) {
    Vec low = load_some(from, min(2 * count, LANES));
    Vec high = 2 * count > LANES ? load_some((const char *)from + VECTOR_BYTES, 2 * count - LANES) : splat(0);
    return (Phasors){SHUFFLE(low, high, ALTERNATE, 0), SHUFFLE(low, high, ALTERNATE, 1)};
}

INLINE void store_phasors(void *to, Phasors x, int64_t count) {
    store_some(to, SHUFFLE(x.re, x.im, INTERLEAVE, 0), min(2 * count, LANES));
    if (2 * count > LANES) store_some((char *)to + VECTOR_BYTES, SHUFFLE(x.re, x.im, INTERLEAVE, 1), 2 * count - LANES);
}

static void unzip_rows(void *elements, View rows, int64_t n, int64_t count) {
    for (Phasors *x = elements; n; n--, x++, rows.at += rows.row) *x = load_phasors(rows.at, count);
}

static void zip_rows(View rows, const void *elements, int64_t n, int64_t count) {
    for (const Phasors *x = elements; n; n--, x++, rows.at += rows.row) store_phasors(rows.at, *x, count);
}
