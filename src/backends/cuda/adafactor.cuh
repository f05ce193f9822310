#pragma once

#include "backends/adafactor.h"
#include "backends/cuda/launch.cuh"

static void adafactor(ls_device *device, const ls_adafactor_args *a) {}
