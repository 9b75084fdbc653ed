/* The part of cuBLAS that is called by ctypes, with its true parameters. Python sets the functions behind it. */

#include <stddef.h>

int (*set_stream)(void *, void *);
int (*set_workspace)(void *, void *, size_t);
int (*gemm)(const long long *);

int cublasSetStream_v2(void *handle, void *stream) { return set_stream(handle, stream); }

int cublasSetWorkspace_v2(void *handle, void *workspace, size_t size) { return set_workspace(handle, workspace, size); }

int cublasGemmStridedBatchedEx(void *handle, int transa, int transb, int m, int n, int k, const void *alpha,
                               const void *a, int a_type, int lda, long long a_stride, const void *b, int b_type,
                               int ldb, long long b_stride, const void *beta, void *c, int c_type, int ldc,
                               long long c_stride, int batch, int compute_type, int algorithm) {
    /* clang-format off */
    const long long arguments[] = {
        (long long)handle, transa, transb, m, n, k, (long long)alpha,
        (long long)a, a_type, lda, a_stride,
        (long long)b, b_type, ldb, b_stride,
        (long long)beta,
        (long long)c, c_type, ldc, c_stride,
        batch, compute_type, algorithm,
    };
    /* clang-format on */
    return gemm(arguments);
}
