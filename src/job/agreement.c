#include "job/agreement.h"

#include "collectives/comparison.h"
#include "runs/record.h"

/* They leave the result alone, but ranks that differed in one would wait for each other at different places. */
static const char *const steering[] = {"workers",   "stop-after", "save-every", "final-test", "score-only",
                                       "overwrite", "weights",    "from",       "to"};

/* These take `facts` over, and give NULL when out of memory. */

static json_t *with_flag(json_t *facts, const char *name, json_t *value)
{
    char flag[256];
    snprintf(flag, sizeof flag, "--%s", name);
    if (json_object_set(facts, flag, value ? value : json_null()) == 0)
        return facts;
    json_decref(facts);
    return NULL;
}

static json_t *with_steering(json_t *facts, const ls_settings *settings)
{
    for (size_t i = 0; i < LS_COUNT(steering); i++)
        facts = with_flag(facts, steering[i], ls_entry_value(settings, ls_settings_entry(settings, steering[i])));
    return facts;
}

static json_t *with_given_experiment(json_t *facts, const ls_settings *settings)
{
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++)
        if (entry->row.kind == LS_EXPERIMENT && entry->row.type != LS_PATH)
            facts = with_flag(facts, entry->row.name, ls_entry_value(settings, entry));
    return facts;
}

static json_t *with_resolved_experiment(json_t *facts, const json_t *record)
{
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(record, "experiment"), name, value) {
        facts = with_flag(facts, name, value);
    }
    return facts;
}

static json_t *data_facts(const ls_job *job, const json_t *record)
{
    const int64_t *samples = job->data.samples;
    return json_pack("{so sI sI sI sO*}", "the data's fingerprint", ls_json_hash(job->data.fingerprint),
                     "training samples", (json_int_t)samples[LS_TRAIN], "validation samples",
                     (json_int_t)samples[LS_VALID], "test samples", (json_int_t)samples[LS_TEST],
                     "the data that the run was trained on", job->training ? NULL : json_object_get(record, "data"));
}

static ls_status compare(const ls_job *job, json_t *facts)
{
    const ls_status status = ls_agree_on_facts(job->processes, facts);
    json_decref(facts);
    return status;
}

ls_status ls_agree_on_experiment(const ls_job *job, const json_t *record)
{
    if (job->processes->size == 1)
        return LS_OK;
    const ls_settings *settings = job->settings;
    LS_TRY(compare(job, json_pack("{si si ss}", "the numerics version", LS_NUMERICS_VERSION, "the format version",
                                  LS_FORMAT_VERSION, "the recipe", settings->recipe->name)));
    LS_TRY(compare(job, with_steering(json_object(), settings)));
    if (compare(job, with_resolved_experiment(data_facts(job, record), record)) == LS_OK)
        return LS_OK;
    /* A setting may change the data, and both change what is resolved, so the earliest difference is the cause. */
    LS_TRY(compare(job, with_given_experiment(json_object(), settings)));
    LS_TRY(compare(job, data_facts(job, record)));
    return compare(job, with_resolved_experiment(json_object(), record));
}
