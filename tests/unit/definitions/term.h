#pragma once

#include "backends/term.h"
#include "definitions/common.h"

static void tally_term(ls_device *device, const ls_term_args *a) {}
