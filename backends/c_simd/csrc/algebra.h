// What the loops offer to the drivers of factorisations.
//
// Small matrices are interleaved: a vector holds the same element of several, and the textbook algorithm runs on all of
// them at once. A large one is halved until its parts are leaves, so that most of the work is in matrix products.
#pragma once

#include "kernel.h"

enum { LEAF = 16 };

// Each element of these dense matrices is a vector, and each of the swaps is as many integers.
typedef struct {
    void (*lu)(void *a, int32_t *swaps, int64_t m, int64_t n);
    void (*exchange)(void *x, const int32_t *swaps, int64_t n, int64_t k); // applies the swaps to the rows
    void (*cholesky)(void *a, int64_t n);
    void (*substitute)(View lower, View x, int64_t n, int64_t k, bool unit); // these two may have any strides
} Interleaved;

// At most LEAF rows or columns of one matrix. Only `lower` need not have dense rows.
typedef struct {
    // Of an m by n panel that is given as its transpose, with a cache line to spare after each row.
    void (*lu)(View columns, int32_t *swaps, int64_t m, int64_t n);
    void (*cholesky)(View a, int64_t n); // into the upper factor, and nonsense below it
    void (*substitute)(View lower, View x, int64_t n, int64_t k, bool unit);
} Leaves;

typedef struct {
    double cos, sin;
} Rotation;

struct Algebra {
    Kernel product;
    int lanes;
    Interleaved interleaved;
    Leaves leaves;
    void (*swap)(void *x, void *y, int64_t n);
    void (*scale)(void *x, int64_t n, double factor);
    // Turns x into the number that a Householder reflection leaves of it, followed by the rest of the reflection's
    // vector, which starts with 1. Returns tau.
    double (*householder)(void *x, int64_t n);
    void (*reflect)(View rows, int64_t count, const void *vector, int64_t n, double tau);
    // Subtracts v w^T + w v^T from the rows between `first` and `last`, and then multiplies them by u into y. The rows
    // and the vectors v, w, u and y are read from `first` to n, in whole cache lines.
    void (*reflect_symmetric)(View rows, void *const vectors[4], int64_t first, int64_t last, int64_t n);
    // Rotation i mixes rows i and i + 1, whose n elements are padded to whole cache lines.
    void (*rotate)(View rows, int64_t n, const Rotation *rotations, int64_t count);
    double (*peak)(View rows, int64_t count, int64_t n); // the largest magnitude, or NaN if there is one
};

static inline double read_real(const char *at, int64_t size) {
    return size == sizeof(float) ? *(const float *)at : *(const double *)at;
}

static inline void write_real(char *at, int64_t size, double value) {
    if (size == sizeof(float))
        *(float *)at = value;
    else
        *(double *)at = value;
}
