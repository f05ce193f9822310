#pragma once

#include "backends/decode.h"
#include "backends/device.h"

typedef struct decode_scratch {
    float unused;
} decode_scratch;

static void cached_attention(ls_device *device, const ls_cached_args *a) {}

static void best_tokens(ls_device *device, const ls_best_tokens_args *a) {}
