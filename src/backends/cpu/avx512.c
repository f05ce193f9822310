/* The kernels on AVX-512. A 6 x 64 tile takes 24 of the 32 registers. */
#define LS_SIMD "numerics/simd/avx512.h"
#define LS_TABLE ls_avx512_kernels
#define LS_TABLE_NAME "avx512"
#define TILE_VECTORS 4

#include "backends/cpu/table.h"
