/* The character LSTM: docs/char-lstm.md. */
#pragma once

#include "base/memory.h"
#include "data/text.h"
#include "lockstep/recipe.h"

enum { LSTM_MAX_LAYERS = 64 };

/* A split of the text, cut into equal streams. Sample i is window i / streams of stream i % streams. */
typedef struct lstm_part {
    int64_t start, streams, windows;
} lstm_part;

typedef struct char_lstm {
    uint32_t *vocabulary; /* code points in ascending order; a character's id is its place here */
    int64_t vocabulary_size;

    ls_corpus *corpus;
    int32_t *id_of_symbol;
    lstm_part parts[3];
    int64_t window;

    const ls_lstm_layer *layers[LSTM_MAX_LAYERS];
    int layer_count, accuracy;
    ls_dense head;
    float dropout;
} char_lstm;

/* data.c */
ls_status lstm_load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data);
ls_status lstm_read_vocabulary(char_lstm *lstm, const ls_assets *assets);
/* -1 for a character outside the vocabulary. */
int32_t lstm_id(const char_lstm *lstm, uint32_t code_point);
void lstm_inputs(const void *self, const ls_sample *sample, int32_t *ids);
void lstm_targets(const void *self, const ls_sample *sample, int32_t *ids);

/* model.c */
ls_tensor *lstm_features(ls_tape *tape, const char_lstm *lstm, ls_tensor *ids);

/* complete.c */
typedef struct lstm_request {
    const int32_t *prompt; /* one id or more */
    int64_t prompt_length;
    int64_t count, max_length, lines, sample_top_k;
    float temperature;
    bool greedy_first;
    uint64_t seed;
} lstm_request;

typedef struct lstm_completion {
    uint32_t *text;
    int64_t length, lines;
    double log_probability;
    bool done;
} lstm_completion;

/* Gives up to `count` different completions, which live in `arena`. */
ls_status lstm_complete(const char_lstm *lstm, ls_session *session, const lstm_request *request, ls_arena *arena,
                        lstm_completion **completions, int64_t *found);

/* predict.c */
ls_status lstm_predict(void *self, const ls_settings *settings, ls_session *session, FILE *out);
