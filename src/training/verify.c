/* `lockstep verify`: trains again from a checkpoint, and compares the log, the answers, the checkpoints
 * and the model with the run's. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "job/weights.h"
#include "runs/record.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

typedef struct audit {
    ls_trainer prepared;
    FILE *recorded;
    char line[LS_MAX_LOG_LINE]; /* the log's next, or empty at its end */
    char *recomputed;
    size_t recomputed_size;
    int64_t from, to, newest, reached, validated, validations, checkpoints;
    bool model, is_cut;
    ls_path differs; /* the file, or empty */
} audit;

static ls_status check_record(const ls_trainer *t)
{
    json_t *stored;
    LS_TRY(ls_record_read(&stored, t->run.text));
    const json_int_t numerics = json_integer_value(json_object_get(stored, "numerics_version"));
    char differences[1024] = "";
    FILE *text = fmemopen(differences, sizeof differences - 1, "w");
    const int count = text ? ls_record_differences(stored, t->record, "", text) : 0;
    json_decref(stored);
    if (!text)
        return LS_OUT_OF_MEMORY();
    fclose(text);
    if (numerics != LS_NUMERICS_VERSION)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s began under numerics version %lld, and this is %d; verify it with that lockstep",
                       t->run.text, numerics, LS_NUMERICS_VERSION);
    if (count)
        return LS_FAIL(LS_BAD_INPUT,
                       "this is not what %s was trained on. Its values and these:\n%sName its own with --data%s",
                       t->run.text, differences, t->start ? " and --init-from" : "");
    return LS_OK;
}

/* A line that a kill has torn counts as the end, and so do the zeros that a power cut leaves. */
static bool read_line(audit *a)
{
    if (!fgets(a->line, sizeof a->line, a->recorded) || feof(a->recorded))
        *a->line = '\0';
    return *a->line;
}

static bool steps_follow(audit *a, int64_t offset)
{
    fseek(a->recorded, offset, SEEK_SET);
    while (read_line(a) && strstr(a->line, "\"valid_"))
        ;
    return *a->line;
}

static int64_t checkpoint_after(const char *run, int64_t after)
{
    int64_t oldest = -1;
    for (int64_t step = ls_newest_checkpoint(run); step > after; step = ls_checkpoint_before(run, step))
        oldest = step;
    return oldest;
}

/* The oldest checkpoint that is whole and has steps after it, or else the first weights. */
static int64_t usual_start(audit *a, const ls_trainer *t)
{
    const char *run = t->run.text;
    for (int64_t step = checkpoint_after(run, -1); step >= 0 && step < a->to; step = checkpoint_after(run, step)) {
        ls_standing standing;
        const ls_status status = ls_checkpoint_peek(t, step, &standing);
        if (status == LS_OK && steps_follow(a, standing.counts.log_bytes))
            return step;
        if (status != LS_OK && ls_exists(ls_checkpoint_path(run, step).text))
            ls_say(t->job.settings, "Notice: cannot start from step %ld: %s.", step, ls_error());
    }
    return 0;
}

static ls_status load_start(audit *a, ls_trainer *t)
{
    const ls_settings *settings = t->job.settings;
    const char *run = t->run.text;
    a->from = ls_is_set(settings, "from") ? ls_integer(settings, "from") : usual_start(a, t);
    if (a->from >= a->to)
        return LS_FAIL(LS_BAD_INPUT, "--to must be after --from");
    const ls_status status = ls_checkpoint_load(t, a->from);
    if (status != LS_BAD_INPUT || ls_exists(ls_checkpoint_path(run, a->from).text))
        return status;
    if (a->from)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s has no checkpoint of step %ld; see %s/" LS_CHECKPOINT_FOLDER ", or use --from 0", run,
                       a->from, run);
    if (t->must_resume)
        return LS_FAIL(LS_BAD_INPUT,
                       "to verify %s from its first step, name the weights that it started from with --init-from", run);
    return ls_fetch_start(t);
}

/* The trainer's log is the run's while a checkpoint is loaded, and then one in memory. */
static ls_status open_logs(audit *a, ls_trainer *t)
{
    const ls_path path = ls_path_join(t->run.text, LS_METRICS_FILE);
    LS_TRY(check_record(t));
    a->newest = ls_newest_checkpoint(t->run.text);
    if (!(t->log = a->recorded = fopen(path.text, "re")))
        return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path.text, strerror(errno));
    t->keeps = true;
    ls_status status = load_start(a, t);
    /* A run that is under way may have removed the one that was chosen. */
    while (status == LS_BAD_INPUT && a->from && !ls_is_set(t->job.settings, "from") &&
           !ls_exists(ls_checkpoint_path(t->run.text, a->from).text))
        status = load_start(a, t);
    t->log = NULL;
    LS_TRY(status);
    if (!steps_follow(a, t->now.counts.log_bytes))
        return LS_FAIL(LS_BAD_INPUT, "%s has no step after %ld to verify", path.text, a->from);
    fseek(a->recorded, t->now.counts.log_bytes, SEEK_SET);
    read_line(a);
    t->log = open_memstream(&a->recomputed, &a->recomputed_size);
    return t->log ? LS_OK : LS_OUT_OF_MEMORY();
}

static void compare_line(audit *a, ls_trainer *t)
{
    a->recomputed[a->recomputed_size] = '\0';
    if (strcmp(a->line, a->recomputed) != 0) {
        a->differs = ls_path_join(t->run.text, LS_METRICS_FILE);
        return;
    }
    rewind(t->log);
    read_line(a);
}

static bool first_rank_says(const ls_trainer *t, bool answer)
{
    t->job.group->broadcast(t->job.group, &answer, sizeof answer, 0);
    return answer;
}

static bool goes_on(const audit *a, const ls_trainer *t)
{
    return first_rank_says(t, t->keeps && !*a->differs.text && *a->line);
}

static ls_status check_checkpoint(audit *a, ls_trainer *t)
{
    const ls_path path = ls_checkpoint_path(t->run.text, t->now.counts.step);
    bool held = false;
    if (!first_rank_says(t, t->keeps && !*a->differs.text && ls_exists(path.text)))
        return LS_OK;
    LS_TRY(ls_compare_replicas(t));
    LS_TRY(ls_agree(t->job.group, t->keeps ? ls_checkpoint_compare(t, &held) : LS_OK));
    if (held)
        a->checkpoints++;
    else if (t->keeps && ls_exists(path.text)) /* a run that is under way may have removed it */
        a->differs = path;
    return LS_OK;
}

static ls_status check_validation(audit *a, ls_trainer *t)
{
    if (!ls_evaluation_due(t) || !goes_on(a, t))
        return LS_OK;
    const ls_path answers = ls_predictions_path(t->run.text, t->now.counts.step, t->epoch_steps);
    bool other_answers = false;
    const ls_records records = {t->keeps && ls_exists(answers.text) ? answers.text : NULL, &other_answers};
    LS_TRY(ls_trainer_validate(t, records, &(int64_t){0}));
    if (t->keeps) {
        compare_line(a, t);
        if (other_answers && !*a->differs.text)
            a->differs = answers;
        a->validated = t->now.counts.step;
        a->validations += !*a->differs.text;
    }
    return LS_OK;
}

static ls_status check_step(audit *a, ls_trainer *t)
{
    const ls_batch batch = ls_training_batch(&t->job.sampler, t->now.counts.step + 1);
    LS_TRY(ls_agree(t->job.group, ls_trainer_step(t, &batch, &(int64_t){0})));
    LS_TRY(ls_agree(t->job.group, ls_log_step(t)));
    if (t->keeps)
        compare_line(a, t);
    if (t->now.counts.step % t->epoch_steps == 0)
        LS_TRY(ls_engine_end_epoch(&t->job.engine));
    return check_checkpoint(a, t);
}

/* Until a run has ended, its model file may be of any step. */
static ls_status check_end(audit *a, ls_trainer *t)
{
    const int64_t step = t->now.counts.step;
    if (*a->differs.text)
        return LS_OK;
    a->is_cut = step < a->to && step < a->newest && !*a->line; /* a log is flushed before its checkpoint */
    if (a->is_cut || (ls_is_finished(t) && *a->line)) {
        a->differs = ls_path_join(t->run.text, LS_METRICS_FILE);
        *a->recomputed = '\0';
        return LS_OK;
    }
    if (!ls_is_finished(t) || (ls_evaluation_due(t) && a->validated != step))
        return LS_OK;
    LS_TRY(ls_model_compare(t, &a->model));
    if (!a->model)
        a->differs = ls_path_join(t->run.text, LS_MODEL_FILE);
    return LS_OK;
}

static ls_status check_test(audit *a, ls_trainer *t)
{
    const ls_path answers = ls_path_join(t->run.text, LS_TEST_PREDICTIONS_FILE);
    if (!first_rank_says(t, t->keeps && a->model && t->job.data.samples[LS_TEST] && ls_exists(answers.text)))
        return LS_OK;
    bool other_answers = false;
    const ls_records records = {t->keeps ? answers.text : NULL, &other_answers};
    LS_TRY(ls_trainer_score(t, LS_TEST, records, &(ls_evaluation){0}));
    if (other_answers)
        a->differs = answers;
    return LS_OK;
}

/* What `predict` needs beside the weights. */
static ls_status check_belongings(audit *a, ls_trainer *t)
{
    if (!t->saved_assets)
        t->saved_assets = ls_checkpointed_assets(t->run.text);
    bool held;
    LS_TRY(ls_attachment_compare(t, &held));
    if (!held)
        a->differs = ls_path_join(t->run.text, LS_ATTACHMENT_FILE);
    else if (!ls_assets_are_kept(t))
        a->differs = ls_path_join(t->run.text, LS_ASSETS_FILE);
    return LS_OK;
}

static ls_status replay(audit *a, ls_trainer *t)
{
    enum { SECONDS_BETWEEN_LINES = 10 };
    LS_TRY(ls_agree(t->job.group, ls_leads(t) ? open_logs(a, t) : LS_OK));
    LS_TRY(ls_agree(t->job.group, ls_leads(t) ? check_belongings(a, t) : LS_OK));
    LS_TRY(ls_checkpoint_share(t));
    ls_engine_refresh(&t->job.engine);
    ls_say_devices(&t->job);
    ls_say(t->job.settings, "Recomputing %s after step %ld%s.", t->run.text, t->now.counts.step,
           t->job.processes->size > 1 ? ", to compare with rank 0's copy" : "");
    LS_TRY(check_validation(a, t));
    for (double said = ls_now(); goes_on(a, t) && t->now.counts.step < a->to && !ls_is_finished(t);) {
        LS_TRY(check_step(a, t));
        LS_TRY(check_validation(a, t));
        if (ls_now() - said > SECONDS_BETWEEN_LINES) {
            ls_say(t->job.settings, "step %ld", t->now.counts.step);
            said = ls_now();
        }
    }
    LS_TRY(ls_agree(t->job.group, t->keeps ? check_end(a, t) : LS_OK));
    return check_test(a, t);
}

static ls_status verify_as_rank(void *context, const ls_transport *group, int thread)
{
    audit *a = context;
    ls_trainer t = a->prepared;
    t.start = thread ? NULL : json_incref(t.start);
    ls_status status = ls_trainer_start(&t, group, thread);
    if (status == LS_OK)
        status = replay(a, &t);
    if (!thread)
        a->reached = t.now.counts.step;
    ls_trainer_stop(&t);
    ls_trainer_close_files(&t);
    return status;
}

static void print_other_checkpoint(const audit *a, const char *advice, FILE *out)
{
    ls_safetensors file;
    if (ls_safetensors_open_checked(&file, a->differs.text) != LS_OK)
        fprintf(out, "The log agrees up to step %ld, but %s. A resume would pass over it.\n", a->reached, ls_error());
    else
        fprintf(out,
                "Step %ld is the first that differs: the log agrees, but %s is not what it gives. The fault may have "
                "come at any step since the checkpoint before.\n%s\n",
                a->reached, a->differs.text, advice);
    ls_safetensors_close(&file);
}

static void print_difference(const audit *a, FILE *out)
{
    const char *path = a->differs.text, *name = basename(path);
    const char *advice = "To learn which machine is at fault, verify on another one.";
    if (a->is_cut)
        fprintf(out, "%s is cut or damaged after step %ld, though the run has a checkpoint of step %ld.\n", path,
                a->reached, a->newest);
    else if (strcmp(name, LS_METRICS_FILE) == 0)
        fprintf(out, "Step %ld is the first that differs, in %s:\n  recorded:   %s  recomputed: %s%s\n", a->reached,
                path, a->line, *a->recomputed ? a->recomputed : "nothing, since the run ends there\n", advice);
    else if (strcmp(name, LS_MODEL_FILE) == 0)
        fprintf(out,
                "The log agrees to its end, but %s is missing or is not what it gives. The run may have been cut short "
                "as it ended. Repeating the train command writes that file again.\n",
                path);
    else if (strcmp(name, LS_ASSETS_FILE) == 0 || strcmp(name, LS_ATTACHMENT_FILE) == 0)
        fprintf(out,
                "%s is missing or does not fit the run. Repeat the train command, which writes it again, and then "
                "verify.\n",
                path);
    else if (strcmp(name, LS_TEST_PREDICTIONS_FILE) == 0)
        fprintf(out,
                "The log and the model agree, but %s has other answers. Remove it, and repeat the train command.\n",
                path);
    else if (ls_names_predictions(name))
        fprintf(out, "Step %ld is the first that differs: its scores agree, but %s has other answers.\n%s\n",
                a->reached, path, advice);
    else
        print_other_checkpoint(a, advice, out);
}

static void print_verdict(const audit *a, FILE *out)
{
    if (*a->differs.text) {
        print_difference(a, out);
    } else {
        fprintf(out, "Confirmed: steps %ld to %ld, %ld validation%s%s %ld checkpoint%s%s.\n", a->from + 1, a->reached,
                a->validations, ls_plural(a->validations), a->model ? "," : " and", a->checkpoints,
                ls_plural(a->checkpoints), a->model ? " and " LS_MODEL_FILE : "");
        if (!a->model)
            fprintf(out, "That is short of the end of the run's %ld steps, so " LS_MODEL_FILE " was not compared.\n",
                    a->prepared.total_steps);
    }
    if (a->from)
        fprintf(out, "Steps up to %ld were taken from their checkpoint; --from 0 recomputes those too.\n", a->from);
}

static ls_status report(const audit *a, FILE *out)
{
    const bool differs = *a->differs.text;
    if (!ls_switch(a->prepared.job.settings, "json")) {
        print_verdict(a, out);
        return LS_OK;
    }
    return ls_json_append(out, "the result",
                          json_pack("{sb sI sI sI sI sb ss?}", "confirmed", !differs, "from", (json_int_t)a->from,
                                    "step", (json_int_t)a->reached, "validations", (json_int_t)a->validations,
                                    "checkpoints", (json_int_t)a->checkpoints, "model", a->model, "differs",
                                    differs ? basename(a->differs.text) : NULL));
}

/* The record holds a pretrained model's fingerprint, where training wants its name. */
static ls_status recall(ls_settings *settings, const char *run)
{
    ls_entry *model = (ls_entry *)ls_settings_entry(settings, "model");
    ls_path name;
    if (settings->recipe->pretrained && model->source <= LS_FROM_RUN && ls_run_model_name(&name, run))
        LS_TRY(ls_entry_assign(model, name.text, LS_FROM_CALLER, LS_MODEL_NAME_FILE));
    LS_TRY(ls_entry_assign((ls_entry *)ls_settings_entry(settings, "out"), run, LS_FROM_CALLER, "the run"));
    /* What there is to say about the data and the flags was for whoever trained. */
    LS_TRY(ls_set(settings, "quiet", "true"));
    return ls_is_set(settings, "data") ? LS_OK : ls_run_recall_sources(settings, run);
}

ls_status ls_verify(const char *run, const ls_settings *given, FILE *out, bool *confirmed)
{
    const ls_transport *processes;
    LS_TRY(ls_group_join(&processes));
    audit a = {{.lock = -1, .verifies = true}, .to = ls_is_set(given, "to") ? ls_integer(given, "to") : INT64_MAX};
    ls_settings *settings = NULL;
    ls_status status = ls_settings_copy(&settings, given);
    if (status == LS_OK)
        status = recall(settings, run);
    const bool begun = (status = ls_agree(processes, status)) == LS_OK;
    if (begun)
        status = ls_agree(processes, ls_trainer_prepare(&a.prepared, settings, processes));
    if (status == LS_OK)
        status =
            ls_agree(processes, ls_set(a.prepared.job.settings, "quiet", ls_switch(given, "quiet") ? "true" : "false"));
    if (status == LS_OK)
        status = ls_job_spread(&a.prepared.job, ls_integer(settings, "workers"), verify_as_rank, &a);
    *confirmed = !*a.differs.text;
    if (status == LS_OK)
        processes->broadcast(processes, confirmed, sizeof *confirmed, 0);
    if (status == LS_OK && processes->rank == 0)
        status = report(&a, out);
    if (a.recorded)
        fclose(a.recorded);
    free(a.recomputed);
    json_decref(a.prepared.start);
    if (begun)
        ls_job_end(&a.prepared.job);
    ls_settings_free(settings);
    return status;
}
