/* The life of a step's exact sums: empty, filled by the tapes, added over the ranks, and turned into gradients. */
#pragma once

#include "training/engine.h"

/* Empties what an abandoned attempt left, and sets each sum to its tensor's unit. */
void ls_sums_restart(ls_replica *replica, ls_device *device);

/* Finishes the gradients of the tensors that come from `stage`, and moves their units on. If a unit did not suit its
 * terms it sets `redo` instead. All ranks see the same terms, so they decide alike. */
ls_status ls_sums_settle(ls_engine *engine, int stage, int64_t step, bool *redo);
