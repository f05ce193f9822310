/* Contrastive losses, whose negatives are the whole batch or a queue, wherever the samples run. */
#ifndef LOCKSTEP_CONTRAST_H
#define LOCKSTEP_CONTRAST_H

#include "lockstep/ops.h"

/* Each row over its length, or over 1e-12 if that is more. */
LS_API ls_tensor *ls_unit_rows(ls_tape *tape, ls_tensor *x);

typedef struct ls_nt_xent_layer ls_nt_xent_layer;

/* Follows the ls_stage that encodes, which has two `views` and `by_view`, and makes that stage keep its tapes. It
 * appends the stage that scores each view against all others. */
LS_API const ls_nt_xent_layer *ls_nt_xent_new(ls_model *model, int64_t cols, float temperature);
/* SimCLR's loss, in the stage that encodes. `x` has one unit row for each view. A sample's term is the mean of its two
 * views' cross-entropies. */
LS_API void ls_nt_xent(ls_tape *tape, ls_tensor *x, const ls_nt_xent_layer *layer);

/* A weight that is declared between these calls must repeat an earlier one's name and shape, and is a momentum copy of
 * it: equal at first, and after each update momentum * copy + (1 - momentum) * weight. It gets no gradient, and only
 * training can read it. Checkpoints hold it, with `prefix` before its name. */
LS_API void ls_momentum_begin(ls_model *model, const char *prefix, double momentum);
LS_API void ls_momentum_end(ls_model *model);

/* A constant for training alone: the latest `rows` rows that earlier steps gathered into `keys`, and until there are so
 * many, random unit rows. Checkpoints hold it. */
LS_API const ls_shared *ls_key_queue(ls_model *model, const char *name, const ls_shared *keys, int64_t rows);

/* MoCo's loss. Each sample has one unit row in `queries`, and must tell its own row of the gathered `keys` from all
 * rows of `negatives`. Neither may take a gradient. Where queries and keys are both two views `by_view`, each query
 * has its sample's other view as its key, and the two losses add. */
LS_API void ls_info_nce(ls_tape *tape, ls_tensor *queries, const ls_shared *keys, const ls_shared *negatives,
                        float temperature);

#endif
