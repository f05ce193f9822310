/* The recipe's own settings, and the Trainer's names for the common ones. */
#include "recipes/t5/t5.h"

#define ALL (LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT)
#define SCORING (LS_FOR_TRAIN | LS_FOR_EVAL)
#define MOST 2147483647.0

// clang-format off
const ls_setting t5_settings[] = {
    {"batch", .fallback = "8", .help = "examples in a step, over all workers"},
    {"seed", .fallback = "42"},
    {"epochs", .fallback = "3", .aliases = "num-train-epochs"},
    {"lr", .fallback = "5e-5", .tiny = "0.003"},
    {"optimizer", .fallback = "adamw"},
    {"beta1", .aliases = "adam-beta1"},
    {"beta2", .aliases = "adam-beta2"},
    {"epsilon", .aliases = "adam-epsilon"},
    {"clip", .fallback = "1", .aliases = "max-grad-norm"},
    {"schedule", .fallback = "linear"},
    {"exempt", .fallback = "*layer_norm.weight,*relative_attention_bias.weight"},
    {"log-first-step", .aliases = "logging-first-step"},
    {"patience", .aliases = "early-stopping-patience"},
    {"out", .aliases = "output-dir"},
    {"data", .aliases = "train-file", .help = "WikiTableQuestions' folder, or JSON Lines, CSV or TSV; eval remembers the run's own"},
    {"model", .aliases = "model-name-or-path", .help = "a Hugging Face folder, a name on the hub, or a run"},
    {"cache-dir", LS_PATH, LS_RUN, LS_FOR_TRAIN | LS_FOR_VERIFY, .help = "Hugging Face's cache of models, in place of HF_HUB_CACHE"},
    {"from-scratch", LS_SWITCH, .help = "take only the sizes and the tokenizer of --model, and draw the weights"},
    {"dropout", LS_REAL, .min = 0, .max = 0.999, .aliases = "dropout-rate", .help = "the model's own if unset"},
    {"input-max-length", LS_INTEGER, LS_EXPERIMENT, ALL, "1024", "96", .min = 2, .max = 1 << 16, .aliases = "max-source-length", .help = "tokens at which an input is cut"},
    {"generation-max-length", LS_INTEGER, LS_EXPERIMENT, ALL, "128", "16", .min = 2, .max = 1 << 14, .aliases = "max-target-length", .help = "tokens at which a target is cut, and an answer ends"},
    {"beams", LS_INTEGER, LS_EXPERIMENT, ALL, "4", .min = 1, .max = 32, .aliases = "generation-num-beams|num-beams", .help = "1 is greedy search"},
    {"length-penalty", LS_REAL, LS_EXPERIMENT, ALL, "1", .min = -16, .max = 16, .help = "an answer's score is divided by its length to this power"},
    {"generate", LS_SWITCH, LS_EXPERIMENT, SCORING, "true", .aliases = "predict-with-generate", .help = "evaluation writes answers, and gives their accuracy"},
    {"added-tokens", LS_STRUCTURE, .help = "tokens that the tokenizer gains, as in \"[' <', ' <=']\""},
    {"input-column", LS_TEXT, LS_EXPERIMENT, ALL, "input", .aliases = "text-column", .help = "the column or key of the inputs"},
    {"target-column", LS_TEXT, LS_EXPERIMENT, ALL, "target", .aliases = "summary-column", .help = "and of the targets"},
    {"table-max-length", LS_INTEGER, LS_EXPERIMENT, ALL, "1024", .min = 1, .max = 1 << 16, .help = "tokens to which a question and its table are shortened, by whole rows"},
    {"max-train-samples", LS_INTEGER, .min = 1, .max = MOST, .help = "use only so many examples from the start of the training data"},
    {"max-eval-samples", LS_INTEGER, LS_EXPERIMENT, SCORING, .min = 1, .max = MOST, .help = "of the validation data"},
    {"max-predict-samples", LS_INTEGER, LS_EXPERIMENT, SCORING, .min = 1, .max = MOST, .help = "and of the test data"},
    {"val-frac", LS_REAL, .fallback = "0.1", .min = 0, .max = 0.999, .help = "the share of the training examples that validates, if no file does"},
    {"drop-last", LS_SWITCH, .fallback = "false", .aliases = "dataloader-drop-last", .help = "leave out an epoch's short last batch"},
    {"valid-data", LS_PATH, LS_RUN, SCORING, .aliases = "validation-file", .help = "a file of validation examples"},
    {"test-data", LS_PATH, LS_RUN, SCORING, .aliases = "test-file", .help = "a file of test examples"},
    {"cfg", LS_PATH, LS_RUN, .help = "UnifiedSKG's .cfg file, sought as given and then under configure/; flags win"},
    {"prompt", LS_TEXT, LS_RUN, LS_FOR_PREDICT, .aliases = "question", .help = "the input, or a question about --table"},
    {"top-k", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "1", .min = 1, .max = LS_MOST_BEAMS, .aliases = "num-return-sequences", .help = "answers to each question; there are at least as many beams"},
    {"predictions", LS_PATH, LS_RUN, LS_FOR_EVAL, .help = "a JSON file that gets each example with its answer"},
    {"table", LS_PATH, LS_RUN, LS_FOR_PREDICT, .help = "a CSV or TSV file with a header"},
    {0},
};
// clang-format on
