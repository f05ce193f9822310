#include "job/weights.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "runs/run_folder.h"

static ls_status open_mirror(ls_mirror *mirror, ls_job *job, const char *prefix)
{
    const ls_model *model = job->model;
    ls_mirror_open(mirror, ls_engine_device(&job->engine), model->weight_count);
    for (int i = 0; i < model->weight_count; i++) {
        float *value = ls_slot_of(&job->engine.replica, model->weights[i])->value;
        ls_mirror_add(mirror, ls_weight_array(model->weights[i], prefix, value), true);
    }
    return ls_mirror_check(mirror);
}

static void initialise(float *value, const ls_shared *weight, uint64_t seed)
{
    const uint64_t name = XXH3_64bits(weight->name, strlen(weight->name));
    const ls_address address = {seed, (uint32_t)(name >> 32), ls_site(LS_FOR_INIT, 0, 0), (uint32_t)name};
    if (weight->init.kind == LS_UNIFORM)
        ls_random_uniform(value, ls_weight_size(weight), address, weight->init.scale);
    else if (weight->init.kind == LS_NORMAL)
        ls_random_normal(value, ls_weight_size(weight), address, weight->init.scale);
    else
        for (int64_t i = 0; i < ls_weight_size(weight); i++)
            value[i] = weight->init.scale;
    if (weight->init.adjust)
        weight->init.adjust(value, weight->rows, weight->cols);
}

static bool is_finite(const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (!isfinite(values[i]))
            return false;
    return true;
}

static ls_status start_weight(ls_job *job, const ls_shared *weight, float *values)
{
    const ls_recipe *recipe = job->settings->recipe;
    const int64_t count = ls_weight_size(weight);
    int64_t given = 0;
    if (recipe->pretrained)
        LS_TRY(recipe->pretrained(job->self, weight->name, values, count, &given));
    if (given < count)
        initialise(values, weight, job->sampler.seed);
    if (given > 0 && given < count) /* the draw has overwritten them */
        LS_TRY(recipe->pretrained(job->self, weight->name, values, count, &given));
    if (!is_finite(values, given))
        return LS_FAIL(LS_BAD_INPUT, "the pretrained model holds a NaN or an infinity in %s", weight->name);
    return LS_OK;
}

ls_status ls_weights_initialise(ls_job *job)
{
    ls_mirror mirror;
    ls_status status = open_mirror(&mirror, job, "");
    for (int i = 0; status == LS_OK && i < mirror.count; i++)
        status = start_weight(job, job->model->weights[i], mirror.arrays[i].data);
    if (status == LS_OK)
        status = ls_mirror_upload(&mirror, mirror.count);
    ls_mirror_close(&mirror);
    return status;
}

ls_array ls_state_array(const ls_job *job, const ls_shared *state)
{
    return ls_weight_array(state, "state/", ls_slot_of(&job->engine.replica, state)->value);
}

static void initialise_state(ls_job *job, const ls_shared *state, float *values)
{
    ls_device *device = ls_engine_device(&job->engine);
    if (state->leader) {
        ls_download(device, values, ls_slot_of(&job->engine.replica, state->leader)->value,
                    ls_weight_size(state) * (int64_t)sizeof(float));
        ls_wait(device); /* a failure shows at the upload */
    } else if (state->first_values) {
        state->first_values(job->self, values);
    } else {
        initialise(values, state, job->sampler.seed);
    }
}

ls_status ls_states_initialise(ls_job *job)
{
    const ls_model *model = job->model;
    ls_mirror mirror;
    ls_mirror_open(&mirror, ls_engine_device(&job->engine), model->shared_count);
    for (int i = 0; i < model->shared_count; i++) {
        if (model->shared[i]->origin != LS_STATE)
            continue;
        ls_mirror_add(&mirror, ls_state_array(job, model->shared[i]), true);
        if (mirror.whole)
            initialise_state(job, model->shared[i], mirror.arrays[mirror.count - 1].data);
    }
    const ls_status status = ls_mirror_upload(&mirror, mirror.count);
    ls_mirror_close(&mirror);
    return status;
}

ls_status ls_weights_hash(ls_job *job, uint64_t *hash)
{
    ls_mirror mirror;
    open_mirror(&mirror, job, "");
    const ls_status status = ls_mirror_download(&mirror, mirror.count);
    for (int i = 0; status == LS_OK && i < mirror.count; i++)
        *hash = ls_fingerprint(mirror.arrays[i].data, (size_t)ls_array_bytes(&mirror.arrays[i]), *hash);
    ls_mirror_close(&mirror);
    return status;
}

ls_status ls_weights_share(ls_job *job)
{
    ls_engine *engine = &job->engine;
    for (int i = 0; i < job->model->weight_count; i++) {
        const ls_slot *slot = ls_slot_of(&engine->replica, job->model->weights[i]);
        ls_link_share(&engine->link, slot->value, ls_slot_size(slot) * (int64_t)sizeof(float));
    }
    ls_engine_refresh(engine);
    return ls_link_await(&engine->link, LS_OK);
}

static ls_status read_tensor(const ls_safetensors *file, const ls_array *array)
{
    LS_TRY(ls_safetensors_read(file, array));
    if (array->dtype == LS_F32 && !is_finite(array->data, ls_array_bytes(array) / (int64_t)sizeof(float)))
        return LS_FAIL(LS_BAD_INPUT, "%s holds a NaN or an infinity in %s", file->path.text, array->name);
    json_object_del(file->tensors, array->name);
    return LS_OK;
}

static bool is_in_head(const ls_job *job, const char *name, const char *prefix)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    char layer[LS_NAME_SIZE];
    size_t length;
    name += strlen(prefix);
    snprintf(layer, sizeof layer, "%.*s", (int)strcspn(name, "."), name);
    return ls_find_in_list(job->data.head, layer, &length);
}

/* A head is taken whole or not at all. Says whether it has removed the file's from its list of tensors. */
static bool drop_other_head(const ls_job *job, const ls_safetensors *file, const ls_mirror *mirror, const char *prefix)
{
    if (!job->training || !job->data.head)
        return false;
    bool same = !job->data.new_head;
    int64_t surplus = 0;
    for (const ls_array *array = mirror->arrays; array < mirror->arrays + mirror->count; array++) {
        if (is_in_head(job, array->name, prefix)) {
            same = same && ls_safetensors_holds(file, array);
            surplus--;
        }
    }
    const char *name;
    json_t *tensor;
    void *next;
    json_object_foreach (file->tensors, name, tensor) {
        surplus += is_in_head(job, name, prefix);
    }
    if (same && !surplus)
        return false;
    json_object_foreach_safe (file->tensors, next, name, tensor) {
        if (is_in_head(job, name, prefix))
            json_object_del(file->tensors, name);
    }
    return true;
}

static ls_status read_tensors(ls_job *job, const ls_safetensors *file, const char *prefix)
{
    ls_mirror mirror;
    ls_status status = open_mirror(&mirror, job, prefix);
    const bool new_head = status == LS_OK && drop_other_head(job, file, &mirror, prefix);
    for (int i = 0; status == LS_OK && i < mirror.count; i++) {
        if (new_head && is_in_head(job, mirror.arrays[i].name, prefix))
            initialise(mirror.arrays[i].data, job->model->weights[i], job->sampler.seed);
        else
            status = read_tensor(file, &mirror.arrays[i]);
    }
    if (status == LS_OK && new_head)
        ls_say(job->settings, "Notice: %s has another head than this model's, or none, so the head starts afresh.",
               file->path.text);
    if (status == LS_OK)
        status = ls_mirror_upload(&mirror, mirror.count);
    ls_mirror_close(&mirror);
    return status;
}

static bool has_first_weight(const ls_safetensors *file, const ls_model *model, const char *prefix)
{
    return json_object_get(file->tensors, ls_weight_array(model->weights[0], prefix, NULL).name);
}

static ls_status read_checkpoint(ls_job *job, const char *path, bool *has_best)
{
    ls_safetensors file;
    ls_status status = ls_safetensors_open_checked(&file, path);
    *has_best = has_first_weight(&file, job->model, LS_BEST_WEIGHTS);
    if (status == LS_OK)
        status = read_tensors(job, &file, LS_CURRENT_WEIGHTS);
    ls_safetensors_close(&file);
    return status;
}

static ls_status read_model(ls_job *job, const ls_safetensors *file)
{
    LS_TRY(read_tensors(job, file, ""));
    if (json_object_size(file->tensors))
        return LS_FAIL(LS_BAD_INPUT, "%s has a tensor %s, which this model lacks", file->path.text,
                       json_object_iter_key(json_object_iter(file->tensors)));
    return LS_OK;
}

/* Both come from one opening of the file, which a run that is under way may replace. */
static ls_status read_weights(ls_job *job, const char *path, ls_thresholds *thresholds)
{
    ls_safetensors file;
    bool has_best;
    ls_status status = ls_safetensors_open(&file, path);
    if (thresholds)
        *thresholds = ls_thresholds_of_file(job->model, &file);
    if (status == LS_OK)
        status = has_first_weight(&file, job->model, LS_CURRENT_WEIGHTS) ? read_checkpoint(job, path, &has_best)
                                                                         : read_model(job, &file);
    ls_safetensors_close(&file);
    return status;
}

ls_status ls_weights_read(ls_job *job, const char *path)
{
    return read_weights(job, path, NULL);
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

json_t *ls_checkpointed_assets(const char *run)
{
    json_t *texts = NULL;
    bool whole = false;
    for (int64_t step = ls_newest_checkpoint(run); step >= 0 && !whole; step = ls_checkpoint_before(run, step)) {
        ls_safetensors file;
        if ((whole = ls_safetensors_open_checked(&file, ls_checkpoint_path(run, step).text) == LS_OK))
            texts = ls_safetensors_note(&file);
        ls_safetensors_close(&file);
    }
    return texts;
}

ls_status ls_weights_of_run(ls_job *job, const char *run, ls_thresholds *thresholds)
{
    const ls_path model = ls_path_join(run, LS_MODEL_FILE);
    const bool wants_best = !ls_text_is(job->settings, "weights", "last");
    if (wants_best && ls_exists(model.text))
        return read_weights(job, model.text, thresholds);
    ls_status status =
        ls_exists(model.text)
            ? LS_FAIL(LS_BAD_INPUT, "the checkpoints of %s are gone, so only --weights best is left", run)
            : LS_FAIL(LS_BAD_INPUT, "%s has no checkpoint yet; let it train for a minute, or pause it with Ctrl-C",
                      run);
    for (int64_t step = ls_newest_checkpoint(run); step >= 0;) {
        const ls_path path = ls_checkpoint_path(run, step);
        bool has_best;
        status = read_checkpoint(job, path.text, &has_best);
        if (status == LS_OK && wants_best && has_best)
            return LS_FAIL(LS_BAD_INPUT, "%s is missing; repeat the train command to restore it, or use --weights last",
                           model.text);
        if (status == LS_OK && thresholds)
            *thresholds = ls_thresholds_of_log(job->model, run, step);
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
