/* One stage run over this rank's grains, by its workers. */
#pragma once

#include "engine/engine.h"

/* The items that a GPU's worker will start with; empty if it has none. */
ls_range ls_pass_first_items(ls_engine *engine, const ls_pass *pass);
/* Failures stay on the workers' tapes. */
void ls_pass_run(ls_engine *engine, const ls_pass *pass);
