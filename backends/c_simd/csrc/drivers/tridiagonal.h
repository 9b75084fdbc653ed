// The implicit QR iteration, which rotates a symmetric tridiagonal or a bidiagonal matrix until it is diagonal.
#pragma once

#include "algebra.h"

// Rows that are rotated along with the matrix, unless they have no length.
typedef struct {
    View rows;
    int64_t length;
    Rotation *rotations; // room for one to each row
} Basis;

// Its elements must be so near to 1 that their squares are in range.
typedef struct {
    double *diagonal, *beside;
    int64_t n;
    bool symmetric, lower;
    Basis left, right; // a symmetric matrix has only the left one
} Band;

// To a relative `tolerance`. False if it does not converge.
bool diagonalise(const Algebra *algebra, const Band *band, double tolerance);
