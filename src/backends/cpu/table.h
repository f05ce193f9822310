/* The CPU kernels are written once, over the vector type. Each instruction set's source file chooses that type and a
 * tile width, and includes this. */
#pragma once

#include "backends/cpu/adafactor.h"
#include "backends/cpu/attention.h"
#include "backends/cpu/columns.h"
#include "backends/cpu/decode.h"
#include "backends/cpu/dropout.h"
#include "backends/cpu/elementwise.h"
#include "backends/cpu/gradient.h"
#include "backends/cpu/labels.h"
#include "backends/cpu/lstm.h"
#include "backends/cpu/matmul.h"
#include "backends/cpu/mix.h"
#include "backends/cpu/patches.h"
#include "backends/cpu/rank.h"
#include "backends/cpu/reduce.h"
#include "backends/cpu/row_gradient.h"
#include "backends/cpu/term.h"
#include "backends/cpu/tiled.h"
#include "backends/cpu/update.h"

typedef union any_scratch {
    gradient_scratch gradient;
    attention_scratch attention;
    filter_scratch filters;
    tiled_scratch tiled;
} any_scratch;

const ls_kernels LS_TABLE = {.name = LS_TABLE_NAME,
                             .scratch_bytes = sizeof(any_scratch),
                             .patch_floats = 96 << 10,
                             .block_rows = 192,
                             .block_cols = 256,
                             .packed_floats = packed_floats,
                             LS_KERNEL_ENTRIES};
