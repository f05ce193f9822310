/* Where a search leaves its answers, for job/answers.c to gather. */
#pragma once

#include "ops/replica.h"

/* A sample has `shown` of these in a row, each with room for the longest answer. */
typedef struct ls_stored_answer {
    int32_t count; /* 0 if there is none */
    float score;
    int32_t tokens[];
} ls_stored_answer;

static inline int64_t ls_answer_words(const ls_answers_spec *spec)
{
    return (int64_t)(sizeof(ls_stored_answer) / sizeof(int32_t)) + spec->limit - 1;
}

static inline ls_stored_answer *ls_answer_at(const ls_answers_spec *spec, const ls_batch *batch, int64_t position,
                                             int64_t rank)
{
    return (ls_stored_answer *)(batch->answers + (position * spec->shown + rank) * ls_answer_words(spec));
}
