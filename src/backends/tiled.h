#pragma once

#include "backends/kernels.h"

struct ls_tiled_args {
    ls_exact_sum *sum;
};
