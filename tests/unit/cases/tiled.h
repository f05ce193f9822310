#pragma once

#include "backends/tiled.h"
#include "cases/common.h"

/* Each is followed by a comma. */
#define TILED_TESTS
