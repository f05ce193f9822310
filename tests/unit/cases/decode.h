#pragma once

#include "backends/decode.h"
#include "cases/common.h"

/* Each is followed by a comma. */
#define DECODE_TESTS
