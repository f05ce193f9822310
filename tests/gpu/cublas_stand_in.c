/* As much of cuBLAS as the benchmark calls, over the CUDA stand-in. It multiplies on the host. */
#include <cuda_runtime_api.h>
#include <stdlib.h>

#include "../../bench/cublas.h"

blas_create cublasCreate_v2;
blas_get_version cublasGetVersion_v2;
blas_set_stream cublasSetStream_v2;
blas_set_math_mode cublasSetMathMode;
blas_sgemm cublasSgemm_v2;

static cudaStream_t queue;

int cublasCreate_v2(void **handle)
{
    *handle = &queue;
    return 0;
}

int cublasGetVersion_v2(void *handle, int *version)
{
    *version = 0;
    return 0;
}

int cublasSetStream_v2(void *handle, void *stream)
{
    queue = stream;
    return 0;
}

int cublasSetMathMode(void *handle, int mode)
{
    return mode != BLAS_DEFAULT_MATH;
}

static float *fetch(const float *matrix, size_t count)
{
    float *copy;
    if (cudaMallocHost((void **)&copy, count * sizeof *copy) ||
        cudaMemcpyAsync(copy, matrix, count * sizeof *copy, cudaMemcpyDeviceToHost, queue) ||
        cudaStreamSynchronize(queue))
        abort();
    return copy;
}

int cublasSgemm_v2(void *handle, int a_layout, int b_layout, int m, int n, int k, const float *alpha, const float *a,
                   int a_stride, const float *b, int b_stride, const float *beta, float *c, int c_stride)
{
    if (a_stride != (a_layout ? k : m) || b_stride != (b_layout ? n : k) || c_stride != m || *alpha != 1 || *beta != 0)
        return 1;
    float *left = fetch(a, (size_t)m * k), *right = fetch(b, (size_t)k * n), *out = fetch(c, (size_t)m * n);
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int p = 0; p < k; p++)
                sum += left[a_layout ? p + i * k : i + p * m] * right[b_layout ? j + p * n : p + j * k];
            out[i + j * m] = sum;
        }
    return cudaMemcpyAsync(c, out, (size_t)m * n * sizeof *c, cudaMemcpyHostToDevice, queue) ||
           cudaStreamSynchronize(queue) || cudaFreeHost(left) || cudaFreeHost(right) || cudaFreeHost(out);
}
