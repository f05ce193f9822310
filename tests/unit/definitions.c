/* Each kernel as its comment in kernels.h states it, one output at a time. The sizes that fix an order of roundings are
 * spelt out again here, so that changing one in the product fails a test. */
#include "definitions/adafactor.h"
#include "definitions/attention.h"
#include "definitions/columns.h"
#include "definitions/decode.h"
#include "definitions/elementwise.h"
#include "definitions/labels.h"
#include "definitions/patches.h"
#include "definitions/products.h"
#include "definitions/ranking.h"
#include "definitions/rows.h"
#include "definitions/term.h"
#include "definitions/tiled.h"

const ls_kernels definitions = {"definitions", .packed_floats = packed_floats, LS_KERNEL_ENTRIES};
