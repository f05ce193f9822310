/* Runs one launch of a kernel: its arguments, its blocks and their shared memory. */
#pragma once

#include "cards.h"
#include "stand_in_kernel.h"

namespace stand_in
{

struct Launch {
    Kernel kernel;
    dim3 grid, block;
    std::vector<uint64_t> argument;
};

void run_grid(const Launch &launch, Card &card);

} // namespace stand_in
