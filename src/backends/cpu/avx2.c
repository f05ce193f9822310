/* The kernels on AVX2. A 6 x 16 tile takes 12 of the 16 registers. */
#define LS_SIMD "numerics/simd/avx2.h"
#define LS_TABLE ls_avx2_kernels
#define LS_TABLE_NAME "avx2"
#define TILE_VECTORS 2

#include "backends/cpu/table.h"
