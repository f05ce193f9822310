#include "job/job.h"

#include <stdarg.h>
#include <stdlib.h>
#include <xxhash.h>

#include "base/missed.h"
#include "engine/optimiser.h"
#include "engine/probe.h"
#include "job/weights.h"
#include "lockstep/run.h"
#include "runs/run_folder.h"

/* Besides its moments, training holds a weight, two packed copies and an 8-byte sum, or for a buffer its best value. */
enum { TRAINING_BYTES = 20, BUFFER_BYTES = 16, INFERENCE_BYTES = 8, DEFAULT_GRAIN = 32, MOST_INPUT_THREADS = 32 };
enum { ANSWERED_BATCH = 256 }; /* enough to keep the workers of a search busy, and the same in every run */

void ls_say(const ls_settings *settings, const char *format, ...)
{
    if (ls_switch(settings, "quiet") || !ls_group_leads())
        return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

uint64_t ls_fingerprint(const void *bytes, size_t size, uint64_t so_far)
{
    return XXH3_64bits_withSeed(bytes, size, so_far);
}

ls_status ls_asset_put(ls_assets *assets, const char *name, const char *text)
{
    if (json_object_set_new(assets->texts, name, json_string(text)) != 0)
        return LS_FAIL(LS_FAILED, "cannot keep the asset %s: it is not UTF-8, or memory ran out", name);
    return LS_OK;
}

const char *ls_asset(const ls_assets *assets, const char *name)
{
    return json_string_value(json_object_get(assets->texts, name));
}

const char *ls_attachment(const ls_assets *assets)
{
    return *assets->attachment.text ? assets->attachment.text : NULL;
}

const char *ls_data_source(const ls_assets *assets)
{
    return *assets->source.text ? assets->source.text : NULL;
}

const char *ls_assets_folder(const ls_assets *assets)
{
    return assets->folder.text;
}

const ls_assets *ls_resumed_assets(const ls_assets *assets)
{
    return assets->resumed;
}

ls_status ls_job_begin(ls_job *job, const ls_settings *given, const ls_transport *processes)
{
    *job = (ls_job){.processes = processes};
    /* A host program may round otherwise or flush subnormals. The workers' threads inherit this default. */
    fegetenv(&job->callers_arithmetic);
    fesetenv(FE_DFL_ENV);
    if (!given->recipe || !given->recipe->load || !given->recipe->build)
        return LS_FAIL(LS_BAD_INPUT, "a recipe needs `load` and `build`");
    LS_TRY(ls_settings_copy(&job->settings, given));
    const ls_settings *settings = job->settings;
    ls_group_heed(settings);
    if (settings->recipe->translate)
        LS_TRY(settings->recipe->translate(job->settings));
    job->limits = ls_process_limits(settings, processes);
    LS_TRY(ls_kernels_named(&job->kernels, ls_is_set(settings, "isa") ? ls_text(settings, "isa") : "auto"));
    LS_TRY(ls_read_device_wish(&job->wish, settings));
    job->self = calloc(1, settings->recipe->size + 1);
    return job->self ? LS_OK : LS_OUT_OF_MEMORY();
}

static bool model_disagrees(const json_t *texts, const char *run)
{
    json_t *copy = NULL;
    ls_assets_read(&copy, ls_path_join(run, LS_MODEL_FILE).text);
    const bool disagrees = copy && !json_equal(copy, texts);
    json_decref(copy);
    return disagrees;
}

static ls_status read_assets(json_t **out, const ls_settings *settings, const char *from, bool own)
{
    ls_first_error unread = {0};
    ls_first_error_keep(&unread, ls_assets_read(out, from));
    const bool disputed = *out && ls_is_folder(from) && model_disagrees(*out, from);
    json_t *saved = own && (disputed || !*out) ? ls_checkpointed_assets(from) : NULL;
    if (saved) {
        json_decref(*out);
        *out = saved;
        return LS_OK;
    }
    if (disputed)
        ls_say(settings,
               "Notice: %s/" LS_ASSETS_FILE " differs from its copy in " LS_MODEL_FILE
               ", so one of them is damaged or edited. Repeating that run's train command restores both.",
               from);
    return ls_first_error_raise(&unread);
}

static ls_status take_assets(ls_job *job, const char *from, bool own)
{
    if (from && ls_is_folder(from))
        job->assets.attachment = ls_path_join(from, LS_ATTACHMENT_FILE);
    if (from)
        job->assets.folder = ls_run_of(from);
    if (from && !ls_run_source(&job->assets.source, from))
        *job->assets.source.text = '\0';
    if (from)
        LS_TRY(read_assets(&job->assets.texts, job->settings, from, own));
    if (!job->assets.texts)
        job->assets.texts = json_object();
    return job->assets.texts ? LS_OK : LS_OUT_OF_MEMORY();
}

ls_status ls_job_take_assets(ls_job *job, const char *from)
{
    return take_assets(job, from, false);
}

ls_status ls_job_take_own_assets(ls_job *job, const char *run)
{
    return take_assets(job, run, true);
}

ls_status ls_job_take_resumed_assets(ls_job *job, const char *run)
{
    ls_assets *resumed = job->assets.resumed = calloc(1, sizeof *resumed);
    if (!resumed)
        return LS_OUT_OF_MEMORY();
    resumed->folder = ls_run_of(run);
    return read_assets(&resumed->texts, job->settings, run, true);
}

ls_status ls_job_load(ls_job *job, const ls_settings *settings, uint64_t trained_on)
{
    job->data.trained_on = trained_on;
    job->data.memory = job->limits.memory;
    job->data.cores = job->limits.cpus;
    LS_TRY(ls_unless_missed(settings->recipe->load(job->self, settings, &job->assets, &job->data)));
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        if (job->data.samples[split] < 0 || job->data.samples[split] >= (int64_t)1 << 48 || job->data.batch[split] < 0)
            return LS_FAIL(LS_BAD_INPUT, "a split holds from 0 to 2^48 - 1 samples");
    return LS_OK;
}

/* What one sample counts for in --grain. */
static int64_t grain_views(const ls_model *model)
{
    const ls_stage_spec *stage = &model->stages[ls_first_sample_stage(model)];
    return stage->by_view ? stage->views : 1;
}

ls_cut ls_job_cut(const ls_job *job, int64_t samples)
{
    return ls_cut_into(samples * grain_views(job->model), job->demand.grain,
                       job->model->stages[ls_first_sample_stage(job->model)].whole_grains);
}

ls_status ls_job_build(ls_job *job, bool training)
{
    const ls_settings *settings = job->settings;
    LS_TRY(ls_model_new(&job->model));
    LS_TRY(settings->recipe->build(job->self, settings, &job->assets, job->model));
    LS_TRY(ls_model_check(job->model));
    if (job->model->answers.beams)
        job->data.batch[LS_VALID] = job->data.batch[LS_TEST] = ANSWERED_BATCH;
    ls_job_measure(job, training);
    return LS_OK;
}

void ls_job_measure(ls_job *job, bool training)
{
    const ls_settings *settings = job->settings;
    job->sampler = (ls_sampler){&job->data, job->model, job->self, (uint64_t)ls_integer(settings, "seed"),
                                ls_integer(settings, "batch")};
    int64_t samples = 1;
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        samples = ls_max(samples, ls_largest_batch(&job->sampler, split));
    const int64_t suggested =
        ls_min(job->data.grain > 0 ? job->data.grain : DEFAULT_GRAIN, job->sampler.batch * grain_views(job->model));
    const int64_t carried = (training ? 4 : 2) * samples * job->model->carried_cols * (int64_t)sizeof(float);
    job->demand = (ls_demand){.grain = ls_is_set(settings, "grain") ? ls_integer(settings, "grain") : suggested,
                              .data_bytes = job->data.bytes,
                              .fixed_bytes = job->model->parameters * (training ? TRAINING_BYTES : INFERENCE_BYTES) +
                                             job->model->buffer_values * (training ? BUFFER_BYTES : INFERENCE_BYTES) +
                                             job->model->winograd_values * (training ? 8 : 4) + carried +
                                             ls_result_bytes(job->model, samples, training)};
    job->demand.grains = ls_most_grains(job->model, training ? ls_training_stages(job->model) : job->model->stage_count,
                                        ls_min(samples, training ? job->sampler.batch : samples), job->demand.grain);
    job->demand.fixed_bytes += training * job->demand.grains * job->model->statistic_cols * (int64_t)sizeof(float);
    job->demand.fixed_bytes += training ? ls_moment_bytes(settings, job->model) : 0;
    job->demand.fixed_bytes += ls_probe_bytes(job->model, job->kernels);
    job->samples = samples;
    job->training = training;
}

/* On a CPU, the gradients lie in the sums. */
static int64_t bytes_on_card(const ls_job *job)
{
    return job->demand.fixed_bytes + job->training * job->model->parameters * (int64_t)sizeof(float);
}

ls_status ls_job_spread(ls_job *job, int64_t workers, ls_rank_task *task, void *context)
{
    LS_TRY(ls_choose_seats(&job->seats, &job->wish, job->settings, job->processes,
                           (ls_seat_demand){job->demand.grains, bytes_on_card(job), workers}));
    return ls_job_spread_again(job, job->seats.workers, task, context);
}

ls_status ls_job_spread_again(ls_job *job, int cards, ls_rank_task *task, void *context)
{
    job->local_ranks = (int)ls_max(ls_min(job->seats.workers, cards), 1);
    return ls_run_ranks(job->processes, job->local_ranks, task, context);
}

static ls_status check_memory(const ls_job *job, const ls_card *card, bool shares_card)
{
    const int64_t needed = job->demand.fixed_bytes + job->demand.data_bytes;
    if (needed < job->limits.memory)
        return LS_OK;
    const int64_t moments = job->training ? ls_moment_bytes(job->settings, job->model) : 0;
    char hint[96] = "";
    if (moments > job->model->parameters && needed - moments < job->limits.memory)
        snprintf(hint, sizeof hint, ". --optimizer adafactor would save about %ld MiB", ls_ceil_div(moments, LS_MIB));
    return LS_FAIL(LS_BAD_INPUT,
                   "%sa model of %ld parameters need%s %ld MiB of memory, and more for the activations, but there are "
                   "%ld%s; make the model smaller, or raise --memory%s",
                   card ? "" : "the data and ", job->model->parameters, card ? "s" : "", ls_ceil_div(needed, LS_MIB),
                   job->limits.memory / LS_MIB, shares_card ? " for each of the --workers that share a card" : "",
                   hint);
}

static ls_status open_engine(ls_job *job, const ls_card *card, bool shares_card)
{
    LS_TRY(check_memory(job, card, shares_card));
    LS_TRY(ls_engine_open(&job->engine, (ls_engine_spec){job->settings, job->model, job->self, job->group, card,
                                                         shares_card, job->training, job->samples, job->demand.grain,
                                                         ls_largest_batch(&job->sampler, LS_TRAIN)}));
    LS_TRY(ls_probe_open(&job->engine, card ? job->engine.gpu.kernels : job->kernels));
    /* A card's share of the host's cores makes its inputs, where one thread could not keep up. */
    const int64_t input_threads = ls_min(job->limits.cpus / ls_max(job->local_ranks, 1), MOST_INPUT_THREADS);
    if (card && input_threads > 1)
        LS_TRY(ls_team_new(&job->engine.gpu.team, (int)input_threads, false));
    const int64_t held_out =
        ls_max(ls_largest_batch(&job->sampler, LS_VALID), ls_largest_batch(&job->sampler, LS_TEST));
    LS_TRY(ls_carried_open(&job->held_out_state, &job->engine.memory, job->model, held_out));
    return ls_sampler_open(&job->sampler, &job->engine.arena);
}

ls_status ls_job_open(ls_job *job, const ls_transport *group, int thread)
{
    const ls_seats *seats = &job->seats;
    const ls_card *card = seats->card_count ? &seats->cards[thread % seats->card_count] : NULL;
    const int on_card = ls_find_alike(group, card ? card->identity : 0).count;
    job->group = group;
    job->thread = thread;
    if (card) {
        const int64_t most = ls_is_set(job->settings, "memory") ? job->limits.memory : INT64_MAX;
        job->limits.memory = ls_min(seats->memory[card - seats->cards], most) / on_card;
        job->demand.fixed_bytes = bytes_on_card(job);
        job->demand.data_bytes = 0;
    }
    return ls_agree(group, open_engine(job, card, card && on_card > 1));
}

static ls_status place(ls_job *job, ls_placement *placement)
{
    job->demand.grain_bytes = 1;
    for (int stage = 0; stage < job->model->stage_count; stage++)
        job->demand.grain_bytes = ls_max(job->demand.grain_bytes, job->engine.grain_bytes[stage]);
    if (!job->engine.spec.card)
        return ls_place(placement, job->settings, job->processes, job->limits, job->demand);
    ls_place_on_card(placement, job->settings, job->limits.memory, job->demand);
    return LS_OK;
}

static ls_status choose_placement(ls_job *job, ls_split held_out, ls_placement *placement)
{
    const int64_t room = job->limits.memory - job->demand.fixed_bytes - job->demand.data_bytes;
    const ls_status tried = ls_engine_try(&job->engine, job->kernels, &job->sampler, held_out, room, &job->demand);
    if (tried != LS_OK && job->demand.overflows)
        return LS_FAIL(tried, "%s. The run needs over %ld MiB, of which %ld are for the model and its data", ls_error(),
                       job->limits.memory / LS_MIB, ls_ceil_div(job->limits.memory - room, LS_MIB));
    LS_TRY(tried);
    const ls_status status = place(job, placement);
    const bool fits = status == LS_OK && placement->grain_bytes <= placement->worker_memory;
    const bool wanted = !fits || ls_text_is(job->settings, "recompute", "on");
    return wanted && ls_engine_start_recomputing(&job->engine) ? place(job, placement) : status;
}

ls_status ls_job_start(ls_job *job, ls_split held_out)
{
    job->usual = (ls_placement){.kernels = job->kernels};
    LS_TRY(ls_agree(job->group, choose_placement(job, held_out, &job->usual)));
    return ls_engine_start(&job->engine, job->usual);
}

void ls_say_devices(const ls_job *job)
{
    const ls_placement *placement = &job->engine.placement;
    const int64_t workers = job->engine.total_workers;
    char ranks[48] = "", cards[1024];
    if (job->processes->size > 1)
        snprintf(ranks, sizeof ranks, " in %d MPI ranks", job->processes->size);
    if (!job->seats.card_count) {
        ls_say(job->settings, "Devices: cpu (%s), %ld worker%s x %d thread%s%s", placement->kernels->name, workers,
               ls_plural(workers), placement->threads, ls_plural(placement->threads), ranks);
        return;
    }
    ls_describe_cards(cards, sizeof cards, job->seats.cards, job->seats.card_count);
    ls_say(job->settings, "Devices: %s%s, %ld worker%s%s", cards, *ranks ? " here" : "", workers, ls_plural(workers),
           ranks);
    if (workers > 1)
        ls_say(job->settings, "Sums:    %s", job->engine.link.route);
}

void ls_job_close(ls_job *job)
{
    ls_engine_close(&job->engine);
}

void ls_job_end(ls_job *job)
{
    ls_model_free(job->model);
    if (job->self && job->settings->recipe->release)
        job->settings->recipe->release(job->self);
    free(job->self);
    json_decref(job->assets.texts);
    if (job->assets.resumed)
        json_decref(job->assets.resumed->texts);
    free(job->assets.resumed);
    ls_settings_free(job->settings);
    fesetenv(&job->callers_arithmetic);
}
