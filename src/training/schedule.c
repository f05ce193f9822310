#include "training/schedule.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "numerics/scalars.h"

#define BETWEEN_EPOCHS "[], "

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

ls_status ls_schedule_read(ls_schedule *s, const ls_settings *settings, int64_t total_steps, int64_t epoch_steps)
{
    const char *milestones = ls_text(settings, "lr-milestones");
    const bool at_end = ls_text_is(settings, "schedule-unit", "epoch-end");
    const bool in_steps = ls_is_given(settings, "warmup") || !ls_is_set(settings, "warmup-epochs");
    *s = (ls_schedule){.fall = ls_text_is(settings, "schedule", "cosine")   ? LS_COSINE
                               : ls_text_is(settings, "schedule", "linear") ? LS_LINEAR
                                                                            : LS_STEADY,
                       .by_epoch = at_end || ls_text_is(settings, "schedule-unit", "epoch"),
                       .at_end = at_end,
                       .first = ls_real(settings, "warmup-lr"),
                       .peak = ls_real(settings, "lr"),
                       .last = ls_real(settings, "final-lr"),
                       .decay = milestones && !ls_is_set(settings, "lr-decay") ? 0.1 : ls_real(settings, "lr-decay"),
                       .warmup = in_steps ? ls_integer(settings, "warmup")
                                          : ls_integer(settings, "warmup-epochs") * epoch_steps,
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

double ls_learning_rate(const ls_schedule *s, int64_t step)
{
    const int64_t epochs = (step - 1) / s->epoch_steps;
    const int64_t done = s->by_epoch ? (epochs + s->at_end) * s->epoch_steps : step - 1;
    const double peak = s->peak * ls_power(s->decay, decays_after(s, epochs));
    if (done < s->warmup)
        return s->first + (peak - s->first) * (double)done / (double)s->warmup;
    if (s->fall == LS_STEADY)
        return peak;
    const int64_t span = ls_max(s->total_steps - s->warmup, 1);
    const double part = (double)ls_min(done - s->warmup, span) / (double)span;
    return s->last + (peak - s->last) * (s->fall == LS_COSINE ? (1 + ls_cos_pi(part)) / 2 : 1 - part);
}
