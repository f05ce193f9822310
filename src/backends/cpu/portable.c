/* The kernels in plain C: the reference for every other back end. */
#define LS_SIMD "numerics/simd/scalar.h"
#define LS_TABLE ls_portable_kernels
#define LS_TABLE_NAME "portable"
#define TILE_VECTORS 4

#include "backends/cpu/table.h"
