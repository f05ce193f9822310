/* Runs the threads of one block, and gives meaning to barriers and shuffles. */
#pragma once

#include "stand_in_kernel.h"

namespace stand_in
{

constexpr unsigned MOST_THREADS = 1024;

/* The caller has set blockIdx, blockDim and gridDim. The name is for complaints. */
void run_block(const Kernel &kernel, const void *argument, const char *name);

} // namespace stand_in
