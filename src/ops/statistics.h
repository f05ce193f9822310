/* Batch norm's layers, and the way from each grain's statistics to the running ones. */
#pragma once

#include "ops/tape.h"

struct ls_batch_norm_layer {
    ls_dense affine;
    const ls_shared *mean, *variance, *count;
    int64_t first_col; /* of its means in a row of statistics; its variances follow */
};

/* In training: notes that the stage uses the layer, and gives the layer's place in the row of the tape's first grain.
 * NULL if the tape has failed. */
float *ls_statistics_room(ls_tape *tape, const ls_batch_norm_layer *layer);
/* Once every grain's row of a stage is on this rank. */
void ls_statistics_add(ls_replica *replica, ls_device *device, int stage, int64_t grains);
