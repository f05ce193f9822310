#include "engine/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "numerics/scalars.h"

#define BETWEEN_EPOCHS "[], "
/* As in transformers: where polynomial ends, and the steps in which inverse-sqrt falls by a root of 2 with no warm-up.
 */
#define POLYNOMIAL_END 1e-7
#define TIMESCALE 10000

static ls_status read_milestones(ls_schedule *s, const char *text)
{
    for (const char *at = text + strspn(text, BETWEEN_EPOCHS); *at; at += strspn(at, BETWEEN_EPOCHS)) {
        char *end;
        const int64_t epoch = strtoll(at, &end, 10);
        if (epoch < 1 || s->milestone_count == LS_MAX_MILESTONES)
            return LS_FAIL(LS_BAD_INPUT, "--lr-milestones takes up to %d counts of epochs, as in 120,160, not \"%s\"",
                           LS_MAX_MILESTONES, text);
        s->milestones[s->milestone_count++] = epoch;
        at = end;
    }
    return LS_OK;
}

static ls_fall read_fall(const ls_settings *settings)
{
    static const char *const names[] = {[LS_LINEAR] = "linear",
                                        [LS_COSINE] = "cosine",
                                        [LS_RESTARTING] = "cosine-with-restarts",
                                        [LS_POLYNOMIAL] = "polynomial",
                                        [LS_BY_ROOT] = "inverse-sqrt"};
    for (ls_fall fall = LS_LINEAR; fall < LS_COUNT(names); fall++)
        if (ls_text_is(settings, "schedule", names[fall]))
            return fall;
    return LS_STEADY;
}

const char *ls_warmup_setting(const ls_settings *settings)
{
    static const char *const names[] = {"warmup", "warmup-ratio", "warmup-epochs"};
    for (size_t i = 0; i < LS_COUNT(names); i++)
        if (ls_is_given(settings, names[i]) && ls_is_set(settings, names[i]))
            return names[i];
    for (size_t i = 1; i < LS_COUNT(names); i++)
        if (ls_is_set(settings, names[i]))
            return names[i];
    return names[0];
}

ls_status ls_schedule_read(ls_schedule *s, const ls_settings *settings, int64_t total_steps, int64_t epoch_steps)
{
    const char *milestones = ls_text(settings, "lr-milestones"), *warmup = ls_warmup_setting(settings);
    const bool at_end = ls_text_is(settings, "schedule-unit", "epoch-end");
    const bool by_ratio = strcmp(warmup, "warmup-ratio") == 0;
    const int64_t warmup_unit = by_ratio ? total_steps : strcmp(warmup, "warmup-epochs") == 0 ? epoch_steps : 1;
    const ls_fall fall = read_fall(settings);
    *s = (ls_schedule){
        .fall = fall,
        .open_ended = (fall == LS_STEADY || fall == LS_BY_ROOT) && !(by_ratio && ls_real(settings, warmup) > 0),
        .by_epoch = at_end || ls_text_is(settings, "schedule-unit", "epoch"),
        .at_end = at_end,
        .first = ls_real(settings, "warmup-lr"),
        .peak = ls_real(settings, "lr"),
        .last =
            fall == LS_POLYNOMIAL && !ls_is_set(settings, "final-lr") ? POLYNOMIAL_END : ls_real(settings, "final-lr"),
        .power = ls_is_set(settings, "schedule-power") ? ls_real(settings, "schedule-power") : 1,
        .cycles = ls_max(ls_integer(settings, "schedule-cycles"), 1),
        .decay = milestones && !ls_is_set(settings, "lr-decay") ? 0.1 : ls_real(settings, "lr-decay"),
        .warmup = (int64_t)ceil(ls_real(settings, warmup) * (double)warmup_unit),
        .total_steps = total_steps,
        .epoch_steps = epoch_steps,
        .decay_epochs = milestones ? 0 : ls_max(ls_integer(settings, "lr-step-size"), 1)};
    if (milestones && ls_is_given(settings, "lr-step-size"))
        return LS_FAIL(LS_BAD_INPUT, "--lr-milestones and --lr-step-size both say when the rate decays; give one");
    return milestones ? read_milestones(s, milestones) : LS_OK;
}

static int64_t decays_after(const ls_schedule *s, int64_t epochs)
{
    int64_t decays = s->decay_epochs ? (epochs + 1) / s->decay_epochs : 0;
    for (int i = 0; i < s->milestone_count; i++)
        decays += epochs >= s->milestones[i];
    return s->decay > 0 ? decays : 0;
}

/* From 1 down to 0, that many steps after the warm-up. */
static double height(const ls_schedule *s, int64_t steps)
{
    if (s->fall == LS_BY_ROOT) {
        const int64_t timescale = s->warmup ? s->warmup : TIMESCALE;
        return 1 / sqrt((double)(steps + timescale) / (double)timescale);
    }
    const int64_t span = ls_max(s->total_steps - s->warmup, 1);
    double part = (double)ls_min(steps, span) / (double)span;
    if (s->fall == LS_RESTARTING && part < 1)
        part = fmod((double)s->cycles * part, 1);
    return s->fall == LS_LINEAR       ? 1 - part
           : s->fall == LS_POLYNOMIAL ? ls_real_power(1 - part, s->power)
                                      : (1 + ls_cos_pi(part)) / 2;
}

double ls_learning_rate(const ls_schedule *s, int64_t step)
{
    const int64_t epochs = (step - 1) / s->epoch_steps;
    const int64_t done = s->by_epoch ? (epochs + s->at_end) * s->epoch_steps : step - 1;
    const double peak = s->peak * ls_power(s->decay, decays_after(s, epochs));
    if (done < s->warmup)
        return s->first + (peak - s->first) * (double)done / (double)s->warmup;
    if (s->fall == LS_STEADY)
        return peak;
    return s->last + (peak - s->last) * height(s, done - s->warmup);
}
