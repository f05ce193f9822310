#pragma once

#include "backends/device.h"
#include "backends/term.h"

static void tally_term(ls_device *device, const ls_term_args *a) {}
