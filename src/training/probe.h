/* Fitting a model's ls_linear_probe. */
#pragma once

#include "training/engine.h"

/* On all ranks, once the phase that prepares has run. */
ls_status ls_probe_fit(ls_engine *engine);
