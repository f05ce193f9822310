/* RecBole's keys for training, and those that we take at one value or that have no effect. */
#include <string.h>

#include "base/files.h"
#include "recipes/recommend/settings/parts.h"

bool rec_has_only(json_t *map, const char *keys)
{
    size_t length;
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *key = json_object_iter_key(at), *known = ls_find_in_list(keys, key, &length);
        if (!known || strncmp(known, key, length) != 0)
            return false;
    }
    return json_is_object(map);
}

static bool is_absent_or(const json_t *map, const char *key, double number)
{
    const json_t *value = json_object_get(map, key);
    return !value || (json_is_number(value) && json_number_value(value) == number);
}

static ls_status translate_clip(ls_settings *settings)
{
    json_t *clip = ls_structure(settings, "clip-grad-norm");
    const double most = json_number_value(json_object_get(clip, "max_norm"));
    if (!rec_is_none(clip) && (!rec_has_only(clip, "max_norm|norm_type") || most <= 0))
        return LS_REFUSE(settings, "clip-grad-norm", "it takes ~ or a map like {'max_norm': 5, 'norm_type': 2}");
    if (!is_absent_or(clip, "norm_type", 2))
        return LS_REFUSE(settings, "clip-grad-norm", "norm_type must be 2, since only the L2 norm is clipped");
    char text[32];
    snprintf(text, sizeof text, "%.15g", most);
    return clip ? ls_derive(settings, "clip", text, "clip-grad-norm") : LS_OK;
}

/* BERT4Rec draws its own negatives, but more or harder ones would change RecBole's batches. */
static ls_status check_negatives(const ls_settings *settings, rec_kind kind)
{
    const char *const name = "train-neg-sample-args";
    json_t *args = ls_structure(settings, name), *distribution = json_object_get(args, "distribution");
    if (!rec_is_none(args) && !rec_has_only(args, "distribution|sample_num|alpha|dynamic|candidate_num"))
        return LS_REFUSE(settings, name, "it takes ~ or a map like {'distribution': 'uniform', 'sample_num': 1}");
    if (json_is_null(args) || json_is_null(distribution) || rec_is_word(distribution, "none"))
        return kind == REC_SEQUENTIAL ? LS_OK : LS_REFUSE(settings, name, "KGAT needs negatives; remove this key");
    if (kind == REC_KNOWLEDGE && distribution && !rec_is_word(distribution, "uniform"))
        return LS_REFUSE(settings, name, "distribution must be uniform, the only one that training draws from");
    if (!is_absent_or(args, "sample_num", 1))
        return LS_REFUSE(settings, name, "sample_num must be 1, since training draws one negative for each row");
    if (json_is_true(json_object_get(args, "dynamic")))
        return LS_REFUSE(settings, name, "dynamic must be False, since negatives are not chosen by their scores");
    return LS_OK;
}

static ls_status check_other_keys(const ls_settings *settings)
{
    ls_idle_keys idle;
    LS_TRY(ls_check_upstream_keys(&idle, settings));
    if (*idle.text)
        ls_say(settings, "Notice: no effect on %s here: %s.", settings->recipe->name, idle.text);
    return LS_OK;
}

/* RecBole's default, `saved`, is shared by every model, so each run gets a folder inside it. */
static ls_status translate_folder(ls_settings *settings)
{
    size_t length;
    const char *folder = ls_text(settings, "checkpoint-dir");
    if (!folder || ls_is_set(settings, "out"))
        return LS_OK;
    const char *usual = ls_find_in_list("saved|saved/|./saved|./saved/", folder, &length);
    if (!usual || strncmp(usual, folder, length) != 0)
        return ls_set(settings, "out", folder);
    return ls_set(settings, "out", ls_run_path("saved", settings->recipe->name, ls_text(settings, "data")).text);
}

ls_status rec_translate(ls_settings *settings, rec_kind kind)
{
    char patience[32];
    snprintf(patience, sizeof patience, "%ld", ls_integer(settings, "stopping-step") + 1);
    if (ls_is_set(settings, "stopping-step"))
        LS_TRY(ls_derive(settings, "patience", patience, "stopping-step"));
    if (kind == REC_SEQUENTIAL && ls_is_set(settings, "shuffle") && !ls_switch(settings, "shuffle"))
        return LS_REFUSE(settings, "shuffle", "training always shuffles, by --seed; remove this key");
    if (ls_switch(settings, "log-wandb") && !ls_is_given(settings, "report-to"))
        LS_TRY(ls_derive(settings, "report-to", "wandb", "log-wandb"));
    LS_TRY(translate_clip(settings));
    LS_TRY(check_negatives(settings, kind));
    LS_TRY(rec_translate_data(settings, kind));
    LS_TRY(translate_folder(settings));
    LS_TRY(rec_translate_evaluation(settings, kind));
    LS_TRY(check_other_keys(settings));
    return rec_translate_placement(settings);
}
