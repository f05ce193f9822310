#pragma once

#include "backends/adafactor.h"
#include "definitions/common.h"

static void adafactor(ls_device *device, const ls_adafactor_args *a) {}
