/* Each kernel as its comment in kernels.h states it, one output at a time. The sizes that fix an order of roundings are
 * spelt out again here, so that changing one in the product fails a test. */
#include "definitions/attention.h"
#include "definitions/columns.h"
#include "definitions/elementwise.h"
#include "definitions/labels.h"
#include "definitions/patches.h"
#include "definitions/products.h"
#include "definitions/ranking.h"
#include "definitions/rows.h"

/* Positional, so that a kernel that is added to the table does not go unnoticed. */
#pragma GCC diagnostic error "-Wmissing-field-initializers"
const ls_kernels definitions = {"definitions",
                                0,
                                0,
                                packed_floats,
                                pack,
                                matmul,
                                weight_gradient,
                                unfold,
                                fold_patches,
                                pack_filters,
                                patch_product,
                                patch_gradient,
                                tally_filters,
                                row_gradient,
                                clear,
                                copy,
                                transpose,
                                combine,
                                activate,
                                dropout,
                                fold,
                                spread,
                                lstm_forward,
                                lstm_backward,
                                softmax_loss,
                                squares,
                                settle,
                                update,
                                mix,
                                multiply,
                                dot,
                                log_sum_exp,
                                contrast,
                                layer_norm,
                                batch_norm,
                                track,
                                max_pool,
                                attention,
                                count_labels,
                                top_k,
                                score_ranking,
                                0,
                                0};
