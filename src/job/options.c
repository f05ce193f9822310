/* The settings that every recipe takes. */
#include <stdlib.h>

#include "base/settings.h"
#include "lockstep/run.h"

#define ALL (LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT)
#define MOST 2147483647.0

// clang-format off
static const ls_setting common[] = {
    {"batch", LS_INTEGER, .fallback = "32", .min = 1, .max = 1 << 24, .aliases = "batch-size",
     .help = "samples in a step, over all workers"},
    {"seed", LS_INTEGER, .commands = LS_FOR_TRAIN | LS_FOR_PREDICT, .fallback = "0", .min = 0, .max = 0x1p53,
     .help = "fixes every random draw"},
    {"epochs", LS_REAL, .fallback = "10", .min = 0.0001, .max = MOST, .help = "passes over the training data, such as 3 or 0.5"},
    {"steps", LS_INTEGER, .min = 1, .max = MOST, .help = "total updates, in place of --epochs"},
    {"lr", LS_REAL, .fallback = "0.001", .min = 0, .max = 3e38, .aliases = "learning-rate", .help = "the peak learning rate"},
    {"optimizer", LS_CHOICE, .fallback = "adam", .choices = "adam|adamw|sgd|lars|adafactor", .aliases = "optimiser",
     .help = "as in PyTorch; lars scales each tensor's step to its weights; adafactor is that of transformers' Trainer"},
    {"beta1", LS_REAL, .fallback = "0.9", .min = 0, .max = 0.999999, .help = "Adam's decay of the gradient's mean"},
    {"beta2", LS_REAL, .fallback = "0.999", .min = 0, .max = 0.999999, .help = "Adam's decay of its square"},
    {"epsilon", LS_REAL, .fallback = "1e-8", .min = 1e-30, .max = 1, .help = "added to Adam's divisor"},
    {"momentum", LS_REAL, .fallback = "0", .min = 0, .max = 0.999999, .help = "for SGD and LARS"},
    {"nesterov", LS_SWITCH, .help = "makes that momentum Nesterov's"},
    {"trust", LS_REAL, .min = 1e-30, .max = 1e6, .help = "LARS's step as a part of a tensor's norm, at a rate of 1; 0.001 if unset"},
    {"exempt", LS_TEXT, .help = "weights with no decay and no LARS ratio: vectors, none, or names as in fc.*,*.bias; if unset, vectors for lars"},
    {"weight-decay", LS_REAL, .fallback = "0", .min = 0, .max = 1e6,
     .help = "added to the gradient; adamw and adafactor shrink the weights instead"},
    {"clip", LS_REAL, .fallback = "0", .min = 0, .max = 3e38, .help = "the largest L2 norm of the whole gradient; 0 for no limit"},
    {"warmup", LS_INTEGER, .fallback = "0", .min = 0, .max = MOST, .help = "steps over which the rate rises from 0"},
    {"warmup-epochs", LS_INTEGER, .min = 0, .max = MOST, .help = "the same in epochs"},
    {"warmup-ratio", LS_REAL, .min = 0, .max = 1, .help = "the same as a part of all steps"},
    {"warmup-lr", LS_REAL, .min = 0, .max = 3e38, .help = "the rate that it rises from, in place of 0"},
    {"schedule", LS_CHOICE, .fallback = "constant", .choices = "constant|linear|cosine|cosine-with-restarts|polynomial|inverse-sqrt",
     .help = "how the rate falls after the warm-up; only a constant or inverse-sqrt run can be extended"},
    {"schedule-cycles", LS_INTEGER, .min = 1, .max = MOST, .help = "the falls of cosine-with-restarts; 1 if unset"},
    {"schedule-power", LS_REAL, .min = 0.01, .max = 100, .help = "the exponent of polynomial; 1 if unset"},
    {"final-lr", LS_REAL, .min = 0, .max = 3e38, .help = "the rate that it falls to, in place of 0, or of 1e-7 for polynomial"},
    {"schedule-unit", LS_CHOICE, .choices = "step|epoch|epoch-end",
     .help = "the rate moves each step (if unset), or an epoch keeps that of its start or of its end"},
    {"lr-decay", LS_REAL, .min = 0, .max = 1, .help = "multiplies the rate at the start of each --lr-step-size-th epoch; 0 for never"},
    {"lr-step-size", LS_INTEGER, .min = 1, .max = MOST, .help = "epochs between those decays; 1 if unset"},
    {"lr-milestones", LS_TEXT, .help = "or decay after these counts of epochs, as in 120,160; by 0.1 if --lr-decay is unset"},
    {"eval-every", LS_INTEGER, .fallback = "auto", .min = 0, .max = MOST,
     .help = "steps between validations, with one more at the end; auto is an epoch, 0 is never"},
    {"patience", LS_INTEGER, .fallback = "0", .min = 0, .max = MOST,
     .help = "stop after this many validations in a row with no new best; 0 for never"},
    {"best-metric", LS_TEXT, .fallback = "loss", .help = "the validation score that picks the best weights"},
    {"reverse-best", LS_SWITCH, .help = "the highest loss, or the lowest accuracy, counts as the best"},
    {"final-weights", LS_CHOICE, .choices = "best|last", .help = "those that model.safetensors holds and the test scores; best if unset"},
    {"grain", LS_INTEGER, .fallback = "auto", .min = 1, .max = 1 << 24,
     .help = "samples in the smallest share of a batch; auto depends on the experiment alone"},
    {"init-from", LS_PATH, .commands = LS_FOR_TRAIN | LS_FOR_VERIFY, .help = "start from the weights of a run or a .safetensors file"},
    {"preset", LS_CHOICE, .choices = "tiny", .help = "defaults for the smallest real model"},

    {"device", LS_TEXT, LS_PLACEMENT, ALL, "auto", .choices = "auto|cpu|cuda", .help = "auto, cpu, cuda, or cards as in cuda:0,2; auto is the GPUs that can be used, or else the CPU"},
    {"workers", LS_INTEGER, LS_PLACEMENT, ALL, "auto", .min = 1, .max = 4096,
     .help = "workers over the whole run; auto times the first steps, and keeps as many GPUs or cores as help"},
    {"threads", LS_INTEGER, LS_PLACEMENT, ALL, "auto", .min = 1, .max = 1024,
     .help = "threads in each CPU worker; auto shares out the cores"},
    {"cores", LS_INTEGER, LS_PLACEMENT, ALL, "auto", .min = 1, .max = 4096,
     .help = "the CPU cores that each process may choose from; auto is those of its affinity mask and cgroup"},
    {"micro-batch", LS_INTEGER, LS_PLACEMENT, ALL, "auto", .min = 1, .max = MOST,
     .help = "the most samples that a worker holds at once, rounded down to whole grains"},
    {"memory", LS_BYTES, LS_PLACEMENT, ALL, "auto", .min = 1, .max = 0x1p53,
     .help = "what each process may use, or on GPUs each card; auto is the machine's or cgroup's limit, or what is free"},
    {"gradient-caching", LS_CHOICE, LS_PLACEMENT, .fallback = "auto", .choices = "auto|on|off",
     .help = "for a loss over the whole batch: encode twice in place of keeping activations; auto is when they do not fit"},
    {"recompute", LS_CHOICE, LS_PLACEMENT, .fallback = "auto", .choices = "auto|on|off",
     .help = "for t5: run each sublayer twice in place of keeping its activations; auto is when they do not fit"},
    {"isa", LS_CHOICE, LS_PLACEMENT, ALL, "auto", .choices = "auto|portable|avx2|avx512|neon",
     .help = "the CPU's instruction set"},
    {"exchange-timeout", LS_SECONDS, LS_PLACEMENT, LS_FOR_TRAIN | LS_FOR_EVAL, "600", .min = 0.001, .max = 1e9,
     .help = "how long to wait for a GPU, or for an exchange between GPUs, before giving up"},
    {"rank-timeout", LS_SECONDS, LS_PLACEMENT, ALL, "60", .min = 1, .max = 1e9,
     .help = "give up on an MPI rank, or a run under --max-restarts, that has been dead, stopped or cut off for this long; a busy one still answers"},

    {"data", LS_PATH, LS_RUN, ALL, .help = "the data; eval and verify remember the run's own"},
    {"out", LS_PATH, LS_RUN, LS_FOR_TRAIN | LS_FOR_PREDICT,
     .help = "train: the run's folder, by default runs/RECIPE-DATASET; predict: a file in place of stdout"},
    {"model", LS_TEXT, LS_RUN, .aliases = "m", .help = "names the recipe, in place of RECIPE"},
    {"config", LS_PATH, LS_RUN, ALL, .help = "a YAML file of these settings; flags win"},
    {"config-files", LS_TEXT, LS_RUN, ALL, .help = "several such files, with spaces between; a later one wins"},
    {"save-every", LS_INTEGER, LS_RUN, .fallback = "auto", .min = 1, .max = MOST,
     .help = "steps between checkpoints; auto is about every minute, or less often if saving is slow"},
    {"keep", LS_INTEGER, LS_RUN, .fallback = "2", .min = 1, .max = MOST, .help = "checkpoints to keep"},
    {"stop-after", LS_INTEGER, LS_RUN, .min = 0, .max = MOST, .help = "checkpoint and pause after this step"},
    {"max-time", LS_SECONDS, LS_RUN, .min = 0, .max = 1e9, .help = "checkpoint and pause after this long"},
    {"max-restarts", LS_INTEGER, LS_RUN, .fallback = "0", .min = 0, .max = 1000000,
     .help = "after a crash, resume on the devices that still work, this many times at most; never after a NaN"},
    {"log-every", LS_INTEGER, LS_RUN, .fallback = "auto", .min = 1, .max = MOST,
     .help = "steps between progress lines; auto is every ten seconds"},
    {"log-first-step", LS_SWITCH, LS_RUN, .help = "step 1 has a line too"},
    {"final-test", LS_SWITCH, LS_RUN, .fallback = "true", .help = "score the test split, if there is one, when the run ends"},
    {"score-only", LS_SWITCH, LS_RUN, .help = "take no step: score the run as it stands, or a new one's first weights"},
    {"report-to", LS_WORDS, LS_RUN, .choices = "tensorboard|wandb|all|none", .help = "trackers that get the run's figures; none if unset"},
    {"run-name", LS_TEXT, LS_RUN, .help = "the run's name in Weights & Biases; by default its folder's"},
    {"logging-dir", LS_PATH, LS_RUN, .help = "the folder for TensorBoard's files; by default RUN/tensorboard"},
    {"wandb-project", LS_TEXT, LS_RUN, .help = "by default WANDB_PROJECT, or else lockstep"},
    {"wandb-entity", LS_TEXT, LS_RUN, .help = "a user or a team; by default WANDB_ENTITY, or else that of the login"},
    {"wandb-python", LS_PATH, LS_RUN, .fallback = "python3", .help = "a Python that has the wandb package"},
    {"tracker-timeout", LS_SECONDS, LS_RUN, .fallback = "20", .min = 0.01, .max = 1e6, .help = "how long a run that has ended waits for a tracker"},
    {"overwrite", LS_SWITCH, LS_RUN, .help = "replace a different experiment in the run's folder"},
    {"split", LS_CHOICE, LS_RUN, LS_FOR_EVAL, .choices = "valid|test",
     .help = "by default valid, or test for other data than the run's own; or else the one that there is"},
    {"weights", LS_CHOICE, LS_RUN, LS_FOR_EVAL | LS_FOR_PREDICT, "best", .choices = "best|last",
     .help = "those of model.safetensors, as --final-weights chose them, or of the newest checkpoint"},
    {"from", LS_INTEGER, LS_RUN, LS_FOR_VERIFY, .min = 0, .max = MOST,
     .help = "the checkpoint to start from, or 0 for the first weights; by default the oldest that is kept"},
    {"to", LS_INTEGER, LS_RUN, LS_FOR_VERIFY, .min = 1, .max = MOST, .help = "the last step to confirm; by default the log's last"},
    {"json", LS_SWITCH, LS_RUN, ALL, .help = "end stdout with the result as one JSON object"},
    {"quiet", LS_SWITCH, LS_RUN, ALL, .help = "print only errors and results"},
    {0},
};
// clang-format on

/* `verify` trains on the data that `eval` finds, so it takes the placement and the paths that those two share. */
static void open_to_verify(ls_settings *settings)
{
    const unsigned both = LS_FOR_TRAIN | LS_FOR_EVAL;
    for (ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        ls_setting *row = &entry->row;
        if (row->kind == LS_PLACEMENT ? row->commands & LS_FOR_TRAIN
                                      : row->kind == LS_RUN && (row->commands & both) == both)
            row->commands |= LS_FOR_VERIFY;
    }
    if (settings->recipe && settings->recipe->pretrained)
        ((ls_entry *)ls_settings_entry(settings, "model"))->row.commands |= LS_FOR_VERIFY;
}

ls_status ls_settings_new(ls_settings **out, const ls_recipe *recipe)
{
    ls_settings *settings = calloc(1, sizeof *settings);
    if (!settings)
        return LS_OUT_OF_MEMORY();
    settings->recipe = recipe;
    settings->program = "lockstep";
    ls_status status = ls_settings_add_table(settings, common);
    if (status == LS_OK && recipe)
        status = ls_settings_add_table(settings, recipe->more_settings);
    if (status == LS_OK && recipe)
        status = ls_settings_add_table(settings, recipe->settings);
    if (status != LS_OK) {
        ls_settings_free(settings);
        return status;
    }
    open_to_verify(settings);
    *out = settings;
    return LS_OK;
}

void ls_settings_free(ls_settings *settings)
{
    for (int i = 0; settings && i < settings->count; i++) {
        json_decref(settings->entries[i].fallback);
        json_decref(settings->entries[i].tiny);
        json_decref(settings->entries[i].value);
    }
    free(settings);
}

ls_status ls_settings_copy(ls_settings **out, const ls_settings *settings)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return LS_OUT_OF_MEMORY();
    **out = *settings;
    for (const ls_entry *entry = settings->entries; entry < settings->entries + settings->count; entry++) {
        json_incref(entry->fallback);
        json_incref(entry->tiny);
        json_incref(entry->value);
    }
    return LS_OK;
}
