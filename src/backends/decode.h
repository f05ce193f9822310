#pragma once

#include "backends/kernels.h"

struct ls_cached_args {
    ls_exact_sum *sum;
};
struct ls_best_tokens_args {
    ls_exact_sum *sum;
};
