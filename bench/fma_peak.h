#pragma once

/* One thread's rate on fused multiply-adds that touch no memory: the best of several tries. */
double fma_peak_gflops(void);
