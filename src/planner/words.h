/* The planner's findings, as a person would say them. */
#pragma once

#include "ops/replica.h"
#include "planner/search.h"

typedef struct ls_sentence {
    char text[512];
} ls_sentence;

/* Why the search's best is what it is. `micro_batch` is that lineup's, in samples. */
ls_sentence ls_explain_choice(const ls_search *search, int64_t micro_batch);
/* If fewer than the `count` that the user asked for should be faster, says so; otherwise it is empty. `what` is
 * "worker" or "MPI rank". */
ls_sentence ls_advise_fewer(ls_timing measured, const ls_offer *offer, int64_t count, const char *what);
/* As in "global batch 64 = 2 grains of 32". */
ls_sentence ls_describe_batch(int64_t samples, ls_cut cut);
/* As in "12.3 ms" or "2:05:10". */
ls_sentence ls_describe_seconds(double seconds);
