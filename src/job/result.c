#include "job/result.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "engine/optimiser.h"

struct ls_result {
    json_t *figures;
    char *text;
    ls_scores_line scores;
};

const char *const ls_split_names[] = {"train", "valid", "test"};

ls_score_name ls_name_score(const ls_model *model, ls_split split, int metric)
{
    ls_score_name name;
    snprintf(name.text, sizeof name.text, "%s_%s", ls_split_names[split], model->metrics[metric].name);
    return name;
}

json_t *ls_scores_json(json_t *object, const ls_model *model, ls_split split, const double *scores)
{
    for (int i = ls_first_metric(model); i < model->metric_count; i++)
        json_object_set_new(object, ls_name_score(model, split, i).text, json_real(scores[i]));
    return object;
}

ls_scores_line ls_describe_metrics(json_t *metrics)
{
    ls_scores_line line = {""};
    const char *name, *previous = "";
    json_t *score;
    json_object_foreach (metrics, name, score) {
        const size_t used = strlen(line.text);
        const size_t stem = strlen(previous);
        if (stem && strncmp(name, previous, stem) == 0 && strcmp(name + stem, LS_THRESHOLD_SUFFIX) == 0)
            snprintf(line.text + used, sizeof line.text - used, " at %g", json_real_value(score));
        else
            snprintf(line.text + used, sizeof line.text - used, "%s%s %.4f", used ? ", " : "", name,
                     json_real_value(score));
        previous = name;
    }
    return line;
}

ls_scores_line ls_describe_scores(const ls_model *model, ls_split split, const double *scores)
{
    json_t *metrics = ls_scores_json(json_object(), model, split, scores);
    const ls_scores_line line = ls_describe_metrics(metrics);
    json_decref(metrics);
    return line;
}

ls_status ls_result_new(ls_result **out, ls_job *job, json_t *figures)
{
    uint64_t fingerprint;
    const ls_status status = ls_weights_fingerprint(&job->engine, &fingerprint);
    if (status != LS_OK) {
        json_decref(figures);
        return status;
    }
    json_t *common = json_pack("{so ss sI sI sI sf}", "fingerprint", ls_json_hash(fingerprint), "device",
                               job->engine.spec.card ? "cuda" : "cpu", "batch", (json_int_t)job->sampler.batch, "grain",
                               (json_int_t)job->demand.grain, "workers", (json_int_t)job->engine.total_workers,
                               "peak_mib", round(ls_peak_mib()));
    char *text = json_object_update_new(figures, common) == 0 ? json_dumps(figures, LS_JSON_DIGITS) : NULL;
    *out = text ? malloc(sizeof **out) : NULL;
    if (!*out) {
        free(text);
        json_decref(figures);
        return LS_OUT_OF_MEMORY();
    }
    **out = (ls_result){figures, text, ls_describe_metrics(json_object_get(figures, "metrics"))};
    return LS_OK;
}

const char *ls_result_json(const ls_result *result)
{
    return result->text;
}

const char *ls_result_scores(const ls_result *result)
{
    return result->scores.text;
}

double ls_result_number(const ls_result *result, const char *name)
{
    const json_t *value = json_object_get(result->figures, name);
    if (!value)
        value = json_object_get(json_object_get(result->figures, "metrics"), name);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

uint64_t ls_result_fingerprint(const ls_result *result)
{
    return ls_json_hash_value(json_object_get(result->figures, "fingerprint"));
}

void ls_result_free(ls_result *result)
{
    if (!result)
        return;
    json_decref(result->figures);
    free(result->text);
    free(result);
}
