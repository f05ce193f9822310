/* RecBole's keys for training, and those that we take at one value or that have no effect. */
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "recipes/recommend/settings/parts.h"

ls_status rec_derive(ls_settings *settings, const char *ours, const char *value, const char *key)
{
    const ls_entry *given = ls_settings_entry(settings, key);
    char origin[sizeof given->origin];
    snprintf(origin, sizeof origin, "%s, which means", given->origin);
    return ls_entry_assign((ls_entry *)ls_settings_entry(settings, ours), value, given->source, origin);
}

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
        return REC_REFUSE(settings, "clip-grad-norm", "it takes ~ or a map like {'max_norm': 5, 'norm_type': 2}");
    if (!is_absent_or(clip, "norm_type", 2))
        return REC_REFUSE(settings, "clip-grad-norm", "norm_type must be 2, since only the L2 norm is clipped");
    char text[32];
    snprintf(text, sizeof text, "%.15g", most);
    return clip ? rec_derive(settings, "clip", text, "clip-grad-norm") : LS_OK;
}

/* BERT4Rec draws its own negatives, but more or harder ones would change RecBole's batches. */
static ls_status check_negatives(const ls_settings *settings, rec_kind kind)
{
    const char *const name = "train-neg-sample-args";
    json_t *args = ls_structure(settings, name), *distribution = json_object_get(args, "distribution");
    if (!rec_is_none(args) && !rec_has_only(args, "distribution|sample_num|alpha|dynamic|candidate_num"))
        return REC_REFUSE(settings, name, "it takes ~ or a map like {'distribution': 'uniform', 'sample_num': 1}");
    if (json_is_null(args) || json_is_null(distribution) || rec_is_word(distribution, "none"))
        return kind == REC_SEQUENTIAL ? LS_OK : REC_REFUSE(settings, name, "KGAT needs negatives; remove this key");
    if (kind == REC_KNOWLEDGE && distribution && !rec_is_word(distribution, "uniform"))
        return REC_REFUSE(settings, name, "distribution must be uniform, the only one that training draws from");
    if (!is_absent_or(args, "sample_num", 1))
        return REC_REFUSE(settings, name, "sample_num must be 1, since training draws one negative for each row");
    if (json_is_true(json_object_get(args, "dynamic")))
        return REC_REFUSE(settings, name, "dynamic must be False, since negatives are not chosen by their scores");
    return LS_OK;
}

static ls_status check_pinned(const ls_entry *entry)
{
    size_t length;
    char *text = ls_value_text(&(ls_setting){.type = LS_TEXT}, entry->value);
    const bool allowed = text && ls_find_in_list(entry->row.choices, text, &length);
    free(text);
    return allowed ? LS_OK : LS_FAIL(LS_BAD_INPUT, "%s cannot be honoured: %s", entry->origin, entry->row.help);
}

static ls_status check_other_keys(const ls_settings *settings)
{
    char idle[2048] = "";
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        if (entry->row.kind != LS_UPSTREAM || !entry->value)
            continue;
        if (entry->row.choices)
            LS_TRY(check_pinned(entry));
        const char *typed = entry->origin + strspn(entry->origin, "-");
        if (!entry->row.help && !json_is_null(entry->value))
            snprintf(idle + strlen(idle), sizeof idle - strlen(idle), "%s%.*s", *idle ? ", " : "",
                     (int)strcspn(typed, " "), typed);
    }
    if (*idle)
        ls_say(settings, "Notice: no effect on %s here: %s.", settings->recipe->name, idle);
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
        LS_TRY(rec_derive(settings, "patience", patience, "stopping-step"));
    if (kind == REC_SEQUENTIAL && ls_is_set(settings, "shuffle") && !ls_switch(settings, "shuffle"))
        return REC_REFUSE(settings, "shuffle", "training always shuffles, by --seed; remove this key");
    LS_TRY(translate_clip(settings));
    LS_TRY(check_negatives(settings, kind));
    LS_TRY(rec_translate_data(settings, kind));
    LS_TRY(translate_folder(settings));
    LS_TRY(rec_translate_evaluation(settings, kind));
    LS_TRY(check_other_keys(settings));
    return rec_translate_placement(settings);
}
