/* timing.jsonl: the placement, and where the time went. Only the first rank has it open. docs/report.md describes it.
 */
#pragma once

#include "training/trainer.h"

/* The micro-batch of a training step. */
int64_t ls_samples_at_a_time(ls_trainer *trainer);

ls_status ls_timing_log_open(ls_trainer *trainer);
/* Adds a step to the next line, and writes that if it is `wanted` or has waited long enough. */
ls_status ls_timing_log_step(ls_trainer *trainer, ls_timing step, bool wanted);
/* What the planner has found, with the placement. */
ls_status ls_timing_log_finding(ls_trainer *trainer, const char *key, const char *words);
/* Writes the next line now. `end` is NULL, or how this launch ends: "finished", "paused", "stopped", "diverged" or
 * "failed". Any rank may call it. */
ls_status ls_timing_log_flush(ls_trainer *trainer, const char *end);
