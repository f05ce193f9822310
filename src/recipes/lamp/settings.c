/* The model's flags, and what becomes of upstream's other ones. */
#include <string.h>

#include "base/files.h"
#include "base/settings.h"
#include "recipes/lamp/lamp.h"

#define ALL (LS_FOR_TRAIN | LS_FOR_EVAL | LS_FOR_PREDICT)

enum { FULLEST_BAG = 1024 }; /* words in a row, past which the default is the mlp encoder */

// clang-format off
const ls_setting lamp_settings[] = {
    {"batch", .tiny = "32", .help = "rows in a step, over all workers; an epoch's last batch is left out"},
    {"epochs", .fallback = "50", .tiny = "1", .aliases = "epoch"},
    {"lr", .fallback = "0.0002", .tiny = "0.01"},
    {"optimizer", .aliases = "optim"},
    {"beta2", .fallback = "0.98"},
    {"lr-decay", .fallback = "0"},
    {"lr-step-size", .fallback = "1"},
    {"best-metric", .fallback = "ebf1"},
    {"grain", .tiny = "2", .help = "rows in the smallest share of a batch; auto is 324 / labels, from 1 to 16"},
    {"encoder", LS_CHOICE, .fallback = "auto", .choices = "mlp|graph",
     .help = "one linear map of the features, or attention between the words; auto goes by the data"},
    {"decoder", LS_CHOICE, .fallback = "graph", .choices = "graph|mlp", .help = "messages between labels, or the baseline without them"},
    {"label-mask", LS_CHOICE, .fallback = "prior", .choices = "prior|none|inveye",
     .help = "a label sees those that share a training row with it, all, or only itself"},
    {"enc-transform", LS_TEXT, .fallback = "none", .help = "sum or mean pools the graph encoder's words into one node"},
    {"d-model", LS_INTEGER, .fallback = "512", .tiny = "16", .min = 1, .max = 16384, .help = "the model's width"},
    {"d-inner-hid", LS_INTEGER, .fallback = "512", .tiny = "24", .min = -1, .max = 65536, .help = "the feed-forward width; -1 is twice --d-model"},
    {"n-head", LS_INTEGER, .fallback = "4", .tiny = "2", .min = 1, .max = 256, .help = "attention heads"},
    {"n-head2", LS_INTEGER, .fallback = "0", .min = 0, .max = 256, .help = "heads between the labels; 0 is --n-head"},
    {"d-k", LS_INTEGER, .fallback = "-1", .min = -1, .max = LS_MOST_ATTENDED, .help = "the width of a head's keys; -1 is --d-model / --n-head"},
    {"d-v", LS_INTEGER, .fallback = "-1", .min = -1, .max = LS_MOST_ATTENDED, .help = "the same for its values"},
    {"n-layers-enc", LS_INTEGER, .fallback = "2", .min = 0, .max = LAMP_MAX_LAYERS, .help = "layers of the graph encoder"},
    {"n-layers-dec", LS_INTEGER, .fallback = "auto", .min = 1, .max = LAMP_MAX_LAYERS, .help = "layers of the graph decoder; auto is --n-layers-enc"},
    {"dropout", LS_REAL, .fallback = "0.2", .min = 0, .max = 0.999, .help = "in the graph encoder"},
    {"dec-dropout", LS_REAL, .fallback = "-1", .min = -1, .max = 0.999, .help = "in either decoder; -1 is --dropout"},
    {"int-preds", LS_SWITCH, .fallback = "false", .help = "add a loss after each earlier round of messages"},
    {"int-pred-weight", LS_REAL, .fallback = "0.2", .min = 0, .max = 1e6, .help = "the weight of each such loss"},
    {"no-dec-self-att", LS_SWITCH, .fallback = "false", .help = "no messages between labels"},
    {"no-enc-pos-embedding", LS_SWITCH, .fallback = "auto", .help = "ignore the order of words; auto is yes for features that are 0 or 1"},
    {"standardize", LS_SWITCH, .fallback = "auto", .aliases = "standardise",
     .help = "scale each feature to a mean of 0 and a deviation of 1; auto is yes if a value passes 10"},
    {"br-threshold", LS_REAL, LS_EXPERIMENT, ALL, "auto", .min = 1e-6, .max = 1, .help = "the probability from which a label is said; auto tunes one for each score"},
    {"top-k", LS_INTEGER, LS_RUN, LS_FOR_PREDICT, "auto", .min = 1, .max = INT32_MAX, .help = "labels for each row; auto is those that reach the threshold"},

    {"results-dir", LS_PATH, LS_RUN, .help = "the folder in which a run without --out makes its own"},
    {"name", LS_TEXT, LS_RUN, .help = "added to the name of that run's folder"},

    {"no-cuda", LS_SWITCH, LS_UPSTREAM, ALL},
    {"gpu-id", LS_INTEGER, LS_UPSTREAM, ALL, .min = -1, .max = 1024},
    /* Refused, unless they have upstream's default. */
    {"save-mode", LS_CHOICE, LS_UPSTREAM, .choices = "best|all"},
    {"adj-matrix-lambda", LS_REAL, LS_UPSTREAM},
    {"load-pretrained", LS_SWITCH, LS_UPSTREAM},
    {"test-only", LS_SWITCH, LS_UPSTREAM},
    {"onehot", LS_SWITCH, LS_UPSTREAM},
    /* These change no result, upstream or here. */
    {"test-batch-size", LS_INTEGER, LS_UPSTREAM, LS_FOR_TRAIN | LS_FOR_EVAL},
    {"summarize-data", LS_SWITCH, LS_UPSTREAM}, /* a run always opens with a summary */
    {"multi-gpu", LS_SWITCH, LS_UPSTREAM},
    {"attn-type", LS_TEXT, LS_UPSTREAM},
    {"proj-share-weight", LS_SWITCH, LS_UPSTREAM},
    {"embs-share-weight", LS_SWITCH, LS_UPSTREAM},
    {"loss", LS_TEXT, LS_UPSTREAM},
    {"label-smoothing", LS_REAL, LS_UPSTREAM},
    {"bce-smoothing", LS_REAL, LS_UPSTREAM},
    {"max-encoder-len", LS_INTEGER, LS_UPSTREAM},
    {"max-ar-length", LS_INTEGER, LS_UPSTREAM},
    {"beam-size", LS_INTEGER, LS_UPSTREAM},
    {"graph-conv", LS_SWITCH, LS_UPSTREAM},
    {"thresh1", LS_INTEGER, LS_UPSTREAM},
    {0},
};
// clang-format on

static const char *as_given(const ls_settings *settings, const char *name)
{
    return ls_settings_entry(settings, name)->origin;
}

static ls_status refuse_what_we_lack(const ls_settings *settings)
{
    const struct {
        const char *name;
        bool given;
        const char *instead;
    } flags[] = {
        {"save-mode", ls_text_is(settings, "save-mode", "all"), "--save-every and --keep hold on to more checkpoints"},
        {"adj-matrix-lambda", ls_real(settings, "adj-matrix-lambda") > 0,
         "--label-mask prior takes the graph from the training rows"},
        {"load-pretrained", ls_switch(settings, "load-pretrained"),
         "--init-from RUN starts from a run's weights, and repeating a command resumes it"},
        {"test-only", ls_switch(settings, "test-only"), "`lockstep eval RUN --split test` scores a run"},
        {"onehot", ls_switch(settings, "onehot"), "there is no convolutional encoder for DNA"},
    };
    for (size_t i = 0; i < LS_COUNT(flags); i++)
        if (flags[i].given)
            return LS_FAIL(LS_BAD_INPUT, "%s is not supported; %s", as_given(settings, flags[i].name),
                           flags[i].instead);
    return LS_OK;
}

static void note_what_is_idle(const ls_settings *settings)
{
    for (const ls_setting *row = lamp_settings; row->name; row++) {
        const bool asks_for_more =
            ls_find_in_list("attn-type|loss|label-smoothing|bce-smoothing|graph-conv", row->name, &(size_t){0});
        if (asks_for_more && ls_is_given(settings, row->name))
            ls_say(settings, "Notice: %s has no effect on this model, as in upstream's code.",
                   as_given(settings, row->name));
    }
}

/* Upstream's stand-ins become numbers, so that a run is one experiment however it was asked for. */
static ls_status resolve_sizes(ls_settings *settings)
{
    const int64_t width = ls_integer(settings, "d-model"), heads = ls_integer(settings, "n-head");
    const struct {
        const char *name;
        int64_t stand_in, size;
    } sizes[] = {{"d-inner-hid", -1, 2 * width},
                 {"n-head2", 0, heads},
                 {"d-k", -1, width / heads},
                 {"d-v", -1, width / heads},
                 {"n-layers-dec", 0, ls_integer(settings, "n-layers-enc")}};
    for (size_t i = 0; i < LS_COUNT(sizes); i++) {
        const bool stands_in = ls_integer(settings, sizes[i].name) == sizes[i].stand_in;
        if (stands_in)
            LS_TRY(ls_rewrite(settings, sizes[i].name, json_integer(sizes[i].size)));
        if (ls_integer(settings, sizes[i].name) < 1)
            return LS_FAIL(LS_BAD_INPUT, "--%s %s 0; give it 1 or more", sizes[i].name,
                           stands_in ? "works out at" : "is");
    }
    const double dropout = ls_real(settings, "dec-dropout");
    if (dropout < 0 && dropout != -1)
        return LS_FAIL(LS_BAD_INPUT, "%s must be from 0 to 0.999, or -1", as_given(settings, "dec-dropout"));
    return dropout < 0 ? ls_rewrite(settings, "dec-dropout", json_real(ls_real(settings, "dropout"))) : LS_OK;
}

static ls_status resolve_pooling(ls_settings *settings)
{
    const char *given = ls_text(settings, "enc-transform");
    size_t length;
    const char *pooling = ls_find_in_list("none|sum|mean", *given ? given : "none", &length);
    return pooling ? ls_rewrite(settings, "enc-transform", json_stringn(pooling, length))
                   : LS_FAIL(LS_BAD_INPUT, "--enc-transform takes one of none|sum|mean, not \"%s\"", given);
}

static ls_status name_folder(ls_settings *settings)
{
    const char *parent = ls_text(settings, "results-dir"), *name = ls_text(settings, "name");
    if (ls_is_set(settings, "out") || (!parent && !name))
        return LS_OK;
    if (name && strchr(name, '/'))
        return LS_FAIL(LS_BAD_INPUT, "%s has a slash; name other folders with --results-dir or --out",
                       as_given(settings, "name"));
    ls_path folder = ls_run_path(parent ? parent : "runs", "lamp", ls_text(settings, "data"));
    if (name && *name)
        snprintf(folder.text + strlen(folder.text), sizeof folder.text - strlen(folder.text), ".%s", name);
    return ls_set(settings, "out", folder.text);
}

static ls_status choose_device(ls_settings *settings)
{
    char card[32];
    snprintf(card, sizeof card, "cuda:%ld", ls_integer(settings, "gpu-id"));
    const bool names_card = ls_is_set(settings, "gpu-id") && ls_integer(settings, "gpu-id") >= 0;
    const char *device = ls_switch(settings, "no-cuda") ? "cpu" : names_card ? card : NULL;
    return device && !ls_is_set(settings, "device") ? ls_set(settings, "device", device) : LS_OK;
}

ls_status lamp_translate(ls_settings *settings)
{
    LS_TRY(refuse_what_we_lack(settings));
    LS_TRY(lamp_translate_data(settings));
    LS_TRY(resolve_sizes(settings));
    LS_TRY(resolve_pooling(settings));
    LS_TRY(name_folder(settings));
    note_what_is_idle(settings);
    return choose_device(settings);
}

/* The data decides these two. The settings are the job's own copy, and run.json should hold what was chosen. */
static ls_status resolve_encoder(const lamp *l, ls_settings *settings)
{
    const lamp_schema *schema = &l->data.schema;
    const bool graph_suits_bag =
        (l->graph_decoder || l->pooling != LAMP_NO_POOLING) && schema->most_words <= FULLEST_BAG;
    const bool graph = schema->kind == LAMP_WORDS || (schema->kind == LAMP_BAG && graph_suits_bag);
    if (!ls_is_set(settings, "encoder"))
        LS_TRY(ls_rewrite(settings, "encoder", json_string(graph ? "graph" : "mlp")));
    if (!ls_is_set(settings, "no-enc-pos-embedding"))
        LS_TRY(ls_rewrite(settings, "no-enc-pos-embedding", json_boolean(schema->kind != LAMP_WORDS)));
    return LS_OK;
}

static ls_status check_encoder(const lamp *l)
{
    const lamp_schema *schema = &l->data.schema;
    if (l->graph_encoder && schema->kind == LAMP_NUMBERS)
        return LS_FAIL(LS_BAD_INPUT, "--encoder graph needs words, or features that are all 0 or 1, and this data has "
                                     "other numbers; use --encoder mlp");
    if (!l->graph_encoder && schema->kind == LAMP_WORDS)
        return LS_FAIL(LS_BAD_INPUT,
                       "--encoder mlp needs a vector of numbers, and this data has words; use --encoder graph");
    if (!l->graph_decoder && !lamp_has_one_key(l))
        return LS_FAIL(
            LS_BAD_INPUT,
            "--decoder mlp takes one node, and --encoder graph gives one for each word; add --enc-transform mean%s",
            schema->kind == LAMP_BAG ? ", or use --encoder mlp" : "");
    if (l->graph_encoder && schema->most_words + 2 > LS_MOST_ATTENDED)
        return LS_FAIL(LS_BAD_INPUT, "a row has %ld words, and --encoder graph takes %d at most; %s",
                       schema->most_words, LS_MOST_ATTENDED - 2,
                       schema->kind == LAMP_BAG ? "use --encoder mlp" : "lower --max-seq-len");
    return LS_OK;
}

static ls_status check_attention(const lamp *l)
{
    const int64_t labels = l->data.schema.labels;
    const bool labels_choose =
        l->graph_decoder && (!lamp_has_one_key(l) || (l->labels_attend && l->mask != LAMP_INVEYE));
    if (labels_choose && labels > LS_MOST_ATTENDED)
        return LS_FAIL(
            LS_BAD_INPUT,
            "the data has %ld labels, and attention takes %d at most; use --decoder mlp, or --label-mask inveye%s",
            labels, LS_MOST_ATTENDED, lamp_has_one_key(l) ? "" : " with --enc-transform mean");
    const bool one_head =
        (l->heads == 1 && (l->graph_encoder || l->graph_decoder)) || (l->labels_attend && l->label_heads == 1);
    if (one_head && l->value_width != l->width)
        return LS_FAIL(LS_BAD_INPUT, "a single head has no output matrix, so --d-v must be --d-model, %ld, and not %ld",
                       l->width, l->value_width);
    return LS_OK;
}

ls_status lamp_read_settings(lamp *l, const ls_settings *settings)
{
    l->graph_decoder = ls_text_is(settings, "decoder", "graph");
    l->labels_attend = l->graph_decoder && !ls_switch(settings, "no-dec-self-att");
    l->mask = !l->labels_attend || ls_text_is(settings, "label-mask", "none") ? LAMP_NO_MASK
              : ls_text_is(settings, "label-mask", "prior")                   ? LAMP_PRIOR
                                                                              : LAMP_INVEYE;
    l->pooling = ls_text_is(settings, "enc-transform", "sum")    ? LAMP_SUM
                 : ls_text_is(settings, "enc-transform", "mean") ? LAMP_MEAN
                                                                 : LAMP_NO_POOLING;
    LS_TRY(resolve_encoder(l, (ls_settings *)settings));
    l->graph_encoder = ls_text_is(settings, "encoder", "graph");
    l->has_positions = !ls_switch(settings, "no-enc-pos-embedding");
    l->width = ls_integer(settings, "d-model");
    l->inner_width = ls_integer(settings, "d-inner-hid");
    l->key_width = ls_integer(settings, "d-k");
    l->value_width = ls_integer(settings, "d-v");
    l->heads = ls_integer(settings, "n-head");
    l->label_heads = ls_integer(settings, "n-head2");
    l->encoder_layers = (int)ls_integer(settings, "n-layers-enc");
    l->decoder_layers = (int)ls_integer(settings, "n-layers-dec");
    l->encoder_dropout = (float)ls_real(settings, "dropout");
    l->decoder_dropout = (float)ls_real(settings, "dec-dropout");
    l->intermediate_weight = ls_switch(settings, "int-preds") ? (float)ls_real(settings, "int-pred-weight") : 0;
    LS_TRY(check_encoder(l));
    return check_attention(l);
}
