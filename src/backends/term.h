/* Exact sums of whole tensors that come from elsewhere. A call takes many, since most are too small to fill a GPU. */
#pragma once

#include "backends/kernels.h"
#include "lockstep/exact.h"

enum { LS_TERMS_AT_ONCE = 64 }; /* a CUDA kernel's arguments have 4 KiB */

/* add_terms: a value v adds round(v 2^-exponent) units, as in any ls_exact_sum.
 * settle_terms: `settle` of each, with 2^exponent factor as the unit. */
struct ls_term_args {
    ls_term terms[LS_TERMS_AT_ONCE];
    int64_t count;
    double factor;
};
