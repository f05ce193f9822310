/* Taking turns at an exact sum. Its rows are dealt in runs to stripes, each with a flag, so that workers seldom meet.
 */
#pragma once

#include <sched.h>

#include "backends/kernels.h"
#include "numerics/simd.h"

enum { STRIPE_BITS = 14, STRIPE_SPINS = 4096 }; /* a run has about 2^14 values, which are some microseconds of work */

typedef struct stripe_turn {
    uint8_t *flags, *held;
    int shift; /* from a row to its run */
} stripe_turn;

static stripe_turn turn_at(ls_exact_sum *sum, int64_t row_width)
{
    int shift = 0;
    while (row_width << shift < 1 << STRIPE_BITS)
        shift++;
    return (stripe_turn){sum->stripes, NULL, shift};
}

LS_INLINE void leave_stripe(stripe_turn *turn)
{
    if (turn->held)
        __atomic_store_n(turn->held, 0, __ATOMIC_RELEASE);
    turn->held = NULL;
}

/* Sleeping would cost far more than the wait, unless the holder has lost its core. */
static __attribute__((noinline, cold)) void take_stripe(stripe_turn *turn, uint8_t *flag)
{
    leave_stripe(turn);
    while (__atomic_exchange_n(flag, 1, __ATOMIC_ACQUIRE))
        for (int64_t spins = 0; __atomic_load_n(flag, __ATOMIC_RELAXED); spins++)
            if (spins >= STRIPE_SPINS)
                sched_yield();
    turn->held = flag;
}

/* Until the next call, or leave_stripe, only the caller writes to this row. */
LS_INLINE void hold_row(stripe_turn *turn, int64_t row)
{
    uint8_t *flag = turn->flags + (uint64_t)(row >> turn->shift) % LS_STRIPES;
    if (flag != turn->held)
        take_stripe(turn, flag);
}
