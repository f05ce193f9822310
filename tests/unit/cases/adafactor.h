#pragma once

#include "backends/adafactor.h"
#include "cases/common.h"

/* Each is followed by a comma. */
#define ADAFACTOR_TESTS
