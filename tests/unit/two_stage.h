/* A small contrastive model, whose loss spans the batch. The first stage encodes two views of each sample. The second
 * centres all the codes, and asks each to pick its twin from among them. */
#pragma once

#include <lockstep.h>

enum { TWO_STAGE_VIEWS = 2, TWO_STAGE_WORDS = 23, TWO_STAGE_LONGEST = 9 };

extern const ls_recipe two_stage;

/* Writes a view's words and returns their number, which may be 0. They depend on its split, index and view alone. */
int64_t two_stage_words(const ls_sample *sample, int32_t words[TWO_STAGE_LONGEST]);
