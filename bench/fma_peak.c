/* Built for the machine that runs it, with the widest vectors that it has. */
#include "fma_peak.h"

#if defined(__AVX512F__)
#define LS_SIMD "numerics/simd/avx512.h"
#elif defined(__AVX2__)
#define LS_SIMD "numerics/simd/avx2.h"
#elif defined(__aarch64__)
#define LS_SIMD "numerics/simd/neon.h"
#endif
#include "base/machine.h"
#include "numerics/simd.h"

enum { CHAINS = LANES == 8 ? 12 : 24, STEPS = 5000000, TRIES = 20 };

static volatile float opaque = 0.5F;

double fma_peak_gflops(void)
{
    double best = 0;
    for (int attempt = 0; attempt < TRIES; attempt++) {
        const double start = ls_now();
        const vf a = vf_set(opaque), b = vf_set(opaque);
        vf chains[CHAINS], total = vf_set(0);
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++)
            chains[c] = vf_set(opaque);
        for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll 24
            for (int c = 0; c < CHAINS; c++)
                chains[c] = vf_fma(a, b, chains[c]);
        }
#pragma GCC unroll 24
        for (int c = 0; c < CHAINS; c++)
            total += chains[c];
        float lanes[LANES];
        vf_store(lanes, total);
        opaque = lanes[0] > 0 ? 0.5F : 0.25F;
        const double rate = 2.0 * LANES * CHAINS * STEPS / (ls_now() - start) * 1e-9;
        best = rate > best ? rate : best;
    }
    return best;
}
