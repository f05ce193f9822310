/* What a person sees of a training run, on stderr. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/shell.h"
#include "job/result.h"
#include "runs/run_folder.h"
#include "training/timing_log.h"

enum { SECONDS_BETWEEN_LINES = 10, BAR_WIDTH = 16 };

double ls_step_seconds(const ls_progress *p)
{
    return p->timed_steps ? p->timed_seconds / (double)p->timed_steps : p->first_seconds;
}

double ls_samples_per_second(const ls_progress *p)
{
    if (p->timed_steps)
        return (double)p->timed_samples / p->timed_seconds;
    return p->first_samples ? (double)p->first_samples / p->first_seconds : 0;
}

static void say_caching(ls_job *job)
{
    const ls_keeping keeping = ls_engine_keeping(&job->engine);
    const int64_t mib = ls_ceil_div(keeping.bytes, LS_MIB);
    if (keeping.bar)
        ls_say(job->settings,
               "Caching: gradient caching is on, since %s. In place of keeping %ld MiB of activations it "
               "repeats the forward pass, and changes no bit",
               keeping.bar, mib);
    else if (keeping.bytes)
        ls_say(job->settings, "Caching: no gradient caching; about %ld MiB of activations wait for the backward pass",
               mib);
}

static void say_opening(ls_trainer *t)
{
    ls_job *job = &t->job;
    const ls_settings *settings = job->settings;
    const ls_cut cut = ls_job_cut(job, t->carried_samples);
    const int64_t workers = job->engine.total_workers, grains = cut.grains;
    char idle[96] = "";
    if (workers > grains)
        snprintf(idle, sizeof idle, "; %ld worker%s no grain", workers - grains,
                 workers - grains == 1 ? " has" : "s have");
    ls_say(settings, "Run:     %s (%s, %ld parameters)", t->run.text, settings->recipe->name, job->model->parameters);
    if (*job->data.summary)
        ls_say(settings, "Data:    %s", job->data.summary);
    ls_say(settings, "Batch:   %s; about %ld for each worker, %ld at a time%s",
           ls_describe_batch(t->carried_samples, cut).text, ls_cut_at(cut, ls_ceil_div(grains, workers)),
           ls_samples_at_a_time(t), idle);
    say_caching(job);
    if (job->engine.recomputes)
        ls_say(job->settings, "Memory:  activations are recomputed in the backward pass. The result stays the same.");
    ls_say_devices(job);
    ls_say(settings, "Steps:   %ld per epoch, %ld in all%s", t->epoch_steps, t->total_steps,
           t->eval_every ? "" : ", with no validation");
    if (*job->data.remarks)
        ls_say(settings, "%s", job->data.remarks);
    if (t->now.counts.step)
        ls_say(settings, "Resuming after step %ld.", t->now.counts.step);
}

static void warn_of_crowding(const ls_job *job)
{
    const ls_placement *placement = &job->engine.placement;
    const int threads = placement->workers * placement->threads, cores = job->limits.cpus;
    if (!job->engine.spec.card && threads > cores)
        ls_say(job->settings,
               "Warning: %d %s take turns on %d core%s, so fewer would probably be faster. Leave out --workers and "
               "--threads, and lockstep chooses by measuring.",
               threads, placement->threads > 1 ? "threads" : "workers", cores, ls_plural(cores));
}

static void say_for_tracker(void *trainer, const char *line)
{
    ls_trainer *t = trainer;
    ls_progress_clear_bar(t);
    ls_say(t->job.settings, "%s", line);
}

/* Even under --quiet: something that was asked for has failed. */
static void warn_for_tracker(void *trainer, const char *line)
{
    ls_progress_clear_bar(trainer);
    fprintf(stderr, "%s\n", line);
}

void ls_start_tracking(ls_trainer *t)
{
    t->tracking =
        ls_tracking_open((ls_tracked_run){t->job.settings, t->run.text, ls_path_join(t->run.text, LS_METRICS_FILE).text,
                                          ls_path_join(t->run.text, LS_TRACKING_FILE).text, t->record, t->total_steps,
                                          t->epoch_steps, say_for_tracker, warn_for_tracker, t});
}

ls_status ls_progress_open(ls_trainer *t)
{
    ls_job *job = &t->job;
    ls_progress *p = &t->progress;
    p->on_terminal =
        isatty(STDERR_FILENO) && !ls_switch(job->settings, "quiet") && !ls_is_set(job->settings, "log-every");
    say_opening(t);
    warn_of_crowding(job);
    return ls_timing_log_open(t);
}

static ls_status tell(ls_trainer *t, const char *key, const ls_finding *finding)
{
    if (!*finding->words.text)
        return LS_OK;
    if (finding->aloud) {
        ls_progress_clear_bar(t);
        ls_say(t->job.settings, "%s", finding->words.text);
    }
    return ls_timing_log_finding(t, key, finding->words.text);
}

ls_status ls_progress_news(ls_trainer *t, const ls_news *news)
{
    LS_TRY(tell(t, "choice", &news->choice));
    LS_TRY(tell(t, "shares", &news->shares));
    return tell(t, "warning", &news->warning);
}

static void describe(const ls_trainer *t, char *out, size_t size)
{
    const int64_t step = t->now.counts.step;
    const int64_t left = (int64_t)(ls_step_seconds(&t->progress) * (double)(t->total_steps - step));
    snprintf(out, size, "step %ld/%ld  epoch %ld  loss %.4f  %.0f samples/s  %ld:%02ld:%02ld left", step,
             t->total_steps, (step - 1) / t->epoch_steps + 1, t->now.scores.loss, ls_samples_per_second(&t->progress),
             left / 3600, left / 60 % 60, left % 60);
}

/* Cut to the terminal's width, since a wrapped line cannot be drawn over. */
static void draw_bar(ls_trainer *t)
{
    char line[256];
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    const int width = window.ws_col ? window.ws_col - 1 : 79;
    describe(t, line, sizeof line);
    const int cells = (int)ls_max(0, ls_min(BAR_WIDTH, width - (int)strlen(line) - 3));
    const int full = (int)(cells * t->now.counts.step / t->total_steps);
    fprintf(stderr, "\r[%.*s%*s] %.*s\033[K", full, "================", cells - full, "", width - cells - 3, line);
    t->progress.bar_shown = true;
    t->progress.last_bar = ls_now();
}

void ls_progress_clear_bar(ls_trainer *t)
{
    if (t->progress.bar_shown)
        fputs("\r\033[K", stderr);
    t->progress.bar_shown = false;
}

ls_status ls_progress_step(ls_trainer *t, int64_t samples, ls_timing timing)
{
    ls_progress *p = &t->progress;
    if (p->first_samples) {
        p->timed_steps++;
        p->timed_samples += samples;
        p->timed_seconds += timing.seconds;
    } else {
        p->first_samples = samples;
        p->first_seconds = timing.seconds;
    }
    if (p->on_terminal && ls_now() - p->last_bar > 0.1)
        draw_bar(t);
    const int64_t every = ls_integer(t->job.settings, "log-every");
    const bool first = t->now.counts.step == 1 && ls_switch(t->job.settings, "log-first-step");
    const bool due =
        first || (every ? t->now.counts.step % every == 0 : ls_now() - p->last_line > SECONDS_BETWEEN_LINES);
    if (due && !p->on_terminal) {
        char line[256];
        describe(t, line, sizeof line);
        ls_say(t->job.settings, "%s", line);
    }
    p->last_line = due ? ls_now() : p->last_line;
    return ls_timing_log_step(t, timing, due);
}

void ls_progress_evaluation(ls_trainer *t, const ls_evaluation *evaluation)
{
    const int64_t step = t->now.counts.step;
    ls_say(t->job.settings, "step %ld/%ld  epoch %ld  %s%s", step, t->total_steps, (step - 1) / t->epoch_steps + 1,
           ls_describe_scores(t->job.model, LS_VALID, evaluation->scores).text,
           t->now.counts.best_step == step ? "  (best so far)" : "");
}

void ls_progress_farewell(const ls_trainer *t, bool finished, bool worked, json_t *closing)
{
    const ls_settings *settings = t->job.settings;
    const int64_t step = t->now.counts.step;
    const bool only_scored = ls_switch(settings, "score-only");
    if (only_scored)
        ls_say(settings, "No step was taken, as asked; %s is at step %ld of %ld.", t->run.text, step, t->total_steps);
    else if (!finished)
        ls_say(settings, "Paused after step %ld of %ld, with a checkpoint. To go on, repeat the command%s.", step,
               t->total_steps,
               ls_is_set(settings, "stop-after") && step >= ls_integer(settings, "stop-after") ? " without --stop-after"
                                                                                               : "");
    else if (!worked)
        ls_say(settings, "%s is already finished, at step %ld%s.", t->run.text, step,
               step < t->total_steps ? ", where --patience ran out" : "");
    else if (step < t->total_steps)
        ls_say(settings, "Stopped early at step %ld: no new best in %ld validation%s.", step, t->patience,
               ls_plural(t->patience));
    else
        ls_say(settings, "Finished %ld step%s.", step, ls_plural(step));
    if (t->now.counts.best_step)
        ls_say(settings, "Best:    step %ld, %s", t->now.counts.best_step,
               ls_describe_scores(t->job.model, LS_VALID, t->now.scores.best).text);
    if (json_object_size(closing))
        ls_say(settings, "%s%s", only_scored ? "Scores:  " : "Test:    ", ls_describe_metrics(closing).text);
    ls_say(settings, "Next:    %s %s %s%s%s", ls_shell_word(settings->program).text,
           settings->recipe->predict || t->job.model->answers.ask ? "predict" : "eval", ls_shell_word(t->run.text).text,
           *t->job.data.next ? " " : "", t->job.data.next);
}
