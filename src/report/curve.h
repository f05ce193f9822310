/* One figure's values over a run of any length, in a fixed space. */
#pragma once

#include "base/common.h"

enum { LS_CURVE_BINS = 256, LS_LONGEST_NAME = 200 };

/* The values of neighbouring steps. Its extremes keep a spike that the mean would hide. */
typedef struct ls_bin {
    double count, step, mean, low, high; /* `step` is a mean too */
} ls_bin;

typedef struct ls_curve {
    char name[LS_LONGEST_NAME + 1], phase[LS_LONGEST_NAME + 1];
    bool of_steps; /* from the steps' own lines */
    int shift;     /* a bin has 2 to this power of steps, counted from step 1 */
    int64_t last_step;
    double last;
    int64_t gaps, first_gap; /* values that were NaN or infinite, and the step of the first */
    ls_bin bins[LS_CURVE_BINS];
} ls_curve;

/* `step` is not negative. */
void ls_curve_add(ls_curve *curve, int64_t step, double value);
/* Merges bins until they are that wide, so that equal values of two runs are drawn alike. */
void ls_curve_coarsen(ls_curve *curve, int shift);

typedef struct ls_title {
    char text[2 * LS_LONGEST_NAME + 4];
} ls_title;

/* Its name, and any phase in brackets. */
ls_title ls_curve_title(const ls_curve *curve);
