/* Reads the files, makes the splits, and says what was cut. */
#include <stdlib.h>

#include "base/machine.h"
#include "base/shell.h"
#include "data/roles.h"
#include "data/utf8.h"
#include "recipes/t5/loading/loading.h"

#define KIND_ASSET "t5-data"
#define TABLES "questions about tables"

static void finish(t5_loading *l)
{
    for (int thread = 0; thread < l->out->store_count; thread++)
        t5_encoder_free(&l->encoders[thread]);
    for (int32_t id = 1; l->tables && id < l->table_paths->count; id++)
        t5_table_free(&l->tables[id]);
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        free(l->rows[split].at);
    if (l->team)
        ls_team_free(l->team);
    ls_names_free(l->table_paths);
    free(l->encoders);
    free(l->tables);
}

static ls_status read_files(t5_loading *l)
{
    LS_TRY(t5_locate(l));
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        if (*l->files[split].text)
            LS_TRY(t5_read_rows(l, split));
    l->out->about_tables = l->table_paths->count > 1;
    return LS_OK;
}

/* Of the texts alone: the form of the files, the tokens and the seed play no part. */
static uint64_t fingerprint_of(const t5_loading *l)
{
    uint64_t hash = 0;
    for (const t5_rows *rows = l->rows; rows < l->rows + LS_COUNT(l->rows); rows++) {
        hash = ls_fingerprint(&rows->count, sizeof rows->count, hash);
        for (int64_t i = 0; i < rows->count; i++) {
            const t5_row *row = &rows->at[i];
            hash = ls_fingerprint(row->input, strlen(row->input), hash);
            hash = ls_fingerprint(row->target, strlen(row->target), hash);
            hash = ls_fingerprint(&l->tables[row->table].fingerprint, sizeof hash, hash);
        }
    }
    return hash;
}

/* Both parts keep the file's order. */
static ls_status cut_validation(t5_loading *l)
{
    t5_rows *train = &l->rows[LS_TRAIN], *valid = &l->rows[LS_VALID];
    const int64_t rows = train->count;
    const ls_holdout holdout =
        ls_hold_out(rows, ls_real(l->settings, "val-frac"), (uint64_t)ls_integer(l->settings, "seed"));
    if (!(valid->at = calloc((size_t)holdout.held + 1, sizeof *valid->at)))
        return LS_OUT_OF_MEMORY();
    train->count = 0;
    for (int64_t i = 0; i < rows; i++) {
        t5_rows *part = ls_is_held_out(holdout, i) ? valid : train;
        part->at[part->count++] = train->at[i];
    }
    return LS_OK;
}

static void hold_out_all(t5_loading *l)
{
    l->rows[LS_TEST] = l->rows[LS_TRAIN];
    l->rows[LS_TRAIN] = (t5_rows){0};
}

static void keep_first_rows(t5_loading *l)
{
    static const char *const limits[] = {
        [LS_TRAIN] = "max-train-samples", [LS_VALID] = "max-eval-samples", [LS_TEST] = "max-predict-samples"};
    for (ls_split split = LS_TRAIN; split <= LS_TEST; split++)
        if (ls_integer(l->settings, limits[split]))
            l->rows[split].count = ls_min(l->rows[split].count, ls_integer(l->settings, limits[split]));
}

static void describe_losses(char *out, size_t size, const t5_loading *l, const t5_losses *losses)
{
    const int64_t *n = losses->of, *count = l->out->count, all = count[LS_TRAIN] + count[LS_VALID] + count[LS_TEST];
    snprintf(out, size, "Cut:     %ld of %ld input%s at %ld tokens", n[T5_CUT_INPUTS], all, ls_plural(all),
             ls_integer(l->settings, "input-max-length"));
    if (!l->predicting)
        snprintf(out + strlen(out), size - strlen(out), ", and %ld target%s at %ld", n[T5_CUT_TARGETS],
                 ls_plural(n[T5_CUT_TARGETS]), ls_integer(l->settings, "generation-max-length"));
    if (l->out->about_tables)
        snprintf(out + strlen(out), size - strlen(out), "; %ld question%s lost rows of a table, to fit %ld",
                 n[T5_CUT_TABLES], ls_plural(n[T5_CUT_TABLES]), ls_integer(l->settings, "table-max-length"));
    if (n[T5_UNKNOWN_TARGETS] && !l->predicting)
        snprintf(out + strlen(out), size - strlen(out),
                 "\nNotice: the tokenizer lacks a character of %ld target%s, which no answer can then match; see "
                 "--added-tokens.",
                 n[T5_UNKNOWN_TARGETS], ls_plural(n[T5_UNKNOWN_TARGETS]));
    if (n[T5_EMPTY_TEXTS])
        snprintf(out + strlen(out), size - strlen(out), "\nNotice: the input or the target is empty in %ld example%s.",
                 n[T5_EMPTY_TEXTS], ls_plural(n[T5_EMPTY_TEXTS]));
}

static void summarise(ls_dataset *data, const t5_loading *l, bool cut)
{
    const t5_examples *examples = l->out;
    char kind[64] = "pairs of texts";
    if (examples->about_tables)
        snprintf(kind, sizeof kind, "questions about %d table%s", l->table_paths->count - 1,
                 ls_plural(l->table_paths->count - 1));
    memcpy(data->samples, examples->count, sizeof data->samples);
    data->bytes = examples->arena.used;
    for (int thread = 0; thread < examples->store_count; thread++)
        data->bytes += examples->stores[thread].used;
    snprintf(data->summary, sizeof data->summary, "%.80s: %s; %ld for training, %ld for validation%s, %ld for the test",
             basename(l->files[LS_TRAIN].text), kind, data->samples[LS_TRAIN], data->samples[LS_VALID],
             cut ? " (cut by the seed)" : "", data->samples[LS_TEST]);
}

/* The first example, if it makes a short line. */
static void suggest_prediction(ls_dataset *data, const t5_loading *l)
{
    const t5_row *row = l->rows[l->rows[LS_VALID].count ? LS_VALID : LS_TRAIN].at;
    const ls_path table = ls_shell_word(ls_name(l->table_paths, row->table));
    bool plain = strlen(row->input) < sizeof data->next;
    for (const char *at = row->input; plain && *at; at++)
        plain = (uint8_t)*at >= ' ';
    if (!plain || snprintf(data->next, sizeof data->next, "--prompt=%s%s%s", ls_shell_word(row->input).text,
                           row->table ? " --table=" : "", row->table ? table.text : "") >= (int)sizeof data->next)
        snprintf(data->next, sizeof data->next, "--prompt TEXT%s", row->table ? " --table FILE" : "");
}

static ls_status load(t5_loading *l, t5_source *source, ls_assets *assets, ls_dataset *data)
{
    LS_TRY(read_files(l));
    LS_TRY(t5_read_tables(l, data->cores));
    if (!source->tokenizer)
        LS_TRY(t5_source_open(source, l->settings, assets, assets));
    data->fingerprint = fingerprint_of(l);
    const bool scored_whole = data->trained_on && l->alone && data->fingerprint != data->trained_on;
    const bool cut = !scored_whole && !l->rows[LS_VALID].count;
    if (scored_whole)
        hold_out_all(l);
    if (cut)
        LS_TRY(cut_validation(l));
    keep_first_rows(l);
    t5_losses losses = {0};
    LS_TRY(t5_make_examples(l, source->tokenizer, &losses));
    summarise(data, l, cut);
    describe_losses(data->remarks, sizeof data->remarks, l, &losses);
    if (data->trained_on)
        return LS_OK;
    t5_note_missing_splits(l);
    suggest_prediction(data, l);
    return ls_asset_put(assets, KIND_ASSET, l->out->about_tables ? TABLES : "pairs of texts");
}

ls_status t5_examples_load(t5_examples *out, t5_source *source, const ls_settings *settings, ls_assets *assets,
                           ls_dataset *data)
{
    *out = (t5_examples){0};
    t5_loading l = {settings, out, .table_paths = ls_names_new()};
    const ls_status status = l.table_paths ? load(&l, source, assets, data) : LS_OUT_OF_MEMORY();
    finish(&l);
    return status;
}

static ls_status read_request(t5_loading *l)
{
    const char *prompt = ls_text(l->settings, "prompt"), *table = ls_text(l->settings, "table");
    const bool has_data = ls_is_set(l->settings, "data");
    if (!prompt && (table || !has_data))
        return LS_FAIL(LS_BAD_INPUT, "%s",
                       table ? "give the question about that table with --prompt"
                             : "give an input with --prompt, or a file of them with --data");
    if (prompt && has_data)
        return LS_FAIL(LS_BAD_INPUT, "give --prompt or --data, and not both; a prompt's table goes in --table");
    if (!prompt) {
        LS_TRY(read_files(l));
        if (ls_is_folder(ls_text(l->settings, "data")))
            ls_say(l->settings, "Rows:    %s", l->files[LS_TRAIN].text);
        return LS_OK;
    }
    if (!ls_is_utf8(prompt))
        return LS_FAIL(LS_BAD_INPUT, "--prompt is not UTF-8");
    l->out->about_tables = table;
    return t5_add_row(l, &l->rows[LS_TRAIN], (t5_row){.input = prompt, .context = table}, table);
}

static ls_status ask(t5_loading *l, const t5_tokenizer *tokenizer, const ls_assets *assets)
{
    LS_TRY(read_request(l));
    const int64_t cores = ls_is_set(l->settings, "cores") ? ls_integer(l->settings, "cores") : ls_machine_limits().cpus;
    LS_TRY(t5_read_tables(l, (int)ls_min(cores, l->rows[LS_TRAIN].count)));
    hold_out_all(l);
    t5_losses losses = {0};
    LS_TRY(t5_make_examples(l, tokenizer, &losses));
    const char *kind = ls_asset(assets, KIND_ASSET);
    if (kind && strcmp(kind, TABLES) == 0 && !l->out->about_tables)
        ls_say(l->settings, "Notice: this model was trained on " TABLES "; name a question's table with --table.");
    char cuts[512];
    describe_losses(cuts, sizeof cuts, l, &losses);
    if (losses.of[T5_CUT_INPUTS] || losses.of[T5_CUT_TABLES])
        ls_say(l->settings, "%s", cuts);
    return LS_OK;
}

ls_status t5_examples_ask(t5_examples *out, const t5_tokenizer *tokenizer, const ls_settings *settings,
                          const ls_assets *assets)
{
    *out = (t5_examples){0};
    t5_loading l = {settings, out, .predicting = true, .table_paths = ls_names_new()};
    const ls_status status = l.table_paths ? ask(&l, tokenizer, assets) : LS_OUT_OF_MEMORY();
    finish(&l);
    return status;
}

void t5_examples_free(t5_examples *examples)
{
    for (int thread = 0; thread < examples->store_count; thread++)
        ls_arena_free(&examples->stores[thread]);
    free(examples->stores);
    ls_arena_free(&examples->arena);
    *examples = (t5_examples){0};
}
