#pragma once

#include "backends/term.h"
#include "cases/common.h"

/* Each is followed by a comma. */
#define TERM_TESTS
