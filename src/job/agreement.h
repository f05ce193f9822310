/* Before any work, the processes make sure that they were given the same job. */
#pragma once

#include "job/job.h"

/* Compares the versions, the settings that steer the collectives, the data and the experiment, whose `record` is as
 * run.json has it. One thread of each process calls it. A failure names the rank that differs, and how. */
ls_status ls_agree_on_experiment(const ls_job *job, const json_t *record);
