/* A checkpoint is one safetensors file with all that a resume needs, and nothing about the placement. */
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "job/weights.h"
#include "runs/run_folder.h"
#include "training/trainer.h"

enum { FIXED_ARRAYS = 5 };
/* A large model or a slow disk spaces the checkpoints out. The speed is a guess for the first. */
enum { LEAST_SECONDS_BETWEEN = 60, WORK_PER_SAVING = 200, BYTES_PER_SECOND = 1 << 30 };

static void list_weights(ls_mirror *mirror, const ls_model *model, const char *prefix, float *const *values)
{
    for (int i = 0; i < model->weight_count; i++)
        ls_mirror_add(mirror, ls_weight_array(model->weights[i], prefix, values[i]), true);
}

/* The counts come first: they say whether there are best weights. */
static ls_status list_state(ls_mirror *mirror, ls_trainer *t)
{
    const ls_model *model = t->job.model;
    ls_mirror_open(mirror, ls_engine_device(&t->job.engine), FIXED_ARRAYS + 4 * model->shared_count);
    const ls_array fixed[FIXED_ARRAYS] = {
        {"counts", LS_I64, 1, {sizeof t->stepped.counts / sizeof(int64_t)}, &t->stepped.counts},
        {"scores", LS_F64, 1, {1 + model->metric_count}, &t->stepped.scores},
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
    list_weights(mirror, model, LS_BEST_WEIGHTS, t->best);
    return ls_mirror_check(mirror);
}

static int arrays_in_use(const ls_mirror *state, const ls_trainer *t)
{
    return state->count - (t->stepped.counts.best_step ? 0 : t->job.model->weight_count);
}

ls_status ls_checkpoint_list(ls_mirror *state, ls_trainer *t, int *count)
{
    const ls_status status = list_state(state, t);
    *count = state->count - t->job.model->weight_count;
    return status;
}

static ls_status write_checkpoint(ls_trainer *t)
{
    /* The checkpoint counts on this much of the log. */
    if (fsync(fileno(t->log)) != 0)
        return LS_FAIL(LS_FAILED, "cannot write %s/" LS_METRICS_FILE ": %s", t->run.text, strerror(errno));
    const int64_t step = t->stepped.counts.step;
    if (t->stepped.counts.best_step)
        LS_TRY(ls_best_fetch(t));
    ls_mirror state;
    ls_status status = list_state(&state, t);
    if (status == LS_OK)
        status = ls_mirror_download(&state, arrays_in_use(&state, t));
    if (status == LS_OK)
        status = ls_safetensors_write(ls_checkpoint_path(t->run.text, step).text, state.arrays,
                                      arrays_in_use(&state, t), t->job.assets.texts, NULL, true);
    ls_mirror_close(&state);
    if (status == LS_OK)
        ls_checkpoints_prune(t->run.text, step, ls_integer(t->job.settings, "keep"));
    return status;
}

void ls_checkpoint_plan(ls_trainer *t, double seconds)
{
    const ls_model *model = t->job.model;
    const int64_t bytes = model->parameters * (int64_t)sizeof(float) + ls_moment_bytes(t->job.settings, model);
    const double cost = seconds > 0 ? seconds : (double)bytes / BYTES_PER_SECOND;
    t->next_save = ls_now() + fmax(cost * WORK_PER_SAVING, LEAST_SECONDS_BETWEEN);
}

ls_status ls_checkpoint_save(ls_trainer *t)
{
    if (t->saved_step == t->stepped.counts.step)
        return LS_OK;
    const double start = ls_now();
    ls_engine *engine = &t->job.engine;
    ls_engine_gather_carried(engine, t->carried, t->carried_samples);
    LS_TRY(ls_link_await(&engine->link, LS_OK));
    LS_TRY(ls_agree(t->job.group, ls_leads(t) ? write_checkpoint(t) : LS_OK));
    t->saved_step = t->stepped.counts.step;
    ls_checkpoint_plan(t, ls_now() - start);
    return LS_OK;
}

static bool log_ends_with_step(FILE *log, int64_t length, int64_t step)
{
    char tail[512] = "\n", opening[48];
    const int64_t size = ls_min(length, sizeof tail - 2);
    if (length == 0)
        return true;
    if (size < 0 || fseek(log, length - size, SEEK_SET) != 0 || fread(tail + 1, (size_t)size, 1, log) != 1 ||
        tail[size] != '\n')
        return false;
    const char *line = memrchr(tail, '\n', (size_t)size);
    return strncmp(line, opening, (size_t)snprintf(opening, sizeof opening, "\n{\"step\": %ld,", step)) == 0;
}

/* Nothing changes unless the file is whole and the log still reaches as far as it did then. */
static ls_status read_checkpoint(ls_trainer *t, const ls_safetensors *file, ls_mirror *state)
{
    ls_standing standing;
    ls_array counts = state->arrays[0];
    counts.data = &standing.counts;
    LS_TRY(ls_safetensors_read(file, &counts));
    if (!log_ends_with_step(t->log, standing.counts.log_bytes, standing.counts.step))
        return LS_FAIL(LS_BAD_INPUT, "%s/" LS_METRICS_FILE " has been cut or changed before step %ld", t->run.text,
                       standing.counts.step);
    if (standing.counts.best_step)
        ls_best_borrow(t);
    for (int i = 0; i < arrays_in_use(state, t); i++)
        if (ls_safetensors_read(file, &state->arrays[i]) != LS_OK)
            return LS_FAILED;
    t->now = t->stepped;
    LS_TRY(ls_mirror_upload(state, arrays_in_use(state, t)));
    return standing.counts.best_step ? ls_best_keep(t, t->best) : LS_OK;
}

ls_status ls_checkpoint_load(ls_trainer *t, int64_t step)
{
    ls_safetensors file;
    ls_mirror state = {0};
    ls_status status = ls_safetensors_open_checked(&file, ls_checkpoint_path(t->run.text, step).text);
    if (status == LS_OK)
        status = list_state(&state, t);
    if (status == LS_OK)
        status = read_checkpoint(t, &file, &state);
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
