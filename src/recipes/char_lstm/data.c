/* The vocabulary, and the text cut into streams and windows. */
#include <stdlib.h>
#include <string.h>

#include "data/utf8.h"
#include "recipes/char_lstm/char_lstm.h"

enum { ROWS_IN_A_GRAIN = 256, MOST_SKIPPED_PERCENT = 5, EXAMPLES = 8 };

static int ascending(const void *a, const void *b)
{
    const uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

int32_t lstm_id(const char_lstm *lstm, uint32_t code_point)
{
    const uint32_t *found =
        bsearch(&code_point, lstm->vocabulary, (size_t)lstm->vocabulary_size, sizeof code_point, ascending);
    return found ? (int32_t)(found - lstm->vocabulary) : -1;
}

ls_status lstm_read_vocabulary(char_lstm *lstm, const ls_assets *assets)
{
    const char *text = ls_asset(assets, "vocabulary");
    if (lstm->vocabulary)
        return LS_OK;
    if (!text || !*text)
        return LS_FAIL(LS_BAD_INPUT, "the run's assets.json has no vocabulary");
    LS_TRY(ls_utf8_decode_all(&lstm->vocabulary, &lstm->vocabulary_size, text, "the vocabulary"));
    for (int64_t i = 1; i < lstm->vocabulary_size; i++)
        if (lstm->vocabulary[i - 1] >= lstm->vocabulary[i])
            return LS_FAIL(LS_BAD_INPUT, "the vocabulary in the run's assets.json is not in code point order");
    return LS_OK;
}

static ls_status make_vocabulary(const ls_corpus *corpus, ls_assets *assets)
{
    const size_t count = (size_t)corpus->alphabet_size;
    uint32_t *sorted = malloc(count * sizeof *sorted);
    if (!sorted)
        return LS_OUT_OF_MEMORY();
    qsort(memcpy(sorted, corpus->alphabet, count * sizeof *sorted), count, sizeof *sorted, ascending);
    char *text = ls_utf8_encode(sorted, corpus->alphabet_size);
    const ls_status status = text ? ls_asset_put(assets, "vocabulary", text) : LS_OUT_OF_MEMORY();
    free(text);
    free(sorted);
    return status;
}

/* A model that comes from another run keeps its vocabulary, and skips other characters as it does in a prompt. */
static ls_status match_vocabulary(char_lstm *lstm, const ls_settings *settings, ls_assets *assets)
{
    ls_corpus *corpus = lstm->corpus;
    if (!ls_asset(assets, "vocabulary"))
        LS_TRY(make_vocabulary(corpus, assets));
    LS_TRY(lstm_read_vocabulary(lstm, assets));
    lstm->id_of_symbol = malloc((size_t)corpus->alphabet_size * sizeof *lstm->id_of_symbol);
    if (!lstm->id_of_symbol)
        return LS_OUT_OF_MEMORY();
    char examples[EXAMPLES * 12] = "";
    for (int32_t symbol = 0, unknown = 0; symbol < corpus->alphabet_size; symbol++) {
        lstm->id_of_symbol[symbol] = lstm_id(lstm, corpus->alphabet[symbol]);
        if (lstm->id_of_symbol[symbol] < 0 && unknown++ < EXAMPLES)
            sprintf(examples + strlen(examples), " U+%04X", corpus->alphabet[symbol]);
    }
    if (!*examples)
        return LS_OK;
    const int64_t read = corpus->length;
    ls_corpus_filter(corpus, lstm->id_of_symbol);
    const int64_t skipped = read - corpus->length;
    if (skipped * 100 > read * MOST_SKIPPED_PERCENT)
        return LS_FAIL(LS_BAD_INPUT,
                       "%ld of the %ld characters of %s are outside the model's vocabulary (such as%s), and only "
                       "%d%% may be skipped. Train a new model on this text",
                       skipped, read, ls_text(settings, "data"), examples, MOST_SKIPPED_PERCENT);
    ls_say(settings, "Notice: skipping %ld character%s outside the model's vocabulary, such as%s.", skipped,
           ls_plural(skipped), examples);
    return LS_OK;
}

/* Each input needs a character after it as its target. A short held-out part makes do with fewer streams. */
static lstm_part cut(int64_t start, int64_t length, int64_t streams, int64_t window)
{
    const int64_t windows = ls_max(length - 1, 0) / window;
    streams = ls_min(streams, windows);
    return (lstm_part){start, streams, streams ? windows / streams : 0};
}

static int64_t training_length(int64_t length, double held_out)
{
    return (int64_t)((double)length * (1 - held_out));
}

static ls_status refuse_short_text(const char_lstm *lstm, const ls_settings *settings)
{
    const int64_t streams = ls_integer(settings, "batch"), window = lstm->window, length = lstm->corpus->length;
    const double held_out = ls_real(settings, "val-frac");
    const int64_t fitting = lstm->parts[LS_TRAIN].streams;
    if (fitting == streams)
        return LS_FAIL(LS_BAD_INPUT,
                       "%s is too short to validate on: --val-frac %g leaves %ld of its %ld characters, and one window "
                       "needs %ld. Lower --seq-len, raise --val-frac, or set it to 0",
                       ls_text(settings, "data"), held_out, length - training_length(length, held_out), length,
                       window + 1);
    int64_t needed = (int64_t)((double)(streams * window + 1) / (1 - held_out)) - 1;
    while (training_length(needed, held_out) <= streams * window)
        needed++;
    char advice[64] = "Lower --batch and --seq-len";
    if (fitting)
        snprintf(advice, sizeof advice, "Lower --batch to %ld, or lower --seq-len", fitting);
    return LS_FAIL(LS_BAD_INPUT,
                   "%s is too short for one batch: it has %ld characters, and --batch %ld with --seq-len %ld needs %ld "
                   "(%g%% of them for validation). %s",
                   ls_text(settings, "data"), length, streams, window, needed, held_out * 100, advice);
}

static ls_status cut_splits(char_lstm *lstm, const ls_settings *settings, bool foreign)
{
    const int64_t length = lstm->corpus->length, streams = ls_integer(settings, "batch"), window = lstm->window;
    const int64_t training = training_length(length, ls_real(settings, "val-frac"));
    lstm->parts[LS_TRAIN] = cut(0, training, streams, window);
    lstm->parts[LS_VALID] = cut(training, length - training, streams, window);
    if (foreign) {
        lstm->parts[LS_TEST] = cut(0, length, streams, window);
        return lstm->parts[LS_TEST].windows
                   ? LS_OK
                   : LS_FAIL(LS_BAD_INPUT,
                             "%s is too short to score: it has %ld characters that the model knows, and "
                             "one window needs %ld",
                             ls_text(settings, "data"), length, window + 1);
    }
    const bool validates = lstm->parts[LS_VALID].windows || ls_real(settings, "val-frac") == 0;
    return lstm->parts[LS_TRAIN].streams == streams && validates ? LS_OK : refuse_short_text(lstm, settings);
}

static int64_t window_length(const void *self, const ls_sample *sample)
{
    return ((const char_lstm *)self)->window;
}

ls_status lstm_load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    char_lstm *lstm = self;
    if (!ls_is_set(settings, "data"))
        return LS_FAIL(LS_BAD_INPUT, "char-lstm needs --data: a UTF-8 text file, or a folder of them");
    LS_TRY(ls_corpus_read(&lstm->corpus, ls_text(settings, "data")));
    const int64_t read = lstm->corpus->length;
    data->fingerprint = ls_corpus_fingerprint(lstm->corpus);
    LS_TRY(match_vocabulary(lstm, settings, assets));
    lstm->window = ls_integer(settings, "seq-len");
    LS_TRY(cut_splits(lstm, settings, data->trained_on && data->trained_on != data->fingerprint));
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++) {
        data->samples[split] = lstm->parts[split].streams * lstm->parts[split].windows;
        data->batch[split] = lstm->parts[split].streams;
    }
    data->grain = ls_max(1, ROWS_IN_A_GRAIN / lstm->window);
    data->bytes = read * (ls_corpus_is_wide(lstm->corpus) ? 2 : 1);
    data->in_order = true;
    data->terms = window_length;
    snprintf(data->summary, sizeof data->summary, "%ld characters in %ld file%s, vocabulary of %ld", read,
             lstm->corpus->files, ls_plural(lstm->corpus->files), lstm->vocabulary_size);
    return LS_OK;
}

static void read_window(const char_lstm *lstm, const ls_sample *sample, int64_t ahead, int32_t *ids)
{
    const lstm_part *part = &lstm->parts[sample->split];
    const int64_t stream = sample->index % part->streams, window = sample->index / part->streams;
    const int64_t start = part->start + (stream * part->windows + window) * lstm->window + ahead;
    for (int64_t t = 0; t < lstm->window; t++)
        ids[t] = lstm->id_of_symbol[ls_corpus_at(lstm->corpus, start + t)];
}

void lstm_inputs(const void *self, const ls_sample *sample, int32_t *ids)
{
    read_window(self, sample, 0, ids);
}

void lstm_targets(const void *self, const ls_sample *sample, int32_t *ids)
{
    read_window(self, sample, 1, ids);
}
