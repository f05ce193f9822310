/* What losses are built from. */
#pragma once

#include "ops/tape.h"

/* The gradient of the batch's loss by one of its terms. */
float ls_loss_scale(const ls_tape *tape);
/* Adds a term for each row to its grain's total. Metric 0 is the loss. */
void ls_score(ls_tape *tape, const ls_rows *rows, const float *terms, int metric);
