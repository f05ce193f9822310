/* Fitting a model's ls_linear_probe. */
#pragma once

#include "engine/engine.h"

/* What it takes on a device; 0 for a model without one. */
int64_t ls_probe_bytes(const ls_model *model, const ls_kernels *kernels);
/* Takes that from an engine that has just opened, so that no fit can run out of memory in mid-run. */
ls_status ls_probe_open(ls_engine *engine, const ls_kernels *kernels);
/* On all ranks, once the phase that prepares has run. */
ls_status ls_probe_fit(ls_engine *engine);
