/* The blocks of a Transformer that normalises before each sublayer. */
#ifndef LOCKSTEP_TRANSFORMER_H
#define LOCKSTEP_TRANSFORMER_H

#include "lockstep/decode.h"

/* weight * x / sqrt(mean(x^2) + epsilon) along each row. */
LS_API ls_tensor *ls_rms_norm(ls_tape *tape, ls_tensor *x, const ls_shared *weight, float epsilon);

#endif
