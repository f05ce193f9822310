#pragma once

#include "backends/cuda/launch.cuh"
#include "backends/tiled.h"

static void tiled_attention(ls_device *device, const ls_tiled_args *a) {}
