/* UnifiedSKG's .cfg files: one for the experiment, which names one for its task. */
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "data/ini.h"
#include "recipes/t5/settings/parts.h"

#define PUBLISHED "Salesforce/T5_base_finetune_wikitq.cfg"
#define PUBLISHED_TASK "META_TUNING/wikitq.cfg"
#define ONLY_WIKITQ                                                                                                    \
    "WikiTableQuestions is the only task of UnifiedSKG's; give another as JSON Lines, CSV or TSV with --data"
#define OFF "false|none|0"

/* A key gives our `setting`, or is accepted only at some `values`, or else has no effect. */
typedef struct known_key {
    const char *name, *setting, *values, *reason;
} known_key;

static const known_key experiment_keys[] = {
    {"bert.location", "model"},
    {"seq2seq.patience", "patience"},
    {"model.name", NULL, "unified.finetune", "every weight is trained, as by unified.finetune"},
    {"model.knowledge_usage", NULL, "concatenate|none", "the table is always joined to the question"},
    {"model.freeze_plm", NULL, OFF, "every weight is trained"},
    {"seq2seq.constructor", NULL, "seq2seq_construction.meta_tuning", ONLY_WIKITQ},
    {"evaluate.tool", NULL, "metrics.meta_tuning.evaluator", ONLY_WIKITQ},
    {"dataset.eval_num", NULL, OFF, "--max_eval_samples shortens the validation split"},
    {"model.use_description"},
    {"model.concatenate_description"},
    {"dataset.data_store_path"},
    {"dataset.upsample_temp"},
    {"dataset.description"},
    {"bert.description"},
    {0},
};

static const known_key task_keys[] = {
    {"seq2seq.table_truncation_max_length", "table-max-length"},
    {"dataset.loader_path", NULL, "./tasks/wikitq.py|tasks/wikitq.py", ONLY_WIKITQ},
    {"seq2seq.constructor", NULL, "seq2seq_construction.wikitq", ONLY_WIKITQ},
    {"evaluate.tool", NULL, "metrics.wikitq_weakly_supervised.evaluator", ONLY_WIKITQ},
    {"seq2seq.expansion", NULL, "1", "the training set is used once an epoch; raise --num_train_epochs"},
    {"model.name"},
    {"model.description"},
    {"dataset.data_store_path"},
    {"dataset.use_cache"},
    {0},
};

typedef struct cfg {
    ls_path path;
    json_t *entries;
} cfg;

typedef struct cfg_value {
    char text[LS_MAX_INI_VALUE_BYTES + 1]; /* without its quotes; empty if the key is absent */
    char origin[512];
} cfg_value;

static cfg_value value_of(const cfg *file, const char *key)
{
    cfg_value value;
    const json_t *entry = json_object_get(file->entries, key);
    const char *text = entry ? json_string_value(json_object_get(entry, "text")) : "";
    text += strspn(text, "'\"");
    size_t length = strlen(text);
    while (length && strchr("'\"", text[length - 1]))
        length--;
    snprintf(value.text, sizeof value.text, "%.*s", (int)length, text);
    snprintf(value.origin, sizeof value.origin, "%s (%s, line %d)", key, file->path.text,
             (int)json_integer_value(json_object_get(entry, "line")));
    return value;
}

/* Weaker than any flag or --config. --preset stands for a model. */
static ls_status offer(ls_settings *settings, const char *name, const char *text, const char *origin)
{
    if (strcmp(name, "model") == 0 && ls_is_set(settings, "preset"))
        return LS_OK;
    return ls_entry_assign((ls_entry *)ls_settings_entry(settings, name), text, LS_FROM_RUN, origin);
}

static bool is_in(const char *key, const char *section)
{
    return strncmp(key, section, strlen(section)) == 0 && key[strlen(section)] == '.';
}

static ls_status apply_keys(ls_settings *settings, const cfg *file, const known_key *table)
{
    for (void *at = json_object_iter(file->entries); at; at = json_object_iter_next(file->entries, at)) {
        const char *key = json_object_iter_key(at);
        const cfg_value value = value_of(file, key);
        const known_key *known = table;
        while (known->name && !t5_is_among(key, known->name))
            known++;
        if (strchr(value.text, '\n'))
            return LS_FAIL(LS_BAD_INPUT, "%s goes on into the next line, which is indented", value.origin);
        if (!known->name && !(table == experiment_keys && (is_in(key, "special_tokens") || is_in(key, "arg_paths"))))
            return LS_FAIL(LS_BAD_INPUT, "%s cannot be honoured: no such key is known; remove it", value.origin);
        if (known->values && !t5_is_among(value.text, known->values))
            return LS_FAIL(LS_BAD_INPUT, "%s = %s cannot be honoured: %s", value.origin, value.text, known->reason);
        if (known->setting)
            LS_TRY(offer(settings, known->setting, value.text, value.origin));
    }
    return LS_OK;
}

/* In the order of their keys. */
static ls_status add_tokens(ls_settings *settings, const cfg *file)
{
    json_t *tokens = json_array();
    int failed = 0;
    for (const char *last = ""; last;) {
        const char *next = NULL;
        for (void *at = json_object_iter(file->entries); at; at = json_object_iter_next(file->entries, at)) {
            const char *key = json_object_iter_key(at);
            if (is_in(key, "special_tokens") && strcmp(key, last) > 0 && (!next || strcmp(key, next) < 0))
                next = key;
        }
        if ((last = next))
            failed |= json_array_append_new(tokens, json_string(value_of(file, next).text));
    }
    char *text = failed ? NULL : json_dumps(tokens, 0);
    const ls_status status = text ? offer(settings, "added-tokens", text, "special_tokens") : LS_OUT_OF_MEMORY();
    free(text);
    json_decref(tokens);
    return status;
}

/* Leaves the path empty if it is nowhere. */
static void seek(cfg *file, const char *name, const char *other_folder)
{
    snprintf(file->path.text, sizeof file->path.text, "%s", name);
    if (!ls_exists(file->path.text))
        file->path = ls_path_join("configure", name);
    if (!ls_exists(file->path.text) && other_folder)
        file->path = ls_path_join(other_folder, name);
    if (!ls_exists(file->path.text))
        *file->path.text = '\0';
}

static bool is_built_in(const char *name, const char *built_in)
{
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    return t5_is_among(name + (strncmp(name, "configure/", strlen("configure/")) == 0 ? strlen("configure/") : 0),
                       built_in);
}

static ls_status apply_task(ls_settings *settings, const cfg *experiment, cfg *task)
{
    const char *key = NULL;
    for (void *at = json_object_iter(experiment->entries); at; at = json_object_iter_next(experiment->entries, at)) {
        if (!is_in(json_object_iter_key(at), "arg_paths"))
            continue;
        if (key)
            return LS_FAIL(LS_BAD_INPUT, "%s cannot be honoured: a run has one task",
                           value_of(experiment, json_object_iter_key(at)).origin);
        key = json_object_iter_key(at);
    }
    if (!key)
        return LS_OK;
    const cfg_value name = value_of(experiment, key);
    seek(task, name.text, ls_path_join(ls_path_parent(experiment->path.text).text, "..").text);
    if (!*task->path.text)
        return is_built_in(name.text, PUBLISHED_TASK)
                   ? LS_OK
                   : LS_FAIL(LS_BAD_INPUT, "%s: there is no %s, here or under configure/. %s", name.origin, name.text,
                             ONLY_WIKITQ);
    LS_TRY(ls_ini_read(task->entries, task->path.text));
    return apply_keys(settings, task, task_keys);
}

static ls_status apply_file(ls_settings *settings, cfg *experiment, cfg *task)
{
    LS_TRY(ls_ini_read(experiment->entries, experiment->path.text));
    if (!json_object_size(experiment->entries))
        return LS_FAIL(LS_BAD_INPUT, "%s has no `key = value` in it", experiment->path.text);
    LS_TRY(apply_keys(settings, experiment, experiment_keys));
    const cfg_value joins = value_of(experiment, "model.concatenate_description");
    if (ls_parse_truth(joins.text) == 1 && ls_parse_truth(value_of(experiment, "model.use_description").text) == 1)
        return LS_FAIL(LS_BAD_INPUT, "%s cannot be honoured: no description is put before the inputs", joins.origin);
    if (!ls_is_given(settings, "patience"))
        LS_TRY(offer(settings, "patience", "5", "seq2seq.patience"));
    LS_TRY(add_tokens(settings, experiment));
    LS_TRY(apply_task(settings, experiment, task));
    const cfg_value store = value_of(experiment, "dataset.data_store_path");
    return offer(settings, "data", *store.text ? store.text : "./data", store.origin);
}

static ls_status apply_published(ls_settings *settings)
{
    LS_TRY(offer(settings, "model", "t5-base", PUBLISHED));
    LS_TRY(offer(settings, "patience", "50", PUBLISHED));
    LS_TRY(offer(settings, "added-tokens", "[' <', ' <=']", PUBLISHED));
    return offer(settings, "data", "./data", PUBLISHED);
}

ls_status t5_apply_cfg(ls_settings *settings)
{
    const char *name = ls_text(settings, "cfg");
    if (!name)
        return LS_OK;
    cfg experiment, task;
    seek(&experiment, name, NULL);
    if (!*experiment.path.text)
        return is_built_in(name, PUBLISHED)
                   ? apply_published(settings)
                   : LS_REFUSE(settings, "cfg",
                               "there is no such file, here or under configure/; only " PUBLISHED " is built in");
    experiment.entries = json_object();
    task.entries = json_object();
    const ls_status status = apply_file(settings, &experiment, &task);
    json_decref(experiment.entries);
    json_decref(task.entries);
    return status;
}
