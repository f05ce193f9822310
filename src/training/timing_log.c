#include "training/timing_log.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "runs/run_folder.h"

/* A line covers this part of the time so far, within bounds, so that a short run has a timeline too. */
#define PART_IN_A_LINE (1.0 / 32)
#define LEAST_SECONDS 0.1
#define MOST_SECONDS 10.0

int64_t ls_samples_at_a_time(ls_trainer *t)
{
    const ls_cut cut = ls_job_cut(&t->job, t->carried_samples);
    return ls_cut_at(cut, ls_job_micro_batch(&t->job) / cut.grain);
}

static double in_microseconds(double seconds)
{
    return round(seconds * 1e6) / 1e6;
}

/* Takes over `more`. */
static ls_status log_placement(ls_trainer *t, json_t *more)
{
    ls_job *job = &t->job;
    const ls_placement *placement = &job->engine.placement;
    const ls_card *card = job->engine.spec.card;
    json_t *line = json_pack("{sI ss ss si sI si sI}", "step", (json_int_t)t->now.counts.step, "device",
                             card ? card->name : "cpu", "isa", card ? "cuda" : placement->kernels->name, "ranks",
                             job->processes->size, "workers", (json_int_t)job->engine.total_workers, "threads",
                             placement->threads, "micro_batch", (json_int_t)ls_samples_at_a_time(t));
    if (json_object_update_new(line, more) == 0)
        return ls_json_append(t->progress.timing, LS_TIMING_FILE, line);
    json_decref(line);
    return LS_OUT_OF_MEMORY();
}

/* A full disk or a kill may have left half a line, which must not spoil the next. */
static void end_torn_line(FILE *log)
{
    const bool torn = fseek(log, -1, SEEK_END) == 0 && fgetc(log) != '\n';
    fseek(log, 0, SEEK_END);
    if (torn)
        fputc('\n', log);
}

ls_status ls_timing_log_open(ls_trainer *t)
{
    ls_progress *p = &t->progress;
    p->timing = fopen(ls_path_join(t->run.text, LS_TIMING_FILE).text, "a+e");
    if (!p->timing)
        return LS_FAIL(LS_FAILED, "cannot write %s/" LS_TIMING_FILE ": %s", t->run.text, strerror(errno));
    end_torn_line(p->timing);
    p->validating = p->saving = 0; /* so far, they were part of starting */
    const bool highest =
        t->job.model->metrics[t->best_metric].higher_is_better != ls_switch(t->job.settings, "reverse-best");
    return log_placement(t, json_pack("{sf sI ss}", "startup_seconds", ls_now() - p->started, "time",
                                      (json_int_t)time(NULL), "best", highest ? "highest" : "lowest"));
}

ls_status ls_timing_log_flush(ls_trainer *t, const char *end)
{
    ls_progress *p = &t->progress;
    if (!p->timing || (p->line.steps == 0 && !end))
        return LS_OK;
    json_t *line = json_pack("{sI sI sf sf sf sf sf ss*}", "step", (json_int_t)t->now.counts.step, "steps",
                             (json_int_t)p->line.steps, "elapsed", in_microseconds(ls_now() - p->started), "validating",
                             in_microseconds(p->validating), "saving", in_microseconds(p->saving), "samples_per_second",
                             ls_samples_per_second(p), "peak_mib", round(ls_peak_mib()), "end", end);
    if (p->line.steps > 0) {
        const int processes = t->job.processes->size;
        json_object_update_new(line, ls_timing_json(ls_timing_scaled(p->line, 1 / p->line.steps)));
        json_t *lanes =
            ls_take_lanes(&t->job.engine, processes > 1 && processes == t->job.group->size ? "rank" : "worker");
        if (lanes)
            json_object_set_new(line, "lanes", lanes);
    }
    p->line = (ls_timing){0};
    p->validating = p->saving = 0;
    return ls_json_append(p->timing, LS_TIMING_FILE, line);
}

/* The last step waits for the closing line. */
static ls_status flush_unless_last(ls_trainer *t)
{
    const int64_t step = t->now.counts.step;
    return step == t->total_steps || step == t->pause_step ? LS_OK : ls_timing_log_flush(t, NULL);
}

ls_status ls_timing_log_step(ls_trainer *t, ls_timing step, bool wanted)
{
    ls_progress *p = &t->progress;
    p->line = ls_timing_sum(p->line, step);
    ls_add_efforts(&t->job.engine, step);
    const double longest = fmin(fmax(p->timed_seconds * PART_IN_A_LINE, LEAST_SECONDS), MOST_SECONDS);
    return wanted || p->line.seconds + p->validating + p->saving > longest ? flush_unless_last(t) : LS_OK;
}

ls_status ls_timing_log_finding(ls_trainer *t, const char *key, const char *words)
{
    if (strcmp(key, "choice") == 0) /* the steps so far had another placement */
        LS_TRY(flush_unless_last(t));
    return log_placement(t, json_pack("{ss}", key, words));
}
