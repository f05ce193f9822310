#include "training/weights.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "training/run_folder.h"

ls_array ls_weight_array(const ls_shared *weight, const char *prefix, float *values)
{
    ls_array array = {.dtype = LS_F32,
                      .rank = weight->is_vector ? 1 : 2,
                      .shape = {weight->is_vector ? weight->cols : weight->rows, weight->cols},
                      .data = values};
    snprintf(array.name, sizeof array.name, "%s%s", prefix, weight->name);
    return array;
}

ls_status ls_weights_write(const char *path, const ls_job *job, float *const *values)
{
    const ls_model *model = job->model;
    ls_array *arrays = calloc((size_t)model->weight_count, sizeof *arrays);
    if (!arrays)
        return LS_OUT_OF_MEMORY();
    for (int i = 0; i < model->weight_count; i++)
        arrays[i] = ls_weight_array(model->weights[i], "", values[i]);
    const ls_status status = ls_safetensors_write(path, arrays, model->weight_count, job->assets.texts, false);
    free(arrays);
    return status;
}

bool ls_weights_file_holds(const char *path, ls_replica *replica, float *const *values)
{
    ls_safetensors file;
    bool same = ls_safetensors_open(&file, path) == LS_OK;
    for (int i = 0; same && i < replica->model->weight_count; i++) {
        const ls_array array = ls_weight_array(replica->model->weights[i], "", replica->spare);
        same = ls_safetensors_read(&file, &array) == LS_OK &&
               memcmp(array.data, values[i], (size_t)ls_array_bytes(&array)) == 0;
    }
    ls_safetensors_close(&file);
    return same;
}

static ls_status read_tensors(ls_replica *replica, const ls_safetensors *file, const char *prefix)
{
    for (int i = 0; i < replica->model->weight_count; i++) {
        const ls_shared *weight = replica->model->weights[i];
        float *values = ls_slot_of(replica, weight)->value;
        const ls_array array = ls_weight_array(weight, prefix, values);
        LS_TRY(ls_safetensors_read(file, &array));
        for (int64_t j = 0; j < ls_weight_size(weight); j++)
            if (!isfinite(values[j]))
                return LS_FAIL(LS_BAD_INPUT, "%s holds a NaN or an infinity in %s", file->path.text, array.name);
        json_object_del(file->tensors, array.name);
    }
    return LS_OK;
}

static bool has_first_weight(const ls_safetensors *file, const ls_model *model, const char *prefix)
{
    return json_object_get(file->tensors, ls_weight_array(model->weights[0], prefix, NULL).name);
}

static ls_status read_checkpoint(ls_replica *replica, const char *path, bool *has_best)
{
    ls_safetensors file;
    ls_status status = ls_safetensors_open_checked(&file, path);
    *has_best = has_first_weight(&file, replica->model, LS_BEST_WEIGHTS);
    if (status == LS_OK)
        status = read_tensors(replica, &file, LS_CURRENT_WEIGHTS);
    ls_safetensors_close(&file);
    return status;
}

static ls_status read_model(ls_replica *replica, const ls_safetensors *file)
{
    LS_TRY(read_tensors(replica, file, ""));
    if (json_object_size(file->tensors))
        return LS_FAIL(LS_BAD_INPUT, "%s has a tensor %s, which this model lacks", file->path.text,
                       json_object_iter_key(json_object_iter(file->tensors)));
    return LS_OK;
}

ls_status ls_weights_read(ls_replica *replica, const char *path)
{
    ls_safetensors file;
    bool has_best;
    ls_status status = ls_safetensors_open(&file, path);
    if (status == LS_OK)
        status = has_first_weight(&file, replica->model, LS_CURRENT_WEIGHTS) ? read_checkpoint(replica, path, &has_best)
                                                                             : read_model(replica, &file);
    ls_safetensors_close(&file);
    return status;
}

ls_status ls_assets_read(json_t **out, const char *path)
{
    if (ls_is_folder(path))
        return ls_json_read(out, ls_path_join(path, LS_ASSETS_FILE).text);
    ls_safetensors file;
    const ls_status status = ls_safetensors_open(&file, path);
    *out = ls_safetensors_note(&file);
    ls_safetensors_close(&file);
    return status;
}

ls_status ls_weights_of_run(ls_job *job, const char *run)
{
    const ls_path model = ls_path_join(run, LS_MODEL_FILE);
    const bool wants_best = !ls_text_is(job->settings, "weights", "last");
    if (wants_best && ls_exists(model.text))
        return ls_weights_read(&job->engine.replica, model.text);
    ls_status status =
        ls_exists(model.text)
            ? LS_FAIL(LS_BAD_INPUT, "the checkpoints of %s are gone, so only --weights best is left", run)
            : LS_FAIL(LS_BAD_INPUT, "%s has no checkpoint yet; let it train for a minute, or pause it with Ctrl-C",
                      run);
    for (int64_t step = ls_newest_checkpoint(run); step >= 0;) {
        const ls_path path = ls_checkpoint_path(run, step);
        bool has_best;
        status = read_checkpoint(&job->engine.replica, path.text, &has_best);
        if (status == LS_OK && wants_best && has_best)
            return LS_FAIL(LS_BAD_INPUT, "%s is missing; repeat the train command to restore it, or use --weights last",
                           model.text);
        if (status == LS_OK)
            break;
        const bool pruned = !ls_exists(path.text); /* by the run itself, which then has a newer one */
        if (!pruned)
            ls_say(job->settings, "Notice: %s.", ls_error());
        const int64_t next = ls_checkpoint_before(run, pruned ? INT64_MAX : step);
        step = next == step ? -1 : next;
    }
    return status;
}
