/* The scores of a model that says yes or no to each of several labels. */
#include "ops/labels.h"

#include <stdio.h>

#include "ops/tape.h"

enum { MOST_LABELS = 1 << 24 };

void ls_label_metrics(ls_model *model, int64_t labels, double threshold)
{
    static const char *const names[LS_LABEL_METRICS] = {"acc", "ha", "ebf1", "mif1", "maf1"};
    if (labels < 1 || labels > MOST_LABELS || !(threshold >= 0 && threshold <= 1))
        LS_MODEL_FAIL(model, "ls_label_metrics takes 1 to 2^24 labels, and a threshold from 0 to 1");
    ls_label_spec spec = {labels};
    for (int percent = 1; threshold == 0 && percent < 100; percent += percent < 10 ? 1 : 5)
        spec.thresholds[spec.threshold_count++] = percent / 100.0;
    if (threshold != 0)
        spec.thresholds[spec.threshold_count++] = threshold;
    for (int i = 0; i < LS_LABEL_METRICS; i++) {
        char name[32];
        snprintf(name, sizeof name, "%s" LS_THRESHOLD_SUFFIX, names[i]);
        spec.metrics[i] = ls_metric(model, names[i], true);
        model->metrics[ls_metric(model, name, false)].is_threshold = true;
    }
    if (model->error.status == LS_OK)
        model->labelling = spec;
}

int64_t ls_label_count_size(const ls_model *model)
{
    return model->labelling.labels ? 4 * (model->labelling.labels + 1) * LS_LEVELS : 0;
}

ls_label_counts ls_label_counts_in(int64_t *array, const ls_model *model)
{
    const int64_t line = LS_LEVELS, table = model->labelling.labels * line;
    int64_t *tables = array + 3 * line;
    return (ls_label_counts){array, array + line, array + 2 * line, tables, tables + table, tables + 2 * table};
}

static bool has_values_each(const ls_tensor *x, int64_t count)
{
    for (int64_t s = 0; s <= x->rows->samples.count; s++)
        if (x->rows->samples.offsets[s] * x->cols != s * count)
            return false;
    return true;
}

void ls_measure_labels(ls_tape *tape, ls_tensor *logits, ls_tensor *wanted)
{
    const ls_pass *pass = tape->pass;
    const ls_model *model = pass->replica->model;
    const ls_label_spec *spec = &model->labelling;
    if (!LS_REQUIRE(tape, spec->labels, "ls_measure_labels needs a model with ls_label_metrics") ||
        !LS_REQUIRE_VALUES(tape, logits) || !ls_require_ids(tape, __func__, wanted, spec->labels) ||
        !LS_REQUIRE(tape, has_values_each(logits, spec->labels), "ls_measure_labels needs %ld logits for each sample",
                    spec->labels) ||
        pass->repeat || pass->batch->step || pass->batch->phase != model->evaluating)
        return;
    float *thresholds = ls_tape_take(tape, spec->threshold_count, sizeof *thresholds);
    for (int i = 0; thresholds && i < spec->threshold_count; i++)
        thresholds[i] = (float)spec->thresholds[i];
    const float *uploaded = ls_tape_upload(tape, thresholds, spec->threshold_count, sizeof *thresholds);
    const ls_id_lists lists = ls_sorted_ids(tape, wanted);
    float *probabilities = ls_tape_floats(tape, ls_size(logits));
    if (!probabilities)
        return;
    LS_LAUNCH(tape->device, activate,
              &(ls_activate_args){probabilities, logits->value, NULL, ls_size(logits), LS_SIGMOID});
    LS_LAUNCH(tape->device, count_labels,
              &(ls_label_args){ls_label_counts_in(pass->replica->label_counts, model), probabilities, uploaded, lists,
                               logits->rows->samples.count, spec->labels, spec->threshold_count});
    ls_tape_release(tape, probabilities, ls_size(logits));
}

static double ratio(double above, int64_t below)
{
    return below ? above / (double)below : 0;
}

typedef struct label_totals {
    int64_t hits, sizes; /* the true positives; the labels said and those wanted, added together */
    int64_t scored;
    double f1;
} label_totals;

static void add_label(label_totals *totals, const int64_t *said_at, const int64_t *wanted_at)
{
    int64_t hits = 0, size = 0;
    for (int level = 0; level < LS_LEVELS; level++)
        size += wanted_at[level];
    for (int level = LS_LEVELS - 1; level > 0; level--) {
        label_totals *t = &totals[level - 1];
        hits += wanted_at[level];
        size += said_at[level];
        *t = (label_totals){t->hits + hits, t->sizes + size, t->scored + (size > 0),
                            t->f1 + ratio(2 * (double)hits, size)};
    }
}

void ls_label_scores(double scores[LS_LEVELS][LS_LABEL_METRICS], ls_label_counts counts, const ls_model *model)
{
    const int64_t labels = model->labelling.labels, rows = *counts.rows;
    label_totals totals[LS_LEVELS] = {0};
    for (int64_t label = 0; label < labels; label++)
        add_label(totals, counts.said + label * LS_LEVELS, counts.wanted + label * LS_LEVELS);
    for (int i = 0; i < model->labelling.threshold_count; i++) {
        const label_totals t = totals[i];
        double row_f1 = 0;
        for (int64_t size = 1; size <= 2 * labels; size++)
            row_f1 += ratio(2 * (double)counts.hits_by_size[size * LS_LEVELS + i], size);
        scores[i][LS_ACC] = ratio((double)counts.right_rows[i], rows);
        scores[i][LS_HA] = ratio((double)(rows * labels - (t.sizes - 2 * t.hits)), rows * labels);
        scores[i][LS_EBF1] = ratio(row_f1, rows - counts.blank_rows[i]);
        scores[i][LS_MIF1] = ratio(2 * (double)t.hits, t.sizes);
        scores[i][LS_MAF1] = ratio(t.f1, t.scored);
    }
}
