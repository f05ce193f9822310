/* Between a job and the lineups that the planner deals in. */
#pragma once

#include "job/job.h"

/* All ranks call these two. A lineup's cards are for ls_job_spread_again. */
ls_offer ls_job_offer(ls_job *job);
ls_status ls_job_follow(ls_job *job, ls_lineup lineup);
/* The most samples that a worker of this rank holds at once. */
int64_t ls_job_micro_batch(ls_job *job);
/* On a process's first rank: puts the fastest of the cards in use first. */
void ls_job_rank_cards(const ls_job *job, ls_seats *seats);
