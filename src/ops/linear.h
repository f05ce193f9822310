/* The products with a shared tensor, for the ops that fuse one. */
#pragma once

#include "ops/tape.h"

/* A map from `x` through a shared tensor: a dense layer, or for ids a look-up in `weight`. */
typedef struct ls_projection {
    ls_node node;
    ls_dense layer;
} ls_projection;

/* Checks the operands and applies the map, recording nothing. */
ls_tensor *ls_project(ls_tape *tape, const char *op, ls_tensor *x, ls_dense layer);
/* Adds to the layer's sums and to the gradient of `x`. */
void ls_project_backward(ls_tape *tape, ls_tensor *x, ls_dense layer, const float *dy);

/* Adds transpose(dy) * x to the sum of `weight`, grain by grain. */
void ls_sum_weight_gradient(ls_tape *tape, const ls_shared *weight, const ls_rows *rows, const float *dy,
                            const float *x);
/* Fills in the sum and the workspace, and runs the kernel. */
void ls_sum_row_gradient(ls_tape *tape, const ls_shared *shared, ls_row_gradient terms);
