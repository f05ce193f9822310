#pragma once

#include "backends/kernels.h"

struct ls_adafactor_args {
    ls_exact_sum *sum;
};
