#pragma once

#include "backends/cuda/launch.cuh"
#include "backends/decode.h"

static void cached_attention(ls_device *device, const ls_cached_args *a) {}

static void best_tokens(ls_device *device, const ls_best_tokens_args *a) {}
