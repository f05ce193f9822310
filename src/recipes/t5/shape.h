/* A T5's sizes, as its config.json has them. */
#pragma once

#include "base/common.h"

typedef struct t5_shape {
    int64_t vocabulary; /* rows of the embedding */
    int64_t width, heads, head_width, hidden;
    int64_t encoder_blocks, decoder_blocks;
    int64_t buckets, max_distance;
    double dropout, epsilon, init_factor;
    int32_t pad, end, start;
    bool gated;         /* gelu(wi_0 x) wi_1 x, and not relu(wi x) */
    bool own_head;      /* lm_head, and not the embedding */
    bool scales_output; /* by 1 / sqrt(width), before the head */
} t5_shape;
