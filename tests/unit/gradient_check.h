/* Compares a recipe's first step with a forward pass in double, and with finite differences of it. */
#pragma once

#include "support.h"

enum { MOST_TENSORS = 24, MOST_VALUES = 256 };

typedef struct weights {
    struct tensor {
        char name[64];
        int64_t size;
        double values[MOST_VALUES];
    } tensors[MOST_TENSORS];
    int count;
} weights;

void read_weights(weights *out, const finished_run *run);
const double *weight_named(const weights *w, const char *name);

/* `experiment` must leave the steps, the optimiser and its rate unset. */
void check_gradient(const ls_recipe *recipe, const char *experiment, double (*loss)(const weights *));
