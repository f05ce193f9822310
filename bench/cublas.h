/* The little of cuBLAS's binary interface that the benchmark loads, so that a build needs no cuBLAS. */
#pragma once

enum { BLAS_AS_IS = 0, BLAS_TRANSPOSED = 1, BLAS_DEFAULT_MATH = 0 };

typedef int blas_create(void **handle);
typedef int blas_get_version(void *handle, int *version);
typedef int blas_set_stream(void *handle, void *stream);
typedef int blas_set_math_mode(void *handle, int mode);
/* Column-major: c[m][n] = alpha a[m][k] b[k][n] + beta c. */
typedef int blas_sgemm(void *handle, int a_layout, int b_layout, int m, int n, int k, const float *alpha,
                       const float *a, int a_stride, const float *b, int b_stride, const float *beta, float *c,
                       int c_stride);
