/* The recipe's settings, weights and forward pass. */
#include <stdlib.h>

#include "recipes/char_lstm/char_lstm.h"

// clang-format off
static const ls_setting table[] = {
    {"batch", .fallback = "10", .tiny = "22", .aliases = "n-seqs", .help = "streams of text in a step, over all workers"},
    {"epochs", .tiny = "1", .aliases = "n-epochs"},
    {"lr", .tiny = "0.01"},
    {"clip", .fallback = "5"},
    {"patience", .fallback = "11"},
    {"grain", .tiny = "2", .help = "streams in the smallest share of a batch; auto is 256 / --seq-len"},
    {"data", .help = "a UTF-8 file, or a folder of them; for predict, a file with a prompt on each line"},
    {"hidden", LS_INTEGER, .fallback = "256", .tiny = "16", .min = 1, .max = 16384, .aliases = "n-hidden", .help = "units in a layer"},
    {"layers", LS_INTEGER, .fallback = "2", .min = 1, .max = LSTM_MAX_LAYERS, .aliases = "n-layers", .help = "stacked LSTM layers"},
    {"seq-len", LS_INTEGER, .fallback = "50", .tiny = "16", .min = 1, .max = 1 << 20, .aliases = "n-steps",
     .help = "characters of each stream in a step"},
    {"dropout", LS_REAL, .fallback = "0.5", .tiny = "0.1", .min = 0, .max = 0.999, .aliases = "drop-prob", .help = "on each layer's output"},
    {"val-frac", LS_REAL, .fallback = "0.1", .min = 0, .max = 0.999, .help = "the share of the text, at its end, that validates"},

    {"prompt", LS_TEXT, LS_RUN, LS_FOR_PREDICT, .aliases = "prime", .help = "the text to complete"},
    {"interactive", LS_SWITCH, LS_RUN, LS_FOR_PREDICT, .help = "complete each line of stdin; the default without --prompt or --data"},
    {"top-k", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "4", .min = 1, .max = 1024, .help = "suggestions: the greedy one, then samples"},
    {"sample-top-k", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "0", .min = 0, .max = LS_MAX_ALPHABET,
     .help = "sample from this many likeliest characters; 0 for all"},
    {"temperature", LS_REAL, LS_RUN, LS_FOR_PREDICT, "1", .min = 0, .max = 1000, .help = "below 1 plays safe, above 1 takes risks"},
    {"greedy", LS_SWITCH, LS_RUN, LS_FOR_PREDICT, "auto",
     .help = "whether the first suggestion is the greedy one; auto is yes, unless --temperature or --sample-top-k is given"},
    {"max-length", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "auto", .min = 1, .max = 1 << 24, .aliases = "max-len",
     .help = "the most characters in a suggestion; auto is 200 a line"},
    {"lines", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "1", .min = 0, .max = 1 << 16, .aliases = "n-lines",
     .help = "lines in a suggestion; 0 goes on to --max-length"},
    {0},
};
// clang-format on

ls_tensor *lstm_features(ls_tape *tape, const char_lstm *lstm, ls_tensor *ids)
{
    ls_tensor *x = ids;
    for (int i = 0; i < lstm->layer_count; i++)
        x = ls_dropout(tape, ls_lstm(tape, x, lstm->layers[i]), lstm->dropout, (uint32_t)i);
    return x;
}

static void forward(ls_tape *tape, const void *self)
{
    const char_lstm *lstm = self;
    const ls_lengths window = {.each = lstm->window};
    ls_tensor *features = lstm_features(tape, lstm, ls_ids(tape, window, lstm_inputs));
    ls_softmax_loss(tape, features, lstm->head, ls_ids(tape, window, lstm_targets), lstm->accuracy);
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    char_lstm *lstm = self;
    LS_TRY(lstm_read_vocabulary(lstm, assets));
    const int64_t hidden = ls_integer(settings, "hidden");
    lstm->layer_count = (int)ls_integer(settings, "layers");
    lstm->dropout = (float)ls_real(settings, "dropout");
    for (int i = 0; i < lstm->layer_count; i++)
        lstm->layers[i] = ls_lstm_new(model, (ls_lstm_spec){.name = "lstm",
                                                            .index = i,
                                                            .inputs = i ? hidden : lstm->vocabulary_size,
                                                            .hidden = hidden,
                                                            .one_hot = i == 0,
                                                            .stateful = true});
    lstm->head = ls_dense_layer(model, "fc", hidden, lstm->vocabulary_size);
    lstm->accuracy = ls_metric(model, "accuracy", true);
    ls_stage(model, (ls_stage_spec){.forward = forward});
    return LS_OK;
}

static void release(void *self)
{
    char_lstm *lstm = self;
    ls_corpus_free(lstm->corpus);
    free(lstm->id_of_symbol);
    free(lstm->vocabulary);
}

const ls_recipe ls_char_lstm = {
    .name = "char-lstm",
    .summary = "an LSTM that predicts the next character of a text, for autocompletion",
    .settings = table,
    .size = sizeof(char_lstm),
    .load = lstm_load,
    .build = build,
    .predict = lstm_predict,
    .release = release,
};
