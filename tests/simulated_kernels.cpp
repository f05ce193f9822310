/* The product's CUDA kernels, unchanged, as C++ over the stand-in. */
#include "backends/cuda/kernels.cu" // NOLINT(bugprone-suspicious-include)
