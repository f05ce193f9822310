#include "training/plan.h"

void ls_forecast_opening(ls_forecast *f, const ls_trainer *t)
{
    const ls_job *job = &t->job;
    const int cores = job->limits.cpus;
    f->recipe = job->settings->recipe->name;
    f->parameters = job->model->parameters;
    f->batch = t->carried_samples;
    f->cut = ls_job_cut(job, f->batch);
    f->grains = job->demand.grains;
    f->epoch_steps = t->epoch_steps;
    f->total_steps = t->total_steps;
    f->shared_bytes = job->engine.spec.card ? 0 : job->demand.fixed_bytes + job->demand.data_bytes;
    f->places =
        (int64_t)(job->engine.spec.card ? job->seats.card_count + job->seats.spare : cores) * job->processes->size;
    f->places = ls_max(f->places, job->engine.total_workers);
    if (job->engine.spec.card)
        ls_describe_cards(f->devices, sizeof f->devices, job->seats.cards, job->seats.card_count);
    else
        snprintf(f->devices, sizeof f->devices, "cpu (%s), %d core%s", job->kernels->name, cores, ls_plural(cores));
}

static const ls_forecast_row *fastest(const ls_forecast *f)
{
    const ls_forecast_row *best = f->rows;
    for (const ls_forecast_row *row = f->rows; row < f->rows + f->count; row++)
        best = row->epoch.seconds < best->epoch.seconds ? row : best;
    return best;
}

static void print_row(const ls_forecast *f, const ls_forecast_row *row, FILE *out)
{
    const ls_timing t = row->epoch;
    const double parts[] = {t.data, t.compute, t.exchange, t.waiting, ls_update_seconds(t)};
    fprintf(out, "%7ld %7d %7ld %9ld %8ld %9s", row->workers, row->lineup.threads, row->samples, row->micro_batch,
            ls_ceil_div(row->bytes, LS_MIB), ls_describe_seconds(t.seconds / t.steps).text);
    static const int widths[] = {4, 7, 8, 7, 6};
    for (size_t i = 0; i < LS_COUNT(parts); i++)
        fprintf(out, " %*.0f%%", widths[i] - 1, 100 * parts[i] / t.seconds);
    fprintf(out, " %9s%s\n", ls_describe_seconds(t.seconds).text, row == fastest(f) ? "  fastest" : "");
}

/* The advice names both flags, since the usual grain grows with a small batch. */
static void print_limit(const ls_forecast *f, FILE *out)
{
    fprintf(out, "Limit:   at most %ld worker%s can have a grain", f->grains, ls_plural(f->grains));
    if (f->grains >= f->places) {
        fputs(", which is enough here.\n", out);
        return;
    }
    fprintf(out, ", and there is room for %ld, so the number of grains is the limit.\n", f->places);
    fprintf(out, "         For %ld, use --batch %ld --grain %ld", f->places,
            ls_ceil_div(f->places * f->cut.grain, f->cut.items / f->batch), f->cut.grain);
    if (f->cut.items >= f->places)
        fprintf(out, ", or only --grain %ld. Either changes the result, and a small grain costs speed.\n",
                f->cut.items / f->places);
    else
        fputs(". That changes the result.\n", out);
}

/* The ranks that were started cannot be timed apart. */
static void print_advice_on_ranks(const ls_forecast *f, FILE *out)
{
    const ls_sentence advice = ls_advise_fewer(fastest(f)->epoch, &f->offer, f->offer.processes, "MPI rank");
    if (*advice.text)
        fprintf(out, "Warning: %s\n", advice.text);
}

ls_status ls_forecast_print(const ls_forecast *f, FILE *out)
{
    const ls_forecast_row *best = fastest(f);
    fprintf(out, "Model:   %s, %ld parameters\n", f->recipe, f->parameters);
    fprintf(out, "Batch:   %s\n", ls_describe_batch(f->batch, f->cut).text);
    fprintf(out, "Steps:   %ld per epoch, %ld in all\n", f->epoch_steps, f->total_steps);
    fprintf(out, "Devices: %s%s\n", f->devices, f->offer.processes > 1 ? ", in the first of the MPI ranks" : "");
    if (f->shared_bytes)
        fprintf(out, "Memory:  %ld MiB for the model and the data, which a process's workers share\n",
                ls_ceil_div(f->shared_bytes, LS_MIB));
    fputs("\nWorkers Threads Samples At a time MiB each      Step data compute exchange waiting update     Epoch\n",
          out);
    for (const ls_forecast_row *row = f->rows; row < f->rows + f->count; row++)
        print_row(f, row, out);
    fprintf(out, "\nFastest: %ld worker%s", best->workers, ls_plural(best->workers));
    if (!best->lineup.cards)
        fprintf(out, " x %d thread%s", best->lineup.threads, ls_plural(best->lineup.threads));
    fprintf(out, ", about %s for all the steps, without validation. %s\n",
            ls_describe_seconds(best->epoch.seconds / best->epoch.steps * (double)f->total_steps).text,
            f->offer.fixed ? "`train` obeys --workers; without it, it chooses by itself."
                           : "`train` chooses by itself.");
    print_advice_on_ranks(f, out);
    print_limit(f, out);
    return LS_OK;
}

static json_t *row_json(const ls_forecast *f, const ls_forecast_row *row)
{
    const ls_timing step = ls_timing_scaled(row->epoch, 1 / row->epoch.steps);
    json_t *figures =
        json_pack("{sI si sI sI sI sf}", "workers", (json_int_t)row->workers, "threads", row->lineup.threads,
                  "samples_each", (json_int_t)row->samples, "micro_batch", (json_int_t)row->micro_batch, "worker_mib",
                  (json_int_t)ls_ceil_div(row->bytes, LS_MIB), "epoch_seconds", row->epoch.seconds);
    json_object_update_new(figures, ls_timing_json(step));
    return figures;
}

ls_status ls_forecast_json(const ls_forecast *f, FILE *out)
{
    json_t *rows = json_array();
    for (const ls_forecast_row *row = f->rows; row < f->rows + f->count; row++)
        json_array_append_new(rows, row_json(f, row));
    const ls_forecast_row *best = fastest(f);
    return ls_json_append(out, "the plan",
                          json_pack("{sI sI sI sb sI sI ss sI sI si sf so}", "batch", (json_int_t)f->batch, "grain",
                                    (json_int_t)f->cut.grain, "grains", (json_int_t)f->cut.grains, "limited_by_grains",
                                    f->grains < f->places, "epoch_steps", (json_int_t)f->epoch_steps, "total_steps",
                                    (json_int_t)f->total_steps, "device", best->lineup.cards ? "cuda" : "cpu",
                                    "shared_mib", (json_int_t)ls_ceil_div(f->shared_bytes, LS_MIB), "workers",
                                    (json_int_t)best->workers, "threads", best->lineup.threads, "step_seconds",
                                    best->epoch.seconds / best->epoch.steps, "placements", rows));
}
