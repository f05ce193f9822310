#pragma once

#include "backends/device.h"
#include "backends/tiled.h"

typedef struct tiled_scratch {
    float unused;
} tiled_scratch;

static void tiled_attention(ls_device *device, const ls_tiled_args *a) {}
