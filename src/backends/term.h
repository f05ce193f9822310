#pragma once

#include "backends/kernels.h"

struct ls_term_args {
    ls_exact_sum *sum;
};
