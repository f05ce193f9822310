/* KGAT's settings and weights, its phases, and the loss on interactions. */
#include "recipes/recommend/kgat.h"

#include <math.h>

#include "base/settings.h"

enum { GRAIN = 256, EVALUATION_GRAIN = 64, WIDEST = 4096 };

// clang-format off
static const ls_setting table[] = {
    {"batch", .tiny = "88"},
    {"epochs", .tiny = "2"},
    {"lr", .tiny = "0.01"},
    {"grain", .tiny = "8", .help = "interactions or triples in the smallest share of a batch; auto is 256"},
    {"embedding-size", LS_INTEGER, .fallback = "64", .tiny = "12", .min = 1, .max = WIDEST, .help = "of users and entities"},
    {"kg-embedding-size", LS_INTEGER, .fallback = "64", .tiny = "8", .min = 1, .max = WIDEST, .help = "of relations"},
    {"layers", LS_STRUCTURE, .fallback = "[64]", .tiny = "[12, 8]", .help = "each graph layer's width, as in [64,32,16]"},
    {"mess-dropout", LS_REAL, .fallback = "0.1", .min = 0, .max = 0.999, .help = "dropout on each layer's output"},
    {"reg-weight", LS_REAL, .fallback = "1e-5", .min = 0, .max = 1e6, .help = "of the norms of a batch's vectors"},
    {"aggregator-type", LS_CHOICE, .fallback = "bi", .choices = "bi|gcn|graphsage", .help = "how a node joins its neighbours' sum"},
    {0},
};


static const int32_t *places_of(const ls_sample *sample) { return ((const kgat_plan *)sample->plan)->triples[sample->position]; }
static void fill_user(const void *self, const ls_sample *sample, int32_t *id) { *id = places_of(sample)[0]; }
static void fill_item(const void *self, const ls_sample *sample, int32_t *id) { *id = places_of(sample)[1]; }
static void fill_other(const void *self, const ls_sample *sample, int32_t *id) { *id = places_of(sample)[2]; }
// clang-format on

static void learn_interactions(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    const ls_shared *vectors = k->training.rows[k->depth];
    const ls_lengths one_row = {.each = 1};
    ls_tensor *user = ls_embedding(tape, ls_ids(tape, one_row, fill_user), vectors);
    ls_tensor *item = ls_embedding(tape, ls_ids(tape, one_row, fill_item), vectors);
    ls_tensor *other = ls_embedding(tape, ls_ids(tape, one_row, fill_other), vectors);
    ls_loss(tape, ls_activate(tape, ls_dot(tape, user, ls_subtract(tape, other, item)), LS_SOFTPLUS));
}

static void regularise_interactions(ls_tape *tape, const void *self)
{
    kgat_regularise(tape, self, ((const kgat *)self)->training.squares);
}

static void fill_asking_user(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = rec_query_of(self, sample).user;
}

static ls_tensor *encode(ls_tape *tape, const void *self)
{
    const kgat *k = self;
    return ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, fill_asking_user), k->whole.rows[k->depth]);
}

static void first_attention(const void *self, float *weights)
{
    const kgat *k = self;
    rec_graph_even_weights(&k->graph, k->relation_counts, weights);
}

static ls_status read_settings(kgat *k, const ls_settings *settings)
{
    const json_t *layers = ls_structure(settings, "layers");
    k->depth = (int)ls_min((int64_t)json_array_size(layers), KGAT_MAX_LAYERS + 1);
    k->widths[0] = ls_integer(settings, "embedding-size");
    bool fits = k->depth >= 1 && k->depth <= KGAT_MAX_LAYERS;
    for (int i = 0; fits && i < k->depth; i++) {
        k->widths[i + 1] = json_integer_value(json_array_get(layers, (size_t)i));
        fits = k->widths[i + 1] >= 1 && k->widths[i + 1] <= WIDEST;
    }
    k->aggregator = ls_text_is(settings, "aggregator-type", "bi")    ? KGAT_BI
                    : ls_text_is(settings, "aggregator-type", "gcn") ? KGAT_GCN
                                                                     : KGAT_GRAPHSAGE;
    k->dropout = (float)ls_real(settings, "mess-dropout");
    k->regulariser = (float)ls_real(settings, "reg-weight");
    k->batch = ls_integer(settings, "batch");
    k->relation_width = ls_integer(settings, "kg-embedding-size");
    return fits ? LS_OK
                : LS_FAIL(LS_BAD_INPUT, "layers takes 1 to %d widths from 1 to %d, as in [64,32,16]", KGAT_MAX_LAYERS,
                          WIDEST);
}

static ls_init xavier(int64_t rows, int64_t cols)
{
    return (ls_init){LS_NORMAL, sqrtf(2 / (float)(rows + cols))};
}

static const ls_shared *matrix(ls_model *model, const char *name, int64_t rows, int64_t cols)
{
    return ls_weight(model, name, rows, cols, xavier(rows, cols));
}

static ls_dense dense(const kgat *k, ls_model *model, int layer, const char *suffix)
{
    char name[64];
    const int64_t inputs = k->widths[layer] * (k->aggregator == KGAT_GRAPHSAGE ? 2 : 1), outputs = k->widths[layer + 1];
    snprintf(name, sizeof name, "aggregator_layers.%d.W%s", layer, suffix);
    return ls_dense_with(model, name, inputs, outputs, xavier(inputs, outputs), (ls_init){LS_CONSTANT, 0});
}

static void declare_weights(kgat *k, ls_model *model)
{
    const rec_sizes sizes = k->common.sizes;

    k->users = matrix(model, "user_embedding.weight", sizes.users, k->widths[0]);
    k->entities = matrix(model, "entity_embedding.weight", sizes.entities, k->widths[0]);
    k->relations = matrix(model, "relation_embedding.weight", sizes.relations, k->relation_width);
    k->projections = matrix(model, "trans_w.weight", sizes.relations, k->widths[0] * k->relation_width);
    for (int i = 0; i < k->depth; i++) {
        k->first[i] = dense(k, model, i, k->aggregator == KGAT_BI ? "1" : "");
        if (k->aggregator == KGAT_BI)
            k->second[i] = dense(k, model, i, "2");
    }
}

static ls_status build_graph(kgat *k)
{
    k->relation_counts = ls_arena_zeroed(&k->common.arena, k->common.sizes.relations * (int64_t)sizeof(int32_t));
    return k->relation_counts ? rec_graph_build(&k->graph, &k->common.catalogue, &k->common.arena) : LS_OUT_OF_MEMORY();
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    kgat *k = self;
    LS_TRY(read_settings(k, settings));
    LS_TRY(rec_recall_catalogue(&k->common, REC_KNOWLEDGE, settings, assets));
    if (!k->graph.nodes)
        LS_TRY(build_graph(k));
    declare_weights(k, model);

    ls_phase(model,
             (ls_phase_spec){LS_TRAINING, "interactions", .plan = kgat_make_plan, .plan_bytes = kgat_plan_bytes(k)});
    kgat_add_tower(k, &k->training, model);
    ls_stage(model, (ls_stage_spec){learn_interactions});
    ls_stage(model, (ls_stage_spec){regularise_interactions, .items = 1});
    kgat_add_triple_phase(k, model);

    ls_phase(model, (ls_phase_spec){LS_PREPARING});
    k->whole.attention = kgat_add_attention(k, model);
    k->training.attention = ls_epoch_state(model, "attention", k->whole.attention, first_attention);
    kgat_add_tower(k, &k->whole, model);
    k->common.items.weight = ls_shared_rows(model, k->whole.rows[k->depth], k->graph.users, k->common.sizes.items);
    k->common.encode = encode;
    return rec_add_evaluation(&k->common, settings, model, EVALUATION_GRAIN);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    kgat *k = self;
    LS_TRY(read_settings(k, settings));
    data->grain = GRAIN;
    LS_TRY(rec_open(&k->common, REC_KNOWLEDGE, settings, assets, data));
    LS_TRY(build_graph(k));
    data->bytes += k->common.arena.used;
    return kgat_check_strangers(k);
}

static ls_status translate(ls_settings *settings)
{
    json_t *layers = ls_structure(settings, "layers");
    if (json_is_integer(layers))
        LS_TRY(ls_rewrite(settings, "layers", json_pack("[O]", layers)));
    return rec_translate(settings, REC_KNOWLEDGE);
}

const ls_recipe ls_kgat = {
    .name = "kgat",
    .summary = "a graph network that recommends from interactions and a knowledge graph",
    .settings = table,
    .size = sizeof(kgat),
    .load = load,
    .build = build,
    .predict = rec_predict,
    .release = rec_close,
    .translate = translate,
    .attach = rec_attach,
    .more_settings = rec_settings,
};
