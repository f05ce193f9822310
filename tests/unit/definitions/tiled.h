#pragma once

#include "backends/tiled.h"
#include "definitions/common.h"

static void tiled_attention(ls_device *device, const ls_tiled_args *a) {}
