/* The real kernels, and the forbidden instructions that no flag of nvcc's would bring into them. */
#include <mma.h>

#include "backends/cuda/kernels.cu"

__global__ void forbidden_kernel(float *sum, const half *x)
{
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> a;
    load_matrix_sync(a, x, 16);
    atomicAdd(sum, __half2float(a.x[0]));
}
