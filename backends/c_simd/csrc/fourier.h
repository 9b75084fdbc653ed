// What the loops offer to the driver of Fourier transforms. As many signals as a vector has lanes are transformed at
// once, so an element is a vector of real parts followed by one of imaginary parts, and no butterfly needs a shuffle.
#pragma once

#include "kernel.h"

enum { LARGEST_RADIX = 61, MOST_RADICES = 32 };

// A signal of n elements as a matrix, which has either that many or at least 2n - 1, and no more rows than columns.
typedef struct {
    int64_t n, rows, cols;
    uint8_t radices[2][MOST_RADICES]; // of the rows, and of the columns
} Folding;

// For one dense signal, with room for its matrix. The scratch holds 2 * cols + 1 elements, and a second matrix.
typedef struct {
    int64_t (*table_bytes)(const Folding *folding);
    void (*fill_tables)(const Folding *folding, void *tables, void *scratch);
    void (*transform)(const Folding *folding, void *tables, void *signal, void *scratch, bool inverse);
    void (*mirror)(void *signal, int64_t n);
} SignalLoops;

// `roots` are the complex numbers exp(-2 pi i j / order), for each j below an order that the length divides.
struct Fourier {
    int lanes;
    void (*roots)(void *roots, int64_t order);
    // The length is the product of the radices, which are 2, 4, 8 or odd. x has room for one more element.
    void (*transform)(void *out, void *x, int64_t n, const uint8_t *radices, const void *roots, int64_t order,
                      bool inverse);
    // From the transform of 2n reals that were taken as n complex numbers, to the n + 1 elements of their own; or back.
    void (*untangle)(void *x, int64_t n, const void *roots, bool inverse);
    // Continues the first half of the transform of n reals.
    void (*mirror)(void *x, int64_t n);
    // Between elements and dense rows of `count` complex numbers.
    void (*unzip)(void *elements, View rows, int64_t n, int64_t count);
    void (*zip)(View rows, const void *elements, int64_t n, int64_t count);
    SignalLoops signal;
};
