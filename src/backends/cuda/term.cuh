#pragma once

#include "backends/cuda/launch.cuh"
#include "backends/term.h"

static void tally_term(ls_device *device, const ls_term_args *a) {}
