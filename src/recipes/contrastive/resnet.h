/* ResNets, with torchvision's tensor names. */
#pragma once

#include "lockstep/ops.h"

enum { RESNET_MOST_BLOCKS = 50 };

typedef struct resnet_spec {
    int depth;        /* 18, 34, 50, 101 or 152 */
    int64_t channels; /* of the stem and the first layer */
    int64_t size;     /* an image's side */
    bool small_stem;
} resnet_spec;

typedef struct resnet_unit {
    const ls_conv *conv;
    const ls_batch_norm_layer *norm;
} resnet_unit;

typedef struct resnet_block {
    resnet_unit units[3], shortcut; /* a basic block has two, and an identity no shortcut */
} resnet_block;

typedef struct resnet {
    resnet_unit stem;
    int64_t pooled_size; /* the side that the stem's pooling takes, or 0 */
    resnet_block blocks[RESNET_MOST_BLOCKS];
    int block_count, block_units;
    int64_t last_size, features;
} resnet;

void resnet_declare(resnet *net, ls_model *model, resnet_spec spec);
/* One row of `features` for each image. */
ls_tensor *resnet_encode(ls_tape *tape, const resnet *net, ls_tensor *images);
