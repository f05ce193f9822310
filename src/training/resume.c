/* Opening a run's folder: a new run, the same experiment again, a longer one, or a different one. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/shell.h"
#include "job/result.h"
#include "job/weights.h"
#include "runs/record.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

void ls_print_init_from(const ls_trainer *t, FILE *out)
{
    const ls_settings *settings = t->job.settings;
    fprintf(out, "  %s train %s", ls_shell_word(settings->program).text, settings->recipe->name);
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        size_t length;
        const bool replaced =
            ls_find_in_list("out|init-from|overwrite|overwrite-output-dir|model|stop-after|resume-from-checkpoint",
                            entry->row.name, &length);
        if (entry->source < LS_FROM_FLAG || replaced || !entry->value)
            continue;
        char *text = ls_value_text(&entry->row, entry->value);
        fprintf(out, " --%s %s", entry->row.name, ls_shell_word(text ? text : "").text);
        free(text);
    }
    ls_path next = t->run;
    size_t length = strlen(next.text);
    while (length > 1 && next.text[length - 1] == '/')
        length--;
    for (int n = 2; n == 2 || ls_exists(next.text); n++)
        snprintf(next.text + length, sizeof next.text - length, "-%d", n);
    fprintf(out, " --init-from %s --out %s", ls_shell_word(t->run.text).text, ls_shell_word(next.text).text);
}

/* Leaves the refusal as the thread's message if the experiments differ. */
static ls_status compare_experiments(const ls_trainer *t, const json_t *stored, bool *differs)
{
    const int64_t stored_steps = json_integer_value(ls_record_setting(stored, "steps"));
    const json_t *stored_start = ls_record_setting(stored, "init-from");
    const bool longer = t->total_steps > stored_steps, steady = t->optimiser.schedule.open_ended;
    char *text = NULL;
    size_t size;
    FILE *message = open_memstream(&text, &size);
    if (!message)
        return LS_OUT_OF_MEMORY();
    fprintf(message, "%s holds a different experiment. Its values and this command's:\n", t->run.text);
    const bool extends = longer && steady && !ls_switch(t->job.settings, "score-only");
    *differs = ls_record_differences(stored, t->record, extends ? "steps" : "", message) > 0;
    if (!json_equal(json_object_get(stored, "data"), json_object_get(t->record, "data")) && *t->job.data.summary)
        fprintf(message, "The data is now %s.\n", t->job.data.summary);
    if (t->total_steps != stored_steps)
        fputs(longer && !steady ? "This schedule depends on the number of steps, so the run cannot be extended.\n"
                                : "(--epochs, the batch and the data decide the steps.)\n",
              message);
    if (json_is_string(stored_start) && !json_equal(stored_start, t->start))
        fprintf(message, "To resume without the weights that it started from, pass --init-from %s.\n",
                json_string_value(stored_start));
    fputs("Choose another --out, or replace that run with --overwrite. If the model's sizes are the same, this goes on "
          "from its weights:\n",
          message);
    ls_print_init_from(t, message);
    fclose(message);
    ls_set_error("%s", text);
    free(text);
    return LS_OK;
}

static ls_status refuse_lost_start(const ls_trainer *t)
{
    return LS_FAIL(LS_BAD_INPUT, "%s has to start afresh, and --init-from %s is not there", t->run.text,
                   ls_text(t->job.settings, "init-from"));
}

static bool has_weights(const char *run)
{
    return ls_newest_checkpoint(run) >= 0 || ls_exists(ls_path_join(run, LS_MODEL_FILE).text);
}

/* Whether --overwrite itself was given to a command that trains. An upstream spelling only suggests it. */
static bool overwrites_anything(const ls_settings *settings)
{
    return ls_switch(settings, "overwrite") && ls_settings_entry(settings, "overwrite")->source > LS_FROM_RUN &&
           !ls_switch(settings, "score-only");
}

static bool setting_differs(const ls_trainer *t, const json_t *stored, const char *name)
{
    return !json_equal(ls_record_setting(stored, name), ls_record_setting(t->record, name));
}

/* Such a spelling stays in a command that is repeated to resume. Files may have changed under it, and on fewer cards
 * people lower the batch from habit. */
static bool would_lose_run(const ls_trainer *t, const json_t *stored)
{
    const ls_settings *settings = t->job.settings;
    const char *run = t->run.text;
    const bool other_data = !json_equal(json_object_get(stored, "data"), json_object_get(t->record, "data"));
    const bool other_model = settings->recipe->pretrained && ls_run_model_is(run, ls_text(settings, "model")) &&
                             setting_differs(t, stored, "model");
    const bool trained = has_weights(run) && ls_newest_checkpoint(run) != 0;
    return trained && !overwrites_anything(settings) &&
           (other_data || other_model || setting_differs(t, stored, "batch"));
}

ls_status ls_fetch_start(ls_trainer *t)
{
    if (!ls_leads(t) || !t->job.assets.resumed || t->has_fetched_start)
        return LS_OK;
    t->has_fetched_start = true;
    LS_TRY(ls_weights_initialise(&t->job));
    return ls_states_initialise(&t->job);
}

static const ls_file *files_to_publish(const ls_trainer *t)
{
    static const ls_file none = {0};
    const ls_recipe *recipe = t->job.settings->recipe;
    return recipe->publish ? recipe->publish(t->job.self) : &none;
}

static ls_status check_fresh_start(ls_trainer *t, const json_t *stored)
{
    const char *run = t->run.text, *start = ls_text(t->job.settings, "init-from");
    if (t->must_resume)
        return refuse_lost_start(t);
    if (start && (ls_same_file(start, run) || ls_run_owns(run, start)))
        return LS_FAIL(LS_BAD_INPUT,
                       "overwriting %s would lose the weights that --init-from names; choose another --out", run);
    const char *model = t->job.settings->recipe->pretrained ? ls_text(t->job.settings, "model") : NULL;
    if (model && ls_same_file(model, run))
        return LS_FAIL(LS_BAD_INPUT, "overwriting %s would lose the weights that --model names; choose another --out",
                       run);
    LS_TRY(ls_run_has_room(run, files_to_publish(t)));
    LS_TRY(ls_fetch_start(t));
    if (has_weights(run) && !stored && !overwrites_anything(t->job.settings))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s holds weights but no " LS_RECORD_FILE "; choose another --out, or add --overwrite", run);
    return LS_OK;
}

/* Writes nothing, since another host may still refuse. */
static ls_status reconcile(ls_trainer *t, const json_t *stored, bool *afresh)
{
    const ls_settings *settings = t->job.settings;
    bool differs = true;
    if (stored)
        LS_TRY(compare_experiments(t, stored, &differs));
    if (differs && stored && ls_switch(settings, "score-only"))
        return LS_FAIL(LS_BAD_INPUT, "%s\n`%s eval %s` scores it as it is.", ls_error(),
                       ls_shell_word(settings->program).text, ls_shell_word(t->run.text).text);
    if (differs && stored && !ls_switch(settings, "overwrite"))
        return LS_BAD_INPUT;
    if (differs && stored && would_lose_run(t, stored))
        return LS_FAIL(LS_BAD_INPUT,
                       "only --overwrite itself replaces a run whose batch, data or model has changed; to resume it, "
                       "keep those as they were.\n%s",
                       ls_error());
    if ((*afresh = differs))
        return check_fresh_start(t, stored);
    json_t *numerics = json_object_get(stored, "numerics_version");
    if (json_integer_value(numerics) != LS_NUMERICS_VERSION)
        ls_say(settings,
               "Notice: this run began under numerics version %lld, and this is %d. Its bits will differ from here on.",
               json_integer_value(numerics), LS_NUMERICS_VERSION);
    json_object_set(t->record, "numerics_version", numerics);
    t->former_steps = json_equal(stored, t->record) ? 0 : json_integer_value(ls_record_setting(stored, "steps"));
    return LS_OK;
}

/* Without one, `obstacle` gets any reason not to start from the first weights. */
static ls_status load_newest(ls_trainer *t, ls_first_error *obstacle)
{
    const ls_settings *settings = t->job.settings;
    const char *run = t->run.text;
    const int64_t newest = ls_newest_checkpoint(run);
    if (newest > t->total_steps)
        return LS_FAIL(LS_BAD_INPUT, "%s has a checkpoint of step %ld, past this command's %ld steps; raise --steps",
                       run, newest, t->total_steps);
    int64_t step = newest;
    for (; step >= 0; step = ls_checkpoint_before(run, step)) {
        const ls_path path = ls_checkpoint_path(run, step);
        if (access(path.text, R_OK) != 0)
            return LS_FAIL(LS_BAD_INPUT, "cannot read %s: %s", path.text, strerror(errno));
        const ls_status status = ls_checkpoint_load(t, step);
        if (status == LS_OK && ls_switch(settings, "overwrite"))
            ls_say(settings,
                   "Notice: %s holds this same experiment, so --overwrite resumes it. Starting again would give the "
                   "same bytes.",
                   run);
        if (status != LS_BAD_INPUT) {
            t->saved_step = step;
            return status;
        }
        ls_say(settings, "Notice: passing over the checkpoint of step %ld: %s.", step, ls_error());
    }
    if (step == LS_UNLISTED)
        return LS_FAIL(LS_FAILED, "cannot read %s/" LS_CHECKPOINT_FOLDER ": %s", run, strerror(errno));
    /* Starting again ends with the same bytes, but until then it would take away what is there. */
    if (has_weights(run) && !overwrites_anything(settings))
        ls_first_error_keep(
            obstacle,
            LS_FAIL(LS_BAD_INPUT,
                    "%s cannot resume: %s. Its weights are left as they are, for eval, predict and --init-from; "
                    "--overwrite trains it again from the start",
                    run, newest < 0 ? "its checkpoints are gone" : ls_error()));
    else if (t->must_resume)
        ls_first_error_keep(obstacle, refuse_lost_start(t));
    return LS_OK;
}

ls_status ls_prepare_folder(const ls_trainer *t)
{
    /* A validation that was due only because the run ended there has left the log, and its answers go too. */
    if (t->eval_every && t->former_steps % t->eval_every)
        unlink(ls_predictions_path(t->run.text, t->former_steps, t->epoch_steps).text);
    if (t->former_steps)
        LS_TRY(ls_json_write(ls_path_join(t->run.text, LS_RECORD_FILE).text, t->record));
    return ls_run_note_sources(t->run.text, t->job.settings);
}

/* The checkpoint's own evaluation may follow it in the log. Gives its length, or 0. */
static int64_t read_evaluation(ls_trainer *t)
{
    char text[LS_MAX_LOG_LINE];
    const bool wanted = ls_evaluation_due(t) && fseek(t->log, t->now.counts.log_bytes, SEEK_SET) == 0;
    const int64_t length = wanted && fgets(text, sizeof text, t->log) ? (int64_t)strlen(text) : 0;
    json_t *line = length > 0 && text[length - 1] == '\n' ? json_loads(text, 0, NULL) : NULL;
    bool whole = line && json_integer_value(json_object_get(line, "step")) == t->now.counts.step;
    for (int i = ls_first_metric(t->job.model); i < t->job.model->metric_count; i++) {
        const json_t *score = json_object_get(line, ls_name_score(t->job.model, LS_VALID, i).text);
        whole = whole && json_is_real(score);
        t->logged_evaluation.scores[i] = json_real_value(score);
    }
    json_decref(line);
    return whole ? length : 0;
}

/* A score in the log has no checksum, and a wrong one would choose other weights. So it is believed only if the run
 * ends with it, and has the model that follows from it. */
static ls_status ends_as_logged(ls_trainer *t, bool *ends)
{
    const ls_standing before = t->now;
    ls_trainer_count(t, &t->logged_evaluation);
    const bool model_tells = t->now.counts.step == t->total_steps || (ls_is_finished(t) && ls_kept_best(t));
    const ls_status status = model_tells ? ls_model_compare(t, ends) : LS_OK;
    t->now = before;
    return status;
}

/* All else after the checkpoint goes, and so does its evaluation unless every keeper believes it. */
static ls_status rewind_log(ls_trainer *t)
{
    const int64_t length = t->keeps ? read_evaluation(t) : 0;
    bool believed = false;
    LS_TRY(ls_agree(t->job.processes, length ? ends_as_logged(t, &believed) : LS_OK));
    int64_t lacking = t->keeps && !believed;
    t->job.processes->reduce(t->job.processes, &lacking, 1, LS_REDUCE_MAX);
    t->has_logged_evaluation = !lacking;
    const int64_t keep = t->now.counts.log_bytes + (lacking ? 0 : length);
    if (t->keeps &&
        (fseek(t->log, 0, SEEK_END) != 0 || (ftell(t->log) != keep && ftruncate(fileno(t->log), keep) != 0) ||
         fseek(t->log, 0, SEEK_END) != 0))
        return LS_FAIL(LS_FAILED, "cannot write %s/" LS_METRICS_FILE ": %s", t->run.text, strerror(errno));
    return LS_OK;
}

/* These two are written again if they are missing or damaged. */
static ls_status keep_assets(const ls_trainer *t)
{
    return ls_assets_are_kept(t) ? LS_OK
                                 : ls_json_write(ls_path_join(t->run.text, LS_ASSETS_FILE).text, ls_run_assets(t));
}

static ls_status keep_attachment(const ls_trainer *t)
{
    const ls_path path = ls_path_join(t->run.text, LS_ATTACHMENT_FILE);
    bool held;
    LS_TRY(ls_attachment_compare(t, &held));
    return held ? LS_OK : ls_write_atomically(path.text, t->job.settings->recipe->attach, t->job.self);
}

static ls_status open_log(ls_trainer *t)
{
    if (t->log)
        fclose(t->log);
    t->log = fopen(ls_path_join(t->run.text, LS_METRICS_FILE).text, "a+e");
    return t->log ? LS_OK
                  : LS_FAIL(LS_BAD_INPUT, "cannot write %s/" LS_METRICS_FILE ": %s", t->run.text, strerror(errno));
}

static ls_status inspect_folder(ls_trainer *t, bool *afresh)
{
    json_t *stored = NULL;
    if (ls_exists(ls_path_join(t->run.text, LS_RECORD_FILE).text))
        LS_TRY(ls_record_read(&stored, t->run.text));
    const ls_status status = reconcile(t, stored, afresh);
    json_decref(stored);
    return status;
}

static ls_status open_folder(ls_trainer *t, bool afresh, ls_first_error *obstacle)
{
    const char *run = t->run.text;
    if (afresh && has_weights(run))
        ls_say(t->job.settings, "Replacing the different experiment in %s.", run);
    if (afresh) {
        LS_TRY(ls_run_clear(run));
        LS_TRY(keep_assets(t));
        LS_TRY(ls_json_write(ls_path_join(run, LS_RECORD_FILE).text, t->record));
    }
    LS_TRY(keep_attachment(t));
    LS_TRY(ls_run_publish(run, files_to_publish(t)));
    if (ls_record_setting(t->record, "model") && ls_is_set(t->job.settings, "model") &&
        t->job.settings->recipe->pretrained)
        LS_TRY(ls_run_note_model(run, ls_text(t->job.settings, "model")));
    LS_TRY(open_log(t));
    return load_newest(t, obstacle);
}

/* `step` is that of the newest checkpoint that any keeper had, and that all have now. */
static ls_status start_keeping(ls_trainer *t, int64_t step, const ls_first_error *obstacle)
{
    const ls_settings *settings = t->job.settings;
    if (step < 0) {
        LS_TRY(ls_first_error_raise(obstacle));
        LS_TRY(ls_fetch_start(t));
        LS_TRY(ls_run_clear_weights(t->run.text)); /* or else a crash would need --overwrite again */
    } else if (t->saved_step < step) {
        LS_TRY(open_log(t));
        LS_TRY(ls_checkpoint_load(t, t->saved_step = step));
    }
    LS_TRY(keep_assets(t));
    const int64_t bytes = t->job.model->parameters * (int64_t)sizeof(float) + ls_moment_bytes(settings, t->job.model);
    return ls_saver_new(&t->saver, t->run.text, ls_integer(settings, "keep"), step, bytes);
}

/* Among the processes, each on its first rank. */
static ls_status open_folders(ls_trainer *t)
{
    const ls_transport *processes = t->job.processes;
    ls_first_error obstacle = {0};
    int64_t step;
    bool afresh = false;
    LS_TRY(ls_elect_keepers(t));
    LS_TRY(ls_agree(processes, t->keeps ? inspect_folder(t, &afresh) : LS_OK));
    LS_TRY(ls_agree(processes, t->keeps ? open_folder(t, afresh, &obstacle) : LS_OK));
    LS_TRY(ls_keepers_catch_up(t, &step));
    LS_TRY(ls_agree(processes, t->keeps ? start_keeping(t, step, &obstacle) : LS_OK));
    return ls_agree(processes, rewind_log(t));
}

ls_status ls_open_run(ls_trainer *t)
{
    const ls_transport *group = t->job.group;
    LS_TRY(ls_agree(group, t->job.thread ? LS_OK : open_folders(t)));
    LS_TRY(ls_checkpoint_share(t));
    group->broadcast(group, &t->saved_step, sizeof t->saved_step, 0);
    group->broadcast(group, &t->has_logged_evaluation, sizeof t->has_logged_evaluation, 0);
    group->broadcast(group, &t->logged_evaluation, sizeof t->logged_evaluation, 0);
    if (t->keeps)
        t->now.counts.log_bytes = ftell(t->log);
    ls_engine_refresh(&t->job.engine);
    return ls_link_await(&t->job.engine.link, LS_OK);
}
