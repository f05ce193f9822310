#include "report/history.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "report/log.h"
#include "runs/run_folder.h"

#define VALID "valid_"

static ls_curve *find_curve(const ls_history *h, const char *name, const char *phase, bool of_steps)
{
    for (ls_curve *const *c = h->curves; c < h->curves + h->curve_count; c++)
        if ((*c)->of_steps == of_steps && strcmp((*c)->name, name) == 0 && strcmp((*c)->phase, phase) == 0)
            return *c;
    return NULL;
}

ls_curve *ls_history_curve(const ls_history *history, const ls_curve *like)
{
    return find_curve(history, like->name, like->phase, like->of_steps);
}

static ls_status add_number(ls_history *h, const char *name, const char *phase, bool of_steps, int64_t step,
                            double value)
{
    ls_curve *curve = find_curve(h, name, phase, of_steps);
    if (!curve &&
        (h->curve_count == LS_MOST_CURVES || strlen(name) > LS_LONGEST_NAME || strlen(phase) > LS_LONGEST_NAME)) {
        h->left_out = true;
        return LS_OK;
    }
    if (!curve) {
        if (!(curve = calloc(1, sizeof *curve)))
            return LS_OUT_OF_MEMORY();
        snprintf(curve->name, sizeof curve->name, "%s", name);
        snprintf(curve->phase, sizeof curve->phase, "%s", phase);
        curve->of_steps = of_steps;
        h->curves[h->curve_count++] = curve;
    }
    ls_curve_add(curve, step, value);
    return LS_OK;
}

static ls_status add_label(ls_history *h, const char *name, const char *text)
{
    const bool full = json_object_size(h->labels) == LS_MOST_CURVES && !json_object_get(h->labels, name);
    if (full || strlen(name) > LS_LONGEST_NAME) {
        h->left_out = true;
        return LS_OK;
    }
    json_t *start = json_stringn_nocheck(text, strnlen(text, 5 * LS_LONGEST_NAME));
    return json_object_set_new(h->labels, name, start) == 0 ? LS_OK : LS_OUT_OF_MEMORY();
}

static bool is_bookkeeping(const char *name)
{
    static const char *const names[] = {"step", "epoch", "phase", "fingerprint", "redone"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static ls_status add_line(ls_history *h, const ls_log *log)
{
    const char *fingerprint = ls_text_in(log->entry, "fingerprint"), *phase = ls_text_in(log->entry, "phase"), *name;
    const bool of_step = *fingerprint;
    if (of_step) {
        h->step = log->step;
        snprintf(h->fingerprint, sizeof h->fingerprint, "%s", fingerprint);
    }
    json_t *value;
    json_object_foreach (log->entry, name, value) {
        if (is_bookkeeping(name))
            continue;
        const double number = json_is_null(value) ? NAN : json_is_true(value) ? 1 : json_number_value(value);
        if (json_is_string(value))
            LS_TRY(add_label(h, name, json_string_value(value)));
        else if (!json_is_array(value) && !json_is_object(value)) /* all phases follow one schedule */
            LS_TRY(add_number(h, name, strcmp(name, "lr") == 0 ? "" : phase, of_step, log->step, number));
    }
    return LS_OK;
}

/* As training does: only a strictly better score is a new best. */
static void judge(ls_history *h, const ls_log *log, const char *metric, bool highest)
{
    const char *name;
    json_t *value;
    json_object_foreach (log->entry, name, value) {
        if (strncmp(name, VALID, strlen(VALID)) != 0 || !json_is_number(value) ||
            !(ls_same_spelling(name, metric, strlen(metric)) ||
              ls_same_spelling(name + strlen(VALID), metric, strlen(metric))))
            continue;
        const double score = json_number_value(value), best = json_number_value(json_object_get(h->best, name));
        h->validated_step = log->step;
        h->misses++;
        if (!h->best || (highest ? score > best : score < best)) {
            json_decref(h->best);
            h->best = json_incref(log->entry);
            h->best_name = name;
            h->best_step = log->step;
            h->misses = 0;
        }
        return;
    }
}

static ls_status read_lines(ls_history *h, ls_log *log, const char *best_metric, bool highest)
{
    for (;;) {
        const ls_status status = ls_log_next(log);
        if (status == LS_BAD_INPUT)
            return LS_FAIL(status, "%s; restore the file, or report on a copy without that line", ls_error());
        if (!log->entry)
            return status;
        LS_TRY(add_line(h, log));
        if (*best_metric)
            judge(h, log, best_metric, highest);
    }
}

ls_status ls_history_read(ls_history *history, const char *run, const char *best_metric, bool highest_is_best)
{
    *history = (ls_history){.labels = json_object()};
    ls_log log;
    ls_status status = ls_log_open(&log, run, LS_METRICS_FILE);
    if (status == LS_OK)
        status = read_lines(history, &log, best_metric, highest_is_best);
    history->lines = log.whole_lines;
    ls_log_close(&log);
    return status;
}

void ls_history_free(ls_history *history)
{
    for (int i = 0; i < history->curve_count; i++)
        free(history->curves[i]);
    json_decref(history->labels);
    json_decref(history->best);
}
