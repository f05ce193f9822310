#include "job/answers.h"

#include <stdlib.h>

#include "ops/answers.h"

static ls_status deliver(const ls_job *job, ls_answering *answering, const ls_batch *batch, int64_t position)
{
    const ls_answers_spec *spec = &job->model->answers;
    const ls_sample sample = {batch->split, batch->indices[position], .position = position, .seed = batch->seed};
    ls_answer answers[LS_MOST_BEAMS];
    int64_t count = 0;
    for (const ls_stored_answer *a; count < spec->shown && (a = ls_answer_at(spec, batch, position, count))->count;)
        answers[count++] = (ls_answer){a->tokens, a->count, a->score};
    if (job->model->asked && !count)
        return LS_FAIL(LS_FAILED, "question %ld has no answer: the model's scores are NaN or infinite",
                       sample.index + 1);
    if (job->model->asked)
        return answering->out ? spec->print(job->self, job->settings, &sample, answers, count, answering->out) : LS_OK;
    bool right = false;
    if (answering->out)
        fputs(sample.index ? ",\n" : "\n", answering->out);
    LS_TRY(spec->judge(job->self, &sample, count ? *answers : (ls_answer){0}, &right, answering->out));
    answering->right += right;
    return LS_OK;
}

ls_status ls_answer_batch(ls_job *job, ls_answering *answering, ls_batch batch, ls_outcome *outcome)
{
    ls_engine *engine = &job->engine;
    const int64_t words = job->model->answers.shown * ls_answer_words(&job->model->answers);
    ls_arena_reset(&answering->arena);
    batch.answers = ls_arena_zeroed(&answering->arena, batch.samples * words * (int64_t)sizeof *batch.answers);
    LS_TRY(ls_agree(job->group, batch.answers ? LS_OK : LS_OUT_OF_MEMORY()));
    LS_TRY(ls_engine_start_searching(engine));
    ls_status status = ls_engine_forward(engine, &batch, (ls_carried){0}, outcome);
    engine->searching = !job->training;
    if (status != LS_OK || outcome->stopped_by)
        return status;
    job->group->all_gather(
        job->group, (float *)batch.answers,
        ls_engine_cut_bounds(engine, ls_stage_cut(&engine->replica, job->model->stage_count - 1, &batch), words));
    for (int64_t position = 0; status == LS_OK && batch.answers && position < batch.samples; position++)
        status = deliver(job, answering, &batch, position);
    return ls_agree(job->group, status);
}

ls_status ls_answering_open(ls_answering *answering, const ls_job *job, ls_records records)
{
    *answering = (ls_answering){.records = records};
    if (!job->model->answers.judge)
        return LS_OK;
    answering->out = records.path ? open_memstream(&answering->text, &answering->size) : NULL;
    if (answering->out)
        fputc('[', answering->out);
    return ls_agree(job->group, records.path && !answering->out ? LS_OUT_OF_MEMORY() : LS_OK);
}

/* The rest of a record comes from the data, whose ids and paths may change without changing the experiment. */
static const json_t *prediction_in(const json_t *records, size_t index)
{
    const json_t *record = json_array_get(records, index), *prediction = json_object_get(record, "prediction");
    return prediction ? prediction : record;
}

static ls_status compare_records(const char *text, ls_records records)
{
    json_t *ours = json_loads(text, JSON_ALLOW_NUL, NULL);
    if (!ours)
        return LS_FAIL(LS_FAILED, "cannot compare %s: the recipe's records are not JSON", records.path);
    json_t *stored = json_load_file(records.path, JSON_ALLOW_NUL, NULL);
    *records.differs = json_array_size(stored) != json_array_size(ours);
    for (size_t i = 0; i < json_array_size(ours) && !*records.differs; i++)
        *records.differs = !json_equal(prediction_in(ours, i), prediction_in(stored, i));
    json_decref(ours);
    json_decref(stored);
    return LS_OK;
}

static ls_status file_records(const ls_answering *answering)
{
    if (fputs("\n]\n", answering->out) < 0 || fflush(answering->out) != 0)
        return LS_OUT_OF_MEMORY();
    return answering->records.differs ? compare_records(answering->text, answering->records)
                                      : ls_write_whole(answering->records.path, answering->text, answering->size);
}

ls_status ls_answering_save(ls_answering *answering, const ls_job *job)
{
    return job->model->answers.judge ? ls_agree(job->group, answering->out ? file_records(answering) : LS_OK) : LS_OK;
}

void ls_answering_close(ls_answering *answering)
{
    if (answering->records.path && answering->out)
        fclose(answering->out);
    free(answering->text);
    ls_arena_free(&answering->arena);
}
