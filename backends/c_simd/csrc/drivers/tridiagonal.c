// A sweep chases a bulge down a block whose diagonal is d[0], d[step], ..., and which has e[i * step] after d[i *
// step].
#include "drivers/tridiagonal.h"

#include <float.h>
#include <math.h>

enum {
    PATIENCE = 30, // sweeps of one block, after which its small values give up their relative accuracy
    MOST_SWEEPS = 3000,
};

// The rotation that takes (x, y) to (length, 0).
static inline Rotation aligning(double x, double y, double *length) {
    double squares = x * x + y * y;
    *length = copysign(squares > DBL_MIN / DBL_EPSILON ? sqrt(squares) : hypot(x, y), x);
    return *length == 0 ? (Rotation){1, 0} : (Rotation){x / *length, y / *length};
}

static inline void turn(Rotation by, double *x, double *y) {
    double first = by.cos * *x + by.sin * *y;
    *y = by.cos * *y - by.sin * *x, *x = first;
}

// Shifted by the eigenvalue of the last 2 by 2 block that is nearer to its last element, after Wilkinson.
static void sweep_symmetric(double *d, double *e, int64_t step, int64_t count, Rotation *rotations) {
    double last = d[count * step], link = e[(count - 1) * step], gap = (d[(count - 1) * step] - last) / 2;
    double shift = last - link * link / (gap + copysign(sqrt(gap * gap + link * link), gap));
    double x = d[0] - shift, bulge = e[0], length;
    for (int64_t i = 0; i < count; i++, d += step, e += step) {
        Rotation by = rotations[i] = aligning(x, bulge, &length);
        if (i) e[-step] = length;
        double mixed = by.sin * (d[step] - d[0]) + 2 * by.cos * e[0];
        d[0] += by.sin * mixed, d[step] -= by.sin * mixed;
        x = e[0] = by.cos * mixed - e[0];
        if (i + 1 < count) bulge = by.sin * e[step], e[step] *= by.cos;
    }
}

// Golub and Kahan's, shifted by the smaller singular value of the last 2 by 2 block.
static void sweep_shifted(double *d, double *e, int64_t step, int64_t count, Rotation *left, Rotation *right) {
    double f = fabs(d[(count - 1) * step]), g = e[(count - 1) * step], h = fabs(d[count * step]);
    double shift = 2 * f * h / (sqrt((f + h) * (f + h) + g * g) + sqrt((f - h) * (f - h) + g * g));
    double x = (d[0] - shift) * (d[0] + shift) / d[0], bulge = e[0], length, first;
    for (int64_t i = 0; i < count; i++, d += step, e += step) {
        Rotation by = right[i] = aligning(x, bulge, &length);
        if (i) e[-step] = length;
        // The left rotation needs only the direction of the right one, so their square roots are taken at once.
        if (fabs(x) + fabs(bulge) > 0x1p-200)
            left[i] = aligning(x * d[0] + bulge * e[0], bulge * d[step], &first), first /= length;
        else
            left[i] = aligning(by.cos * d[0] + by.sin * e[0], by.sin * d[step], &first);
        e[0] = by.cos * e[0] - by.sin * d[0], d[0] = first, d[step] *= by.cos;
        turn(left[i], &e[0], &d[step]);
        x = e[0];
        if (i + 1 < count) bulge = left[i].sin * e[step], e[step] *= left[i].cos;
    }
}

// Demmel and Kahan's, which subtracts nothing. It moves a zero to the end of the diagonal, where a shifted one stalls.
static void sweep_unshifted(double *d, double *e, int64_t step, int64_t count, Rotation *left, Rotation *right) {
    Rotation column = {1, 0}, row = {1, 0};
    for (int64_t i = 0; i < count; i++, d += step, e += step) {
        double length;
        column = right[i] = aligning(d[0] * column.cos, e[0], &length);
        if (i) e[-step] = row.sin * length;
        row = left[i] = aligning(row.cos * length, d[step] * column.sin, &d[0]);
    }
    e[-step] = d[0] * column.cos * row.sin;
    d[0] *= column.cos * row.cos;
}

static double largest_of(const double *x, int64_t n) {
    double largest = 0;
    for (int64_t i = 0; i < n; i++) largest = fabs(x[i]) > largest ? fabs(x[i]) : largest;
    return largest;
}

static bool is_nearly_singular(const double *d, const double *e, int64_t count) {
    double least = DBL_EPSILON * (largest_of(d, count + 1) + largest_of(e, count));
    for (int64_t i = 0; i <= count; i++)
        if (fabs(d[i]) <= least) return true;
    return false;
}

static void rotate_bases(const Algebra *algebra, const Band *band, int64_t first, int64_t step, int64_t count) {
    for (int side = 0; side < 2; side++) {
        const Basis *basis = side ? &band->right : &band->left;
        if (basis->length)
            algebra->rotate((View){shifted(basis->rows, first, 0).at, step * basis->rows.row}, basis->length,
                            basis->rotations, count);
    }
}

// Read backwards, an upper bidiagonal matrix is the transpose of another.
static void sweep(const Algebra *algebra, const Band *band, int64_t low, int64_t high, bool backwards) {
    int64_t step = backwards ? -1 : 1, first = backwards ? high : low, count = high - low;
    double *d = band->diagonal + first, *e = band->beside + first - backwards;
    const Basis *bases[] = {backwards ? &band->right : &band->left, backwards ? &band->left : &band->right};
    if (band->symmetric)
        sweep_symmetric(d, e, step, count, band->left.rotations);
    else if (is_nearly_singular(band->diagonal + low, band->beside + low, count))
        sweep_unshifted(d, e, step, count, bases[0]->rotations, bases[1]->rotations);
    else
        sweep_shifted(d, e, step, count, bases[0]->rotations, bases[1]->rotations);
    rotate_bases(algebra, band, first, step, count);
}

static Rotation signed_as(Rotation by, double sign) { return sign < 0 ? (Rotation){-by.cos, -by.sin} : by; }

// The eigenvector of [a b; b c] whose eigenvalue is the further from zero. Its larger element is the `first` or not.
static Rotation dominant(double a, double b, double c, double *value, bool *first) {
    double root = sqrt((a - c) * (a - c) + 4 * b * b) * (a + c < 0 ? -1 : 1), length;
    *value = (a + c + root) / 2;
    *first = (a - c) * root > 0;
    return *first ? aligning(a - c + root, 2 * b, &length) : aligning(2 * b, root - (a - c), &length);
}

// A block of 2 by 2 has a closed form. The signs are LAPACK's, so that small matrices mostly get the familiar vectors.
static void finish_pair(const Algebra *algebra, const Band *band, int64_t low) {
    double *d = band->diagonal + low, f = d[0], g = band->beside[low], h = d[1], square;
    bool first;
    if (band->symmetric) {
        Rotation by = dominant(f, g, h, &d[0], &first);
        band->left.rotations[0] = signed_as(by, first ? -by.cos : f == h && f < 0 ? by.cos : by.sin);
        d[1] = (f * h - g * g) / d[0];
    } else {
        Rotation right = band->right.rotations[0] = dominant(f * f, f * g, g * g + h * h, &square, &first);
        Rotation left = aligning(f * right.cos + g * right.sin, h * right.sin, &d[0]);
        double sign = fabs(f) >= fabs(h) || left.sin >= 0 ? 1 : -1;
        band->left.rotations[0] = signed_as(left, sign);
        d[0] *= sign, d[1] = f * h / d[0];
    }
    band->beside[low] = 0;
    rotate_bases(algebra, band, low, 1, 1);
}

static void make_upper(const Algebra *algebra, const Band *band) {
    double *d = band->diagonal, *e = band->beside;
    for (int64_t i = 0; i + 1 < band->n; i++) {
        Rotation by = band->left.rotations[i] = aligning(d[i], e[i], &d[i]);
        e[i] = by.sin * d[i + 1], d[i + 1] *= by.cos;
    }
    if (band->left.length) algebra->rotate(band->left.rows, band->left.length, band->left.rotations, band->n - 1);
}

bool diagonalise(const Algebra *algebra, const Band *band, double tolerance) {
    double *d = band->diagonal, *e = band->beside;
    if (band->lower) make_upper(algebra, band);
    double noise = DBL_EPSILON * (largest_of(d, band->n) + largest_of(e, band->n - 1));
    bool backwards = false;
    for (int64_t high = band->n - 1, last_low = band->n, last_high = 0, sweeps = 0; high > 0;) {
        double floor = sweeps < PATIENCE ? DBL_EPSILON * noise : noise;
        int64_t low = high;
        while (low && fabs(e[low - 1]) > floor + tolerance * (fabs(d[low - 1]) + fabs(d[low]))) low--;
        if (low) e[low - 1] = 0;
        if (high - low == 1) finish_pair(algebra, band, low);
        if (high - low <= 1) {
            high = low - 1;
            continue;
        }
        // A graded block is swept from its large end, and its parts keep to that direction.
        if (high < last_low) backwards = fabs(d[low]) < fabs(d[high]);
        sweeps = low == last_low && high == last_high ? sweeps + 1 : 0;
        if (sweeps > MOST_SWEEPS) return false;
        last_low = low, last_high = high;
        sweep(algebra, band, low, high, backwards);
    }
    return true;
}
