#include "job/thresholds.h"

#include <stdlib.h>
#include <string.h>

#include "job/result.h"
#include "ops/labels.h"
#include "runs/run_folder.h"

#define METADATA_KEY "lockstep_thresholds"
#define UNTUNED 0.5
#define TIE 1e-13 /* equal sums of different fractions may round apart */

enum { WORDS_AT_ONCE = 1 << 24 };

bool ls_tunes_thresholds(const ls_model *model)
{
    return model->labelling.threshold_count > 1;
}

ls_thresholds ls_thresholds_of(const ls_model *model, const double *scores)
{
    ls_thresholds thresholds = {scores && model->labelling.labels ? LS_TUNED : LS_UNTUNED};
    for (int i = 0; thresholds.state && i < LS_LABEL_METRICS; i++)
        thresholds.at[i] = scores[model->labelling.metrics[i] + 1];
    return thresholds;
}

double ls_threshold_in_use(const ls_model *model, const ls_thresholds *thresholds, ls_label_metric metric)
{
    if (!ls_tunes_thresholds(model))
        return model->labelling.thresholds[0];
    return thresholds->state ? thresholds->at[metric] : UNTUNED;
}

void ls_say_if_untuned(const ls_job *job, const ls_thresholds *thresholds)
{
    if (ls_tunes_thresholds(job->model) && thresholds->state != LS_TUNED)
        ls_say(job->settings, "Notice: no validation has tuned thresholds for these weights, so %s.",
               thresholds->state ? "those of the run's validation before them are used" : "each is 0.5");
}

static int64_t count_bytes(const ls_job *job)
{
    return ls_label_count_size(job->model) * (int64_t)sizeof(int64_t);
}

void ls_label_counts_clear(ls_job *job)
{
    if (job->model->labelling.labels)
        LS_LAUNCH(ls_engine_device(&job->engine), clear, job->engine.replica.label_counts, count_bytes(job));
}

/* -1 if the model does not count at it. */
static int number_of(const ls_model *model, double threshold)
{
    int number = model->labelling.threshold_count - 1;
    while (number >= 0 && model->labelling.thresholds[number] != threshold)
        number--;
    return number;
}

static void choose(double *scores, const ls_model *model, ls_label_counts counts, const ls_thresholds *given)
{
    const ls_label_spec *spec = &model->labelling;
    double table[LS_LEVELS][LS_LABEL_METRICS];
    ls_label_scores(table, counts, model);
    for (ls_label_metric metric = LS_ACC; metric < LS_LABEL_METRICS; metric++) {
        int chosen = given ? (int)ls_max(number_of(model, ls_threshold_in_use(model, given, metric)), 0) : 0;
        for (int i = 1; !given && i < spec->threshold_count; i++)
            chosen = table[i][metric] > table[chosen][metric] + TIE ? i : chosen;
        scores[spec->metrics[metric]] = ls_json_rounded(table[chosen][metric]);
        scores[spec->metrics[metric] + 1] = ls_json_rounded(spec->thresholds[chosen]);
    }
}

ls_status ls_label_counts_score(ls_job *job, const ls_thresholds *thresholds, double *scores)
{
    const int64_t size = ls_label_count_size(job->model);
    if (!size)
        return LS_OK;
    ls_device *device = ls_engine_device(&job->engine);
    ls_arena arena = {0};
    int64_t *counts = ls_twin(device, &arena, job->engine.replica.label_counts, count_bytes(job));
    if (counts)
        ls_download(device, counts, job->engine.replica.label_counts, count_bytes(job));
    const ls_status status = ls_link_await(&job->engine.link, counts ? LS_OK : LS_OUT_OF_MEMORY());
    for (int64_t at = 0; status == LS_OK && at < size; at += WORDS_AT_ONCE)
        job->group->reduce(job->group, counts + at, (int)ls_min(WORDS_AT_ONCE, size - at), LS_REDUCE_SUM);
    if (status == LS_OK)
        choose(scores, job->model, ls_label_counts_in(counts, job->model), thresholds);
    ls_arena_free(&arena);
    return status;
}

static const char *metric_name(const ls_model *model, int metric)
{
    return model->metrics[model->labelling.metrics[metric]].name;
}

json_t *ls_thresholds_metadata(const ls_model *model, const ls_thresholds *thresholds)
{
    if (thresholds->state != LS_TUNED)
        return NULL;
    json_t *object = json_object();
    for (int i = 0; i < LS_LABEL_METRICS; i++)
        json_object_set_new(object, metric_name(model, i), json_real(thresholds->at[i]));
    char *text = json_dumps(object, JSON_COMPACT | LS_JSON_DIGITS);
    json_t *metadata = json_pack("{ss}", METADATA_KEY, text);
    free(text);
    json_decref(object);
    return metadata;
}

/* Releases `object`. A value that no validation could have chosen leaves them untuned. */
static ls_thresholds read_thresholds(const ls_model *model, json_t *object, bool logged)
{
    ls_thresholds thresholds = {model->labelling.labels ? LS_TUNED : LS_UNTUNED};
    for (int i = 0; thresholds.state && i < LS_LABEL_METRICS; i++) {
        const ls_score_name in_log = ls_name_score(model, LS_VALID, model->labelling.metrics[i] + 1);
        thresholds.at[i] = json_number_value(json_object_get(object, logged ? in_log.text : metric_name(model, i)));
        if (number_of(model, thresholds.at[i]) < 0)
            thresholds.state = LS_UNTUNED;
    }
    json_decref(object);
    return thresholds;
}

ls_thresholds ls_thresholds_of_file(const ls_model *model, const ls_safetensors *file)
{
    const char *text = json_string_value(json_object_get(file->metadata, METADATA_KEY));
    return read_thresholds(model, text ? json_loads(text, 0, NULL) : NULL, false);
}

ls_thresholds ls_thresholds_of_log(const ls_model *model, const char *run, int64_t step)
{
    ls_thresholds latest = {LS_UNTUNED};
    FILE *log = model->labelling.labels ? fopen(ls_path_join(run, LS_METRICS_FILE).text, "re") : NULL;
    if (!log)
        return latest;
    char text[LS_MAX_LOG_LINE];
    while (fgets(text, sizeof text, log) && strchr(text, '\n')) {
        if (!strstr(text, LS_THRESHOLD_SUFFIX))
            continue;
        json_t *line = json_loads(text, 0, NULL);
        const int64_t validated = json_integer_value(json_object_get(line, "step"));
        const ls_thresholds found = read_thresholds(model, line, true);
        if (found.state && validated <= step) {
            latest = found;
            latest.state = validated == step ? LS_TUNED : LS_TUNED_EARLIER;
        }
    }
    fclose(log);
    return latest;
}
