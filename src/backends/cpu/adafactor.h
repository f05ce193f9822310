#pragma once

#include "backends/adafactor.h"
#include "backends/device.h"

typedef struct adafactor_scratch {
    float unused;
} adafactor_scratch;

static void adafactor(ls_device *device, const ls_adafactor_args *a) {}
