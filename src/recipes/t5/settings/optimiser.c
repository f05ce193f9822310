/* The Trainer's names for optimisers and schedules. */
#include <math.h>
#include <string.h>

#include "recipes/t5/settings/parts.h"

static ls_status choose_optimiser(ls_settings *settings)
{
    const char *optim = ls_text(settings, "optim");
    const bool adamw = t5_is_among(optim, "adamw|adamw_torch|adamw_torch_fused|adamw_hf|adamw_apex_fused|"
                                          "adamw_torch_xla|adamw_torch_npu_fused");
    if (optim && !adamw && !t5_is_among(optim, "adafactor|sgd"))
        return LS_REFUSE(settings, "optim", "the optimisers are adamw_torch, adafactor and sgd");
    if (optim)
        LS_TRY(ls_derive(settings, "optimizer", adamw ? "adamw" : optim, "optim"));
    return ls_switch(settings, "adafactor") ? ls_derive(settings, "optimizer", "adafactor", "adafactor") : LS_OK;
}

static ls_status choose_warmup(ls_settings *settings)
{
    const double steps = ls_real(settings, "warmup-steps");
    if (steps >= 1)
        return ls_derive_number(settings, "warmup", floor(steps), "warmup-steps");
    return steps > 0 ? ls_derive_number(settings, "warmup-ratio", steps, "warmup-steps") : LS_OK;
}

/* The Trainer's `constant`, unlike ours, has no warm-up. */
static ls_status drop_warmup(ls_settings *settings)
{
    static const char *const names[] = {"warmup", "warmup-ratio", "warmup-epochs"};
    for (size_t i = 0; i < LS_COUNT(names); i++) {
        ls_entry *entry = (ls_entry *)ls_settings_entry(settings, names[i]);
        if (ls_real(settings, names[i]) > 0)
            ls_say(settings, "Notice: the schedule `constant` has no warm-up; constant_with_warmup has one.");
        ls_entry_forget(entry, LS_FROM_CALLER + 1);
    }
    return LS_OK;
}

static ls_status choose_schedule(ls_settings *settings)
{
    const char *const flag = "lr-scheduler-type", *name = ls_text(settings, flag);
    if (!name)
        return LS_OK;
    name = t5_is_among(name, "constant_with_warmup") ? "constant"
           : t5_is_among(name, "cosine_with_min_lr") ? "cosine"
                                                     : name;
    if (!t5_is_among(name, ls_settings_entry(settings, "schedule")->row.choices))
        return LS_REFUSE(settings, flag,
                         "the schedules are linear, cosine, cosine_with_restarts, cosine_with_min_lr, polynomial, "
                         "constant, constant_with_warmup and inverse_sqrt");
    LS_TRY(ls_derive(settings, "schedule", name, flag));
    return t5_is_among(ls_text(settings, flag), "constant") ? drop_warmup(settings) : LS_OK;
}

static ls_status take_schedule_arguments(ls_settings *settings)
{
    static const struct {
        const char *theirs, *schedule, *ours;
    } known[] = {{"num_cycles", "cosine-with-restarts", "schedule-cycles"},
                 {"power", "polynomial", "schedule-power"},
                 {"lr_end", "polynomial", "final-lr"},
                 {"min_lr", "cosine", "final-lr"},
                 {"min_lr_rate", "cosine", "final-lr"}};
    const char *const flag = "lr-scheduler-kwargs";
    const json_t *given = ls_structure(settings, flag);
    size_t taken = 0;
    for (size_t i = 0; i < LS_COUNT(known); i++) {
        const json_t *value = json_object_get(given, known[i].theirs);
        if (!json_is_number(value) || !ls_text_is(settings, "schedule", known[i].schedule))
            continue;
        const double unit = strcmp(known[i].theirs, "min_lr_rate") == 0 ? ls_real(settings, "lr") : 1;
        LS_TRY(ls_derive_number(settings, known[i].ours, json_number_value(value) * unit, flag));
        taken++;
    }
    if (given && !json_is_null(given) && (!json_is_object(given) || taken < json_object_size(given)))
        return LS_REFUSE(settings, flag,
                         "it takes a map of numbers: num_cycles for cosine_with_restarts, power and lr_end for "
                         "polynomial, and min_lr or min_lr_rate for cosine_with_min_lr");
    return LS_OK;
}

ls_status t5_translate_optimiser(ls_settings *settings)
{
    if (ls_integer(settings, "max-steps") > 0)
        LS_TRY(ls_derive_number(settings, "steps", ls_real(settings, "max-steps"), "max-steps"));
    LS_TRY(choose_optimiser(settings));
    LS_TRY(choose_warmup(settings));
    LS_TRY(choose_schedule(settings));
    return take_schedule_arguments(settings);
}
