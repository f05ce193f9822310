/* The speed of tiled attention at T5's shapes, on any device. */
#pragma once

#include "backends/device.h"

typedef struct attention_shape {
    const char *name;
    int queries, keys; /* of a sample, with 8 heads of 64 and a dropout of 0.1 */
    bool biased;
} attention_shape;

enum { ATTENTION_SHAPES = 3 };
extern const attention_shape attention_shapes[ATTENTION_SHAPES];

/* Of the forward and backward passes together: the median over the rounds, or 0 on a failure. It counts the six
 * products that stored weights would need, and not those that make the scores again. */
double attention_gflops(ls_device *device, attention_shape shape, int samples, int rounds);
