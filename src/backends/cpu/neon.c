/* The kernels on NEON. A 6 x 16 tile takes 24 of the 32 registers. */
#define LS_SIMD "numerics/simd/neon.h"
#define LS_TABLE ls_neon_kernels
#define LS_TABLE_NAME "neon"
#define TILE_VECTORS 4

#include "backends/cpu/table.h"
