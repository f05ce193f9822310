/* A checkpoint is one safetensors file with all that a resume needs, and nothing about the placement. */
#include <string.h>

#include "job/weights.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

enum { FIXED_ARRAYS = 5 };

/* Without `values`, they are those in the file of best weights. */
static void list_weights(ls_mirror *mirror, const ls_model *model, const char *prefix, float *const *values)
{
    for (int i = 0; i < model->weight_count; i++)
        ls_mirror_add(mirror, ls_weight_array(model->weights[i], prefix, values ? values[i] : NULL), values);
}

static ls_array counts_array(ls_standing *standing)
{
    return (ls_array){"counts", LS_I64, 1, {sizeof standing->counts / sizeof(int64_t)}, &standing->counts};
}

static ls_array scores_array(ls_standing *standing, const ls_model *model)
{
    return (ls_array){"scores", LS_F64, 1, {1 + model->metric_count}, &standing->scores};
}

/* The counts come first: they say whether there are best weights. */
static ls_status list_state(ls_mirror *mirror, ls_trainer *t, float *const *best)
{
    const ls_model *model = t->job.model;
    ls_mirror_open(mirror, ls_engine_device(&t->job.engine), FIXED_ARRAYS + 4 * model->shared_count);
    const ls_array fixed[FIXED_ARRAYS] = {
        counts_array(&t->stepped),
        scores_array(&t->stepped, model),
        {"units", LS_I64, 1, {(int64_t)model->training_phases * model->shared_count}, t->job.engine.replica.units},
        {"updates", LS_I64, 1, {model->weight_count}, t->optimiser.updates},
        {"carried", LS_F32, 2, {t->carried_samples, model->carried_cols}, t->carried.now},
    };
    for (int i = 0; i < FIXED_ARRAYS; i++)
        ls_mirror_add(mirror, fixed[i], fixed[i].dtype == LS_F32);
    for (int i = 0; i < model->shared_count; i++)
        if (model->shared[i]->origin == LS_STATE)
            ls_mirror_add(mirror, ls_state_array(&t->job, model->shared[i]), true);
    list_weights(mirror, model, LS_CURRENT_WEIGHTS, t->current);
    for (int i = 0; i < 2 * model->weight_count; i++) {
        const ls_array moments =
            ls_moment_array(&t->optimiser, model, i % model->weight_count, i >= model->weight_count);
        if (moments.data)
            ls_mirror_add(mirror, moments, true);
    }
    list_weights(mirror, model, LS_BEST_WEIGHTS, best);
    return ls_mirror_check(mirror);
}

static int arrays_in_use(const ls_mirror *state, const ls_trainer *t)
{
    return state->count - (t->stepped.counts.best_step ? 0 : t->job.model->weight_count);
}

ls_status ls_checkpoint_list(ls_mirror *state, ls_trainer *t, int *count)
{
    const ls_status status = list_state(state, t, NULL);
    *count = state->count - t->job.model->weight_count;
    return status;
}

static ls_status seal(ls_parcel *parcel, const ls_trainer *t, int count)
{
    parcel->step = t->stepped.counts.step;
    parcel->contents.arrays = parcel->mirror.arrays;
    parcel->contents.count = count;
    parcel->contents.note = ls_run_assets(t);
    parcel->contents.rest = t->best_file ? fileno(t->best_file) : -1;
    return ls_mirror_download(&parcel->mirror, count);
}

/* Free the parcel even if packing fails. The fixed arrays are copied, since they may change before the next update. */
static ls_status pack_checkpoint(ls_trainer *t, ls_parcel *parcel)
{
    *parcel = (ls_parcel){.contents.checked = true};
    ls_mirror *state = &parcel->mirror;
    LS_TRY(list_state(state, t, NULL));
    LS_TRY(seal(parcel, t, arrays_in_use(state, t)));
    for (ls_array *array = state->arrays; array < state->arrays + FIXED_ARRAYS; array++) {
        void *copy = ls_arena_take(&state->arena, ls_array_bytes(array));
        if (!copy)
            return LS_OUT_OF_MEMORY();
        array->data = memcpy(copy, array->data, (size_t)ls_array_bytes(array));
    }
    return LS_OK;
}

static int64_t published_step(const ls_trainer *t)
{
    return ls_kept_best(t) ? ls_kept_best(t) : t->now.counts.step;
}

static ls_status pack_model(ls_trainer *t, ls_parcel *parcel)
{
    const ls_model *model = t->job.model;
    const ls_thresholds thresholds = ls_thresholds_of(model, ls_kept_best(t) ? t->now.scores.best : NULL);
    *parcel = (ls_parcel){.contents.metadata = ls_thresholds_metadata(model, &thresholds)};
    if (thresholds.state && !parcel->contents.metadata)
        return LS_OUT_OF_MEMORY();
    ls_mirror_open(&parcel->mirror, ls_engine_device(&t->job.engine), model->weight_count);
    list_weights(&parcel->mirror, model, "", published_step(t) == t->now.counts.step ? t->current : NULL);
    return seal(parcel, t, model->weight_count);
}

static ls_status send_checkpoint(ls_trainer *t, double began)
{
    ls_parcel parcel;
    const ls_status status = pack_checkpoint(t, &parcel);
    parcel.began = began;
    if (status == LS_OK)
        return ls_saver_write_checkpoint(t->saver, parcel, fileno(t->log));
    ls_parcel_free(&parcel);
    return status;
}

ls_status ls_checkpoint_save(ls_trainer *t)
{
    if (t->saved_step == t->stepped.counts.step)
        return LS_OK;
    const double start = ls_now();
    LS_TRY(ls_compare_replicas(t));
    LS_TRY(ls_agree(t->job.group, t->keeps ? send_checkpoint(t, start) : LS_OK));
    t->saved_step = t->stepped.counts.step;
    t->progress.saving += ls_now() - start;
    return LS_OK;
}

bool ls_assets_are_kept(const ls_trainer *t)
{
    json_t *stored;
    ls_json_read(&stored, ls_path_join(t->run.text, LS_ASSETS_FILE).text);
    const bool kept = json_equal(stored, ls_run_assets(t));
    json_decref(stored);
    return kept;
}

ls_status ls_attachment_compare(const ls_trainer *t, bool *same)
{
    const ls_recipe *recipe = t->job.settings->recipe;
    const ls_path path = ls_path_join(t->run.text, LS_ATTACHMENT_FILE);
    *same = true;
    return recipe->attach ? ls_file_compare(path.text, recipe->attach, t->job.self, same) : LS_OK;
}

static ls_status compare_packed(ls_trainer *t, ls_path path, ls_status (*pack)(ls_trainer *, ls_parcel *), bool *same)
{
    ls_parcel parcel;
    ls_status status = pack(t, &parcel);
    if (status == LS_OK)
        status = ls_safetensors_compare(path.text, &parcel.contents, same);
    ls_parcel_free(&parcel);
    return status;
}

ls_status ls_checkpoint_compare(ls_trainer *t, bool *same)
{
    return compare_packed(t, ls_checkpoint_path(t->run.text, t->now.counts.step), pack_checkpoint, same);
}

ls_status ls_model_compare(ls_trainer *t, bool *same)
{
    return compare_packed(t, ls_path_join(t->run.text, LS_MODEL_FILE), pack_model, same);
}

/* What an earlier launch wrote is left alone if it is right. */
static ls_status send_model(ls_trainer *t, double began)
{
    ls_parcel parcel;
    bool held = false;
    ls_status status = pack_model(t, &parcel);
    parcel.began = began;
    if (status == LS_OK && t->published_step < 0)
        status = ls_safetensors_compare(ls_path_join(t->run.text, LS_MODEL_FILE).text, &parcel.contents, &held);
    if (status == LS_OK && !held)
        return ls_saver_write_model(t->saver, parcel);
    ls_parcel_free(&parcel);
    return status;
}

ls_status ls_model_publish(ls_trainer *t)
{
    if (t->published_step == published_step(t) || t->revalidates)
        return LS_OK;
    const double start = ls_now();
    LS_TRY(ls_agree(t->job.group, t->keeps ? send_model(t, start) : LS_OK));
    t->published_step = published_step(t);
    t->progress.saving += ls_now() - start;
    return LS_OK;
}

/* The loss tells this run's checkpoint from another's. */
static bool log_reaches(FILE *log, const ls_standing *standing)
{
    char tail[512] = "\n";
    const int64_t length = standing->counts.log_bytes, size = ls_min(length, sizeof tail - 2);
    if (length == 0)
        return true;
    if (size < 0 || fseek(log, length - size, SEEK_SET) != 0 || fread(tail + 1, (size_t)size, 1, log) != 1 ||
        tail[size] != '\n')
        return false;
    json_t *line = json_loads(memrchr(tail, '\n', (size_t)size), 0, NULL);
    const bool fits = json_integer_value(json_object_get(line, "step")) == standing->counts.step &&
                      json_real_value(json_object_get(line, "loss")) == ls_json_rounded(standing->scores.loss);
    json_decref(line);
    return fits;
}

/* It is usable if it is whole, and the log still reaches as far as it did then. */
static ls_status open_checkpoint(const ls_trainer *t, int64_t step, ls_safetensors *file, ls_standing *standing)
{
    LS_TRY(ls_safetensors_open_checked(file, ls_checkpoint_path(t->run.text, step).text));
    const ls_array counts = counts_array(standing), scores = scores_array(standing, t->job.model);
    LS_TRY(ls_safetensors_read(file, &counts));
    LS_TRY(ls_safetensors_read(file, &scores));
    if (standing->counts.step != step)
        return LS_FAIL(LS_BAD_INPUT, "%s holds step %ld", file->path.text, standing->counts.step);
    if (!log_reaches(t->log, standing))
        return LS_FAIL(LS_BAD_INPUT,
                       "%s/" LS_METRICS_FILE " has been cut or changed by step %ld, or the checkpoint is another run's",
                       t->run.text, step);
    return LS_OK;
}

ls_status ls_checkpoint_peek(const ls_trainer *t, int64_t step, ls_standing *standing)
{
    ls_safetensors file;
    const ls_status status = open_checkpoint(t, step, &file, standing);
    ls_safetensors_close(&file);
    return status;
}

static ls_status read_checkpoint(ls_trainer *t, const ls_safetensors *file, ls_mirror *state, ls_standing standing)
{
    if (standing.counts.best_step)
        ls_best_borrow(t);
    for (int i = 0; i < arrays_in_use(state, t); i++)
        if (ls_safetensors_read(file, &state->arrays[i]) != LS_OK)
            return LS_FAILED;
    t->now = t->stepped;
    json_decref(t->saved_assets);
    t->saved_assets = ls_safetensors_note(file);
    t->loaded_checksum = ls_json_hash_value(json_object_get(file->metadata, "checksum"));
    LS_TRY(ls_mirror_upload(state, arrays_in_use(state, t)));
    return standing.counts.best_step ? ls_best_keep(t, t->best) : LS_OK;
}

ls_status ls_checkpoint_load(ls_trainer *t, int64_t step)
{
    ls_safetensors file;
    ls_mirror state = {0};
    ls_standing standing;
    ls_status status = open_checkpoint(t, step, &file, &standing);
    if (status == LS_OK)
        status = list_state(&state, t, t->best);
    if (status == LS_OK)
        status = read_checkpoint(t, &file, &state, standing);
    ls_mirror_close(&state);
    ls_safetensors_close(&file);
    return status;
}

ls_status ls_checkpoint_share(ls_trainer *t)
{
    const ls_transport *group = t->job.group;
    ls_mirror state;
    int count;
    const ls_status listed = ls_checkpoint_list(&state, t, &count), status = ls_agree(group, listed);
    if (listed == LS_OK && status == LS_OK) {
        for (int i = 0; i < count; i++)
            if (state.memory[i])
                ls_link_share(&t->job.engine.link, state.memory[i], ls_array_bytes(&state.arrays[i]));
            else
                group->broadcast(group, state.arrays[i].data, ls_array_bytes(&state.arrays[i]), 0);
        t->now = t->stepped;
    }
    ls_mirror_close(&state);
    return status;
}
