/* Exact sums of gradients that another framework computes, in memory that it owns. docs/library.md shows a step. */
#ifndef LOCKSTEP_EXACT_H
#define LOCKSTEP_EXACT_H

#include <stdbool.h>
#include <stdint.h>

#include "lockstep/status.h"

/* One tensor's gradient from one grain, and the sum that it belongs to. All pointers lead to the same device. */
typedef struct ls_term {
    float *values;
    double *units;     /* whole numbers of 2^exponent, which add exactly in any order */
    uint32_t *largest; /* magnitude bits of the largest term so far; 0x7F800000 or more if one was not finite */
    int64_t count;     /* of values */
    int32_t exponent;  /* from -126 to 126 */
    /* For a sparse term: row r of the values, which is `cols` wide, belongs to row rows[r] of the sum. No row comes
     * twice. */
    int32_t cols;
    const int64_t *rows;
} ls_term;

/* It serves one thread at a time. */
typedef struct ls_accumulator ls_accumulator;

/* For the memory of a CUDA device, or with a `gpu` of -1 for the host's, on so many threads. Each call on a GPU makes
 * that the calling thread's current device. */
LS_API ls_status ls_accumulator_new(ls_accumulator **out, int gpu, int threads);
LS_API void ls_accumulator_free(ls_accumulator *accumulator);

/* Rounds each value to whole units, ties to even, adds those to the sum, and keeps `largest` up to date. No two of the
 * terms share a sum. On a GPU, the work is queued on `stream`, a cudaStream_t, and nothing waits for it. */
LS_API ls_status ls_add_terms(ls_accumulator *accumulator, const ls_term *terms, int64_t count, void *stream);

/* Sets the values to the sums times `factor`, computed in double, and the sums to zero. `largest` and `rows` play no
 * part. */
LS_API ls_status ls_settle_terms(ls_accumulator *accumulator, const ls_term *terms, int64_t count, double factor,
                                 void *stream);

/* The exponent to start with. */
LS_API int ls_first_exponent(void);

/* Whether a sum of so many finite terms, on all workers together, was exact and fine enough. `exponent` becomes that
 * of the next step, or if not, the one with which to do this step again. */
LS_API bool ls_sum_holds(int *exponent, uint32_t largest, int64_t terms);

#endif
