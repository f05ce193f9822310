/* What a command does, how often, from which checkpoint, and which weights it keeps. */
#include <math.h>
#include <string.h>

#include "collectives/group.h"
#include "recipes/t5/settings/parts.h"
#include "runs/run_folder.h"

static bool names_phases(const ls_settings *settings)
{
    return ls_is_given(settings, "do-train") || ls_is_given(settings, "do-eval") || ls_is_given(settings, "do-predict");
}

static ls_status suggest(ls_settings *settings, const char *name, const char *value)
{
    return ls_entry_assign((ls_entry *)ls_settings_entry(settings, name), value, LS_FROM_RUN, name);
}

static void forbid_overwriting(ls_settings *settings)
{
    ls_entry_forget((ls_entry *)ls_settings_entry(settings, "overwrite"), LS_FROM_CALLER + 1);
}

/* Whether the Trainer would validate while it trains. */
static bool validates(const ls_settings *settings)
{
    return ls_is_set(settings, "eval-strategy") ? !ls_text_is(settings, "eval-strategy", "no")
                                                : ls_is_given(settings, "eval-steps");
}

/* A command that names any phase does only what it asks for, as under the Trainer. */
static ls_status choose_phases(ls_settings *settings)
{
    if (names_phases(settings)) {
        if (!ls_switch(settings, "do-train") && !ls_switch(settings, "do-eval") && !ls_switch(settings, "do-predict"))
            return LS_FAIL(LS_BAD_INPUT, "there is nothing to do without --do_train, --do_eval or --do_predict");
        LS_TRY(suggest(settings, "score-only", ls_switch(settings, "do-train") ? "false" : "true"));
        LS_TRY(suggest(settings, "final-test", ls_switch(settings, "do-predict") ? "true" : "false"));
    }
    return validates(settings) ? ls_set(settings, "do-eval", "true") : LS_OK;
}

static ls_status choose_best(ls_settings *settings)
{
    const char *const flag = "metric-for-best-model", *name = ls_text(settings, flag);
    name = name && ls_same_spelling("eval_", name, strlen("eval_")) ? name + strlen("eval_") : name;
    const bool by_answers = t5_is_among(name, "avr|accuracy|exact_match|all_ex|META_TUNING/wikitq.cfg/all_ex");
    if (name && !by_answers && !t5_is_among(name, "loss"))
        return LS_REFUSE(settings, flag, "the scores are loss, and accuracy or avr");
    if (by_answers && !ls_switch(settings, "generate"))
        return LS_REFUSE(settings, flag, "that score needs --predict_with_generate");
    if (name)
        LS_TRY(ls_derive(settings, "best-metric", by_answers ? "accuracy" : "loss", flag));

    const bool greater = ls_switch(settings, "greater-is-better");
    if (ls_is_set(settings, "greater-is-better") &&
        greater == t5_is_among(ls_text(settings, "best-metric"), "loss|valid_loss")) {
        ls_say(settings, "Notice: by --greater_is_better, the %s %s counts as the best.",
               greater ? "highest" : "lowest", ls_text(settings, "best-metric"));
        LS_TRY(ls_derive(settings, "reverse-best", "true", "greater-is-better"));
    }
    const bool says = ls_is_set(settings, "load-best-model-at-end") || names_phases(settings);
    return says && !ls_switch(settings, "load-best-model-at-end") ? suggest(settings, "final-weights", "last") : LS_OK;
}

/* The run that a path lies in: as itself, as one of its checkpoints, or as the Trainer's checkpoint-N. */
static ls_path run_around(const char *path)
{
    ls_path folder;
    snprintf(folder.text, sizeof folder.text, "%s", path);
    for (size_t length = strlen(folder.text); length > 1 && folder.text[length - 1] == '/'; length--)
        folder.text[length - 1] = '\0';
    const char *name = basename(folder.text);
    if (strncmp(name, "step-", strlen("step-")) == 0 && !ls_is_folder(path))
        return ls_path_parent(ls_path_parent(folder.text).text);
    const bool inside =
        strncmp(name, "checkpoint-", strlen("checkpoint-")) == 0 || strcmp(name, LS_CHECKPOINT_FOLDER) == 0;
    return inside && !ls_exists(ls_path_join(path, LS_RECORD_FILE).text) ? ls_path_parent(folder.text) : folder;
}

/* Every checkpoint of a run leads to the same bytes, so the newest serves for any that is named. */
static ls_status choose_checkpoint(ls_settings *settings)
{
    const char *const flag = "resume-from-checkpoint", *given = ls_text(settings, flag);
    if (!given || !*given || ls_parse_truth(given) == 0 || t5_is_among(given, "none"))
        return LS_OK;
    forbid_overwriting(settings);
    const bool names_path = ls_parse_truth(given) < 0 && !t5_is_among(given, "latest|last");
    if (!names_path && !ls_is_set(settings, "out"))
        return LS_REFUSE(settings, flag, "name the run with --output_dir");
    const ls_path run = run_around(names_path ? given : ls_text(settings, "out"));
    LS_TRY(suggest(settings, "out", run.text));
    if (!ls_group_leads())
        return LS_OK;
    if (ls_newest_checkpoint(run.text) < 0)
        return LS_REFUSE(settings, flag,
                         "lockstep has no checkpoint there. The Trainer's own cannot be resumed, but --model starts "
                         "from its weights");
    if (!ls_same_file(run.text, ls_text(settings, "out")))
        return LS_REFUSE(settings, flag,
                         "a run resumes in its own folder, so make that the --output_dir, or copy it there; --model "
                         "starts a new run from its weights");
    return LS_OK;
}

ls_status t5_translate_phases(ls_settings *settings)
{
    const int64_t limit = ls_integer(settings, "save-total-limit");
    if (ls_is_set(settings, "save-total-limit"))
        LS_TRY(ls_derive_number(settings, "keep", limit > 0 ? (double)limit : T5_NEVER, "save-total-limit"));
    LS_TRY(choose_phases(settings));
    LS_TRY(choose_best(settings));
    if (ls_switch(settings, "overwrite-output-dir"))
        LS_TRY(suggest(settings, "overwrite", "true"));
    return choose_checkpoint(settings);
}

typedef struct run_length {
    int64_t epoch, total;
} run_length;

/* `steps` is a count or, below 1, a part of the whole run. */
static ls_status set_interval(ls_settings *settings, const char *ours, const char *strategy, const char *steps,
                              run_length length)
{
    const double count = ls_real(settings, steps);
    if (ls_text_is(settings, strategy, "no"))
        return ls_derive_number(settings, ours, T5_NEVER, strategy);
    if (ls_text_is(settings, strategy, "epoch"))
        return ls_derive_number(settings, ours, (double)length.epoch, strategy);
    if (!ls_is_given(settings, steps) && !ls_is_given(settings, strategy))
        return LS_OK;
    if (count == 0 || (count > 1 && count != floor(count)))
        return LS_REFUSE(settings, steps, "it takes a whole number of steps, or a part of all steps between 0 and 1");
    return ls_derive_number(settings, ours, count < 1 ? ceil(count * (double)length.total) : count,
                            ls_is_given(settings, steps) ? steps : strategy);
}

static ls_status set_validation(ls_settings *settings, run_length length)
{
    if (validates(settings))
        return set_interval(settings, "eval-every", "eval-strategy",
                            ls_real(settings, "eval-steps") > 0 ? "eval-steps" : "logging-steps", length);
    if (!names_phases(settings) && !ls_is_set(settings, "eval-strategy"))
        return LS_OK;
    return suggest(settings, "eval-every", ls_switch(settings, "do-eval") ? "2147483647" : "0"); /* at the end only */
}

ls_status t5_fit_to_data(const ls_settings *given, ls_dataset *data)
{
    ls_settings *settings = (ls_settings *)given; /* the job's own copy */
    const int64_t samples = data->samples[LS_TRAIN], batch = ls_integer(settings, "batch");
    data->drop_last = ls_switch(settings, "drop-last");
    run_length length = {ls_max(data->drop_last ? samples / batch : ls_ceil_div(samples, batch), 1)};
    length.total = ls_total_steps(settings, length.epoch);
    if (ls_switch(settings, "do-eval") && !data->samples[LS_VALID])
        return LS_FAIL(LS_BAD_INPUT, "the command asks for evaluation, and the data has no validation split; name one "
                                     "with --validation_file, or leave out --do_eval and --eval_strategy");
    if (ls_switch(settings, "do-predict") && !data->samples[LS_TEST])
        ls_say(settings,
               "Notice: --do_predict has no test split to score. Once there is one, `%s eval RUN --data PATH --split "
               "test` does that.",
               settings->program);
    LS_TRY(set_interval(settings, "log-every", "logging-strategy", "logging-steps", length));
    LS_TRY(set_validation(settings, length));
    if (ls_text_is(settings, "save-strategy", "best")) /* each new best goes to model.safetensors in any case */
        return LS_OK;
    return set_interval(settings, "save-every", "save-strategy", "save-steps", length);
}
