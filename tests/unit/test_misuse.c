/* A recipe's mistakes are refused in words, and where possible before the run's folder exists. */
#include <string.h>

#include "support.h"

enum { WIDTH = 4, SAMPLES = 8 };

typedef enum mistake {
    NO_MISTAKE,
    TWIN_WEIGHTS,
    TWIN_METRICS,
    EMPTY_WEIGHT,
    UNEVEN_SHARED_SUM,
    RESULT_WITHOUT_STAGE,
    NO_STAGE,
    UNFINISHED_RESULT,
    NO_EMIT,
    SECOND_EMIT,
    GATHERING_MANY_ROWS,
    ID_TOO_HIGH,
    NEGATIVE_ID,
    IDS_FOR_VALUES,
    WRONG_COLUMNS,
    WRONG_ROWS,
    CERTAIN_DROPOUT,
    UNDECLARED_METRIC,
    MISTAKES,
    ID_TOO_HIGH_LATER,
} mistake;

static const char *const messages[MISTAKES] = {
    [TWIN_WEIGHTS] = "two weights are named table",
    [TWIN_METRICS] = "two metrics are named loss",
    [EMPTY_WEIGHT] = "empty would be 0 x 4",
    [UNEVEN_SHARED_SUM] = "the shapes of table and narrow.weight do not match",
    [RESULT_WITHOUT_STAGE] = "comes after its ls_stage",
    [NO_STAGE] = "one ls_stage",
    [UNFINISHED_RESULT] = "stage 0 cannot read stage 0's gathered rows",
    [NO_EMIT] = "stage 0 must call ls_emit",
    [SECOND_EMIT] = "ls_emit was called twice",
    [GATHERING_MANY_ROWS] = "one row for each item",
    [ID_TOO_HIGH] = "the id 4 is outside 0 to 3",
    [NEGATIVE_ID] = "the id -1 is outside 0 to 3",
    [IDS_FOR_VALUES] = "ls_pool needs a tensor of values",
    [WRONG_COLUMNS] = "the input has 4 columns, but narrow.weight takes 3",
    [WRONG_ROWS] = "ls_add: its tensors differ in the rows",
    [CERTAIN_DROPOUT] = "a probability in [0, 1)",
    [UNDECLARED_METRIC] = "1 is not a number from ls_metric",
};

typedef struct clumsy {
    mistake mistake;
    const ls_shared *table, *rows;
    ls_dense narrow;
} clumsy;

static void fill_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    const mistake m = ((const clumsy *)self)->mistake;
    const bool too_high = m == ID_TOO_HIGH || (m == ID_TOO_HIGH_LATER && sample->step == 2 && sample->position == 5);
    ids[0] = m == NEGATIVE_ID ? -1 : 0;
    ids[1] = too_high ? WIDTH : WIDTH - 1;
}

static void forward(ls_tape *tape, const void *self)
{
    const clumsy *c = self;
    const mistake m = c->mistake;
    ls_tensor *ids = ls_ids(tape, (ls_lengths){.each = 2}, fill_ids);
    ls_tensor *x = ls_embedding(tape, ids, m == UNFINISHED_RESULT ? c->rows : c->table);
    ls_tensor *pooled = ls_pool(tape, m == IDS_FOR_VALUES ? ids : x);
    x = ls_dropout(tape, ls_add(tape, x, m == WRONG_ROWS ? pooled : x), m == CERTAIN_DROPOUT ? 1 : 0.5F, 0);
    ls_softmax_loss(tape, x, m == WRONG_COLUMNS ? c->narrow : (ls_dense){c->table}, ids, m == UNDECLARED_METRIC);
    if (m != NO_EMIT)
        ls_emit(tape, m == GATHERING_MANY_ROWS ? x : pooled, c->rows);
    if (m == SECOND_EMIT)
        ls_emit(tape, pooled, c->rows);
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES}, .grain = 2};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    clumsy *c = self;
    const mistake m = c->mistake = (mistake)ls_integer(settings, "mistake");
    const ls_init init = {LS_UNIFORM, 1};
    c->table = ls_weight(model, "table", WIDTH, WIDTH, init);
    c->narrow = ls_dense_layer(model, "narrow", WIDTH - 1, WIDTH);
    if (m == TWIN_WEIGHTS)
        ls_vector(model, "table", WIDTH, init);
    if (m == TWIN_METRICS)
        ls_metric(model, "loss", false);
    if (m == EMPTY_WEIGHT) /* a later call gets NULL, and the first error is the one reported */
        ls_shared_transpose(model, ls_weight(model, "empty", 0, WIDTH, init));
    if (m == UNEVEN_SHARED_SUM)
        ls_shared_add(model, c->table, c->narrow.weight);
    if (m == RESULT_WITHOUT_STAGE)
        ls_summed(model, WIDTH);
    if (m != NO_STAGE) {
        ls_stage(model, (ls_stage_spec){forward});
        c->rows = ls_gathered(model, WIDTH);
    }
    return LS_OK;
}

static finished_run train_with(mistake m)
{
    static const ls_setting table[] = {{"mistake", LS_INTEGER, .fallback = "0", .help = "which to make"}, {0}};
    static const ls_recipe recipe = {"clumsy", "", table, sizeof(clumsy), load, build};
    char pairs[64];
    snprintf(pairs, sizeof pairs, "steps=3 workers=3 mistake=%d", m);
    return try_training(&recipe, scratch_path(), pairs);
}

static void the_recipe_is_otherwise_sound(void **state)
{
    assert_ok(train_with(NO_MISTAKE).status);
}

static void mistakes_are_refused_before_any_work(void **state)
{
    for (mistake m = NO_MISTAKE + 1; m < MISTAKES; m++) {
        const finished_run run = train_with(m);
        assert_error_mentions(messages[m]);
        assert_int_equal(run.status, LS_BAD_INPUT);
        assert_false(ls_exists(run.folder.text));
    }
}

static void a_workers_later_error_reaches_the_caller(void **state)
{
    ls_set_error("no error");
    assert_int_equal(train_with(ID_TOO_HIGH_LATER).status, LS_FAILED);
    assert_error_mentions(messages[ID_TOO_HIGH]);
}

/* The mistakes that take one line. Each run makes the one whose turn it is, and notes the words that it expects. */
static struct {
    int turn;
    const char *words;
} slip;

enum { WITH_OPS = 0, WITH_PHASES = 1000, WITH_RESULTS = 2000, WITH_TWINS = 3000, WITH_LOSSES = 4000 };

#define SLIP(expected, ...) (slip.turn == turn++ ? (slip.words = (expected), (void)(__VA_ARGS__)) : (void)0)

typedef struct careless {
    const ls_shared *table, *narrow, *first_rows, *prepared, *state, *from_state;
    ls_dense norm;
    int metric;
    const ls_batch_norm_layer *batch_norm;
    const ls_conv *conv;
} careless;

static void fill_zeros(const void *self, const ls_sample *sample, int32_t *ids)
{
    ids[0] = ids[1] = 0;
}

static void fill_last(const void *self, const ls_sample *sample, int32_t *id)
{
    *id = WIDTH - 1;
}

static void fill_too_many(const void *self, const ls_sample *sample, int32_t *ids)
{
    memset(ids, 0, (LS_MOST_ATTENDED + 1) * sizeof *ids);
}

static int64_t no_rows(const void *self, const ls_sample *sample)
{
    return 0;
}

static void fill_nothing(const void *self, const ls_sample *sample, float *rows) {}

static void first_state(const void *self, float *values)
{
    memset(values, 0, WIDTH * WIDTH * sizeof *values);
}

static int64_t count_one(const void *plan, int stage)
{
    return 1;
}

static int64_t plan_nothing(const void *self, const ls_sample *first, const int64_t *indices, int64_t count, void *plan)
{
    return count;
}

static ls_tensor *last_row(ls_tape *tape, const ls_shared *table)
{
    return ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = 1}, fill_last), table);
}

static ls_tensor *do_nothing(ls_tape *tape, ls_tensor *x, const void *context)
{
    return x;
}

static ls_tensor *add_a_loss(ls_tape *tape, ls_tensor *x, const void *context)
{
    ls_loss(tape, ls_dot(tape, x, x));
    return ls_scale(tape, x, 2);
}

static ls_tensor *forgotten(ls_tape *tape, ls_tensor *x, ls_dense norm)
{
    ls_tensor *y = ls_residual_norm(tape, x, x, (ls_residual_spec){.norm = norm, .epsilon = 1});
    ls_forget(tape, y);
    return y;
}

static void slip_with_ops(ls_tape *tape, const void *self)
{
    const careless *c = self;
    ls_tensor *ids = ls_ids(tape, (ls_lengths){.each = 2}, fill_zeros),
              *id = ls_ids(tape, (ls_lengths){.each = 1}, fill_last);
    ls_tensor *x = ls_embedding(tape, ids, c->table), *thin = ls_embedding(tape, ids, c->narrow),
              *one = last_row(tape, c->table);
    ls_tensor *many =
        ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = LS_MOST_ATTENDED + 1}, fill_too_many), c->table);
    ls_tensor *none = ls_input(tape, (ls_lengths){.of = no_rows}, WIDTH, fill_nothing);
    ls_tensor *ranking = ls_rank(tape, one, (ls_rank_spec){{c->table}, 2});
    const ls_attention_spec one_head = {1};
    int turn = WITH_OPS;
    const int32_t labels[WIDTH] = {0, 1, 2, 3};
    SLIP("ls_vote needs a result of ls_rank", ls_vote(tape, one, (ls_vote_spec){labels, WIDTH, 4, 1}, 1));
    SLIP("a label for each item", ls_vote(tape, ranking, (ls_vote_spec){labels, WIDTH - 1, 4, 1}, 1));
    SLIP("the label 3 is outside 0 to 2", ls_vote(tape, ranking, (ls_vote_spec){labels, WIDTH, 3, 1}, 1));
    SLIP("a temperature above 0", ls_vote(tape, ranking, (ls_vote_spec){labels, WIDTH, 4}, 1));
    SLIP("ls_embedding_bag needs a tensor of ids", ls_embedding_bag(tape, x, c->table, NULL));
    SLIP("ls_embedding_bag was given NULL", ls_embedding_bag(tape, ids, NULL, NULL));
    SLIP("the id 3 is outside 0 to 1", ls_embedding_bag(tape, id, c->narrow, NULL));
    SLIP("differ in the rows", ls_embedding_bag(tape, id, c->table, x));
    SLIP("one column that needs no gradient", ls_embedding_bag(tape, ids, c->table, ls_dot(tape, x, x)));
    SLIP("ls_embedding_dot was given NULL", ls_embedding_dot(tape, ids, c->table, ids, NULL));
    SLIP("ls_embedding_dot needs a tensor of ids", ls_embedding_dot(tape, ids, c->table, x, c->table));
    SLIP("the id 3 is outside 0 to 1", ls_embedding_dot(tape, id, c->narrow, id, c->table));
    SLIP("differ in the rows", ls_embedding_dot(tape, ids, c->table, id, c->table));
    SLIP("its tables have 4 and 3 columns", ls_embedding_dot(tape, ids, c->table, ids, c->narrow));
    SLIP("ls_transform needs a tensor of ids", ls_transform(tape, x, NULL, c->table));
    SLIP("differ in the rows", ls_transform(tape, x, id, c->table));
    SLIP("no matrix of 3 rows", ls_transform(tape, thin, ids, c->table));
    SLIP("ls_layer_norm was given NULL", ls_layer_norm(tape, x, (ls_dense){c->norm.weight}, 1));
    SLIP("a weight and a bias of 3 values", ls_layer_norm(tape, thin, c->norm, 1));
    SLIP("an epsilon above 0", ls_layer_norm(tape, x, c->norm, 0));
    SLIP("ls_attention needs a tensor of values", ls_attention(tape, x, NULL, x, one_head));
    SLIP("differ in the rows", ls_attention(tape, x, x, one, one_head));
    SLIP("keys of one width", ls_attention(tape, thin, x, x, one_head));
    SLIP("the heads divide", ls_attention(tape, x, x, x, (ls_attention_spec){0}));
    SLIP("the heads divide", ls_attention(tape, x, x, x, (ls_attention_spec){3}));
    SLIP("a probability in [0, 1)", ls_attention(tape, x, x, x, (ls_attention_spec){1, 1}));
    SLIP("2 queries and 4097 keys", ls_attention(tape, x, many, many, one_head));
    SLIP("4097 queries and 2 keys", ls_attention(tape, many, x, x, one_head));
    SLIP("2 queries and 0 keys", ls_attention(tape, x, none, none, one_head));
    SLIP("the heads divide", ls_attention(tape, x, x, thin, (ls_attention_spec){2}));
    SLIP("and the mask 1 and 2", ls_attention(tape, x, x, x, (ls_attention_spec){1, .mask = {(uint32_t[]){1}, 1, 2}}));
    const ls_tiled_spec plain = {1, 1};
    SLIP("ls_tiled_attention needs a tensor of values", ls_tiled_attention(tape, x, x, ids, plain));
    SLIP("ls_tiled_attention: its tensors differ in the rows", ls_tiled_attention(tape, x, x, one, plain));
    SLIP("ls_tiled_attention: its tensors have 4 and 3 columns", ls_tiled_attention(tape, x, x, thin, plain));
    SLIP("queries and keys of one width", ls_tiled_attention(tape, thin, x, x, plain));
    SLIP("which the heads divide", ls_tiled_attention(tape, x, x, x, (ls_tiled_spec){3, 1}));
    SLIP("which the heads divide", ls_tiled_attention(tape, x, x, x, (ls_tiled_spec){0, 1}));
    SLIP("a scale above 0", ls_tiled_attention(tape, x, x, x, (ls_tiled_spec){1}));
    SLIP("a probability in [0, 1)", ls_tiled_attention(tape, x, x, x, (ls_tiled_spec){1, 1, .dropout = 1}));
    SLIP("queries and no key", ls_tiled_attention(tape, x, none, none, plain));
    SLIP("has 4 columns for 2 heads", ls_tiled_attention(tape, x, x, x, (ls_tiled_spec){2, 1, .bias = {c->table, 9}}));
    SLIP("4 buckets cannot reach a distance of 1",
         ls_tiled_attention(tape, x, x, x, (ls_tiled_spec){4, 1, .bias = {c->table, 1}}));
    SLIP("ls_residual_norm: its tensors have 4 and 3 columns",
         ls_residual_norm(tape, x, thin, (ls_residual_spec){.norm = c->norm, .epsilon = 1}));
    SLIP("ls_residual_norm takes a probability", ls_residual_norm(tape, x, x, (ls_residual_spec){.dropout = 1}));
    SLIP("ls_residual_norm was given NULL", ls_residual_norm(tape, x, x, (ls_residual_spec){.epsilon = 1}));
    SLIP("ls_convolve needs a tensor of values", ls_convolve(tape, ids, c->conv));
    SLIP("ls_convolve was given NULL", ls_convolve(tape, x, NULL));
    SLIP("for conv.weight, each sample needs 1 x 2 rows of 4 columns", ls_convolve(tape, thin, c->conv));
    SLIP("for conv.weight, each sample needs 1 x 2 rows of 4 columns", ls_convolve(tape, one, c->conv));
    SLIP("ls_batch_norm needs a tensor of values", ls_batch_norm(tape, ids, c->batch_norm));
    SLIP("ls_batch_norm was given NULL", ls_batch_norm(tape, x, NULL));
    SLIP("the input has 3 columns, but batch.weight has 4", ls_batch_norm(tape, thin, c->batch_norm));
    SLIP("a grain needs two rows or more", ls_batch_norm(tape, none, c->batch_norm));
    SLIP("moves batch.running_mean twice", ls_batch_norm(tape, ls_batch_norm(tape, x, c->batch_norm), c->batch_norm));
    SLIP("ls_batch_norm_relu needs a tensor of values", ls_batch_norm_relu(tape, x, c->batch_norm, ids));
    SLIP("ls_batch_norm_relu: its tensors have 4 and 3 columns", ls_batch_norm_relu(tape, x, c->batch_norm, thin));
    SLIP("a sample of 2 rows is no image of 2 x 2", ls_max_pool(tape, x, 2, 2));
    SLIP("is no image of 0 x 0", ls_max_pool(tape, none, 0, 0));
    SLIP("ls_pool needs a tensor of values", ls_pool(tape, forgotten(tape, x, c->norm)));
    SLIP("ls_rms_norm needs a weight of 3 values", ls_rms_norm(tape, thin, c->norm.weight, 1));
    SLIP("ls_residual needs a tensor of values", ls_residual(tape, ids, x, (ls_dropped_layer){c->table}));
    SLIP("ls_relu_hidden takes a probability", ls_relu_hidden(tape, x, (ls_dropped_layer){c->table, 1}));
    SLIP("ls_gated_hidden was given NULL", ls_gated_hidden(tape, x, (ls_dropped_layer){c->table}, NULL, LS_SWISH));
    SLIP("ls_vocabulary_loss: the input has 3 columns", ls_vocabulary_loss(tape, thin, c->table, ids));
    SLIP("ls_block needs a tensor, a function", ls_block(tape, x, NULL, NULL, 0));
    SLIP("ls_block needs a new tensor", ls_block(tape, x, do_nothing, NULL, 0));
    SLIP("a loss or a metric cannot be inside an ls_block", ls_block(tape, x, add_a_loss, NULL, 0));
    SLIP("ls_linear_relu needs a tensor of values", ls_linear_relu(tape, ids, (ls_dense){c->table}));
    SLIP("ls_repeat needs one row for each sample", ls_repeat(tape, x, (ls_lengths){.each = 2}));
    SLIP("must need no gradient", ls_blend(tape, x, x));
    SLIP("a row for each of the weights' 4 columns", ls_blend(tape, none, x));
    SLIP("do not make rows of 3", ls_reshape(tape, x, 3));
    SLIP("no ls_activation", ls_activate(tape, x, (ls_activation)(LS_GELU_TANH + 1)));
    SLIP("ls_subtract: its tensors have 4 and 3 columns", ls_subtract(tape, x, thin));
    SLIP("ls_multiply: its tensors have 4 and 3 columns", ls_multiply(tape, x, thin));
    SLIP("differ in the rows", ls_multiply(tape, x, ls_dot(tape, one, one)));
    SLIP("ls_dot: its tensors have 4 and 3 columns", ls_dot(tape, x, thin));
    SLIP("ls_concat: its tensors differ in the rows", ls_concat(tape, x, one));
    SLIP("ls_log_sum_exp needs one column, not 4", ls_log_sum_exp(tape, x));
    SLIP("ls_take needs a tensor of ids", ls_take(tape, x, x));
    SLIP("must ascend", ls_take(tape, x, ids));
    SLIP("among its 2 rows", ls_take(tape, x, id));
    SLIP("ls_loss needs one column, not 4", ls_loss(tape, x));
    SLIP("ls_loss needs a tensor of values", ls_loss(tape, NULL));
    SLIP("ls_rank was given NULL", ls_rank(tape, one, (ls_rank_spec){.k = 1}));
    SLIP("one row of 4 values for each sample", ls_rank(tape, x, (ls_rank_spec){{c->table}, 1}));
    SLIP("a bias for each item", ls_rank(tape, one, (ls_rank_spec){{c->table, c->narrow}, 1}));
    SLIP("from 1 to 4096 items, not 0", ls_rank(tape, one, (ls_rank_spec){{c->table}}));
    SLIP("ls_rank needs a tensor of ids", ls_rank(tape, one, (ls_rank_spec){{c->table}, 1, x}));
    SLIP("needs a result of ls_rank", ls_measure_ranking(tape, one, ids, LS_HIT, 1, c->metric));
    SLIP("with k items or more", ls_measure_ranking(tape, ranking, ids, LS_HIT, 3, c->metric));
    SLIP("needs a tensor of ids", ls_measure_ranking(tape, ranking, NULL, LS_HIT, 1, c->metric));
    SLIP("no ls_ranking_metric",
         ls_measure_ranking(tape, ranking, ids, (ls_ranking_metric)(LS_PRECISION + 1), 1, c->metric));
    SLIP("9 is not a number from ls_metric", ls_measure_ranking(tape, ranking, ids, LS_HIT, 1, 9));
    SLIP("stage 0 cannot read stage 1's", last_row(tape, c->prepared));
    ls_loss(tape, ls_dot(tape, one, last_row(tape, c->from_state)));
    ls_emit(tape, one, c->first_rows);
}

static void slip_in_preparing(ls_tape *tape, const void *self)
{
    const careless *c = self;
    int turn = WITH_RESULTS;
    SLIP("stage 1 cannot read stage 0's", last_row(tape, c->first_rows));
    SLIP("only training can read held", last_row(tape, c->state));
    ls_emit(tape, last_row(tape, c->table), c->prepared);
}

static void slip_in_evaluating(ls_tape *tape, const void *self)
{
    const careless *c = self;
    int turn = WITH_RESULTS + 2;
    SLIP("only training can read table (with an addend)", last_row(tape, c->from_state));
    ls_tensor *x = last_row(tape, c->prepared);
    ls_measure(tape, ls_dot(tape, x, x), c->metric);
}

static ls_status load_with_validation(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES, SAMPLES}, .grain = 2};
    return LS_OK;
}

static ls_status slip_with_phases(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    careless *c = self;
    const ls_stage_spec preparing = {slip_in_preparing, .items = WIDTH};
    int turn = WITH_PHASES;
    c->table = ls_weight(model, "table", WIDTH, WIDTH, (ls_init){LS_UNIFORM, 1});
    c->narrow = ls_weight(model, "narrow", 2, WIDTH - 1, (ls_init){LS_UNIFORM, 1});
    c->norm = ls_norm_layer(model, "norm", WIDTH);
    c->conv = ls_conv_layer(model, (ls_conv_spec){"conv", WIDTH, 1, 3, 1, 1, 2});
    SLIP("needs a name", ls_conv_layer(model, (ls_conv_spec){NULL, 1, 1, 1, 1, 1, 1}));
    SLIP("a kernel of 1, 3, 5 or 7", ls_conv_layer(model, (ls_conv_spec){"other", 1, 1, 2, 1, 1, 1}));
    SLIP("a stride of 1 or 2", ls_conv_layer(model, (ls_conv_spec){"other", 1, 1, 3, 0, 1, 1}));
    SLIP("from 1 to 16384", ls_conv_layer(model, (ls_conv_spec){"other", 1, 1, 3, 1}));
    SLIP("from 1 to 16384", ls_conv_layer(model, (ls_conv_spec){"other", INT64_MAX, 1, 3, 1, 1, 1}));
    SLIP("a tensor holds from 1 to 2^31 - 1", ls_conv_layer(model, (ls_conv_spec){"other", 16384, 16384, 3, 1, 1, 1}));
    c->batch_norm = ls_batch_norm_new(model, "batch", WIDTH);
    SLIP("two weights are named batch.running_mean", ls_batch_norm_with(model, "batch", c->norm));
    SLIP("a weight and a bias of one length", ls_batch_norm_with(model, "other", (ls_dense){c->table, c->table}));
    SLIP("other.weight would be 1 x -1", ls_batch_norm_new(model, "other", -1));
    SLIP("other.weight would be 1 x 0", ls_norm_layer(model, "other", 0));
    SLIP("was given NULL", ls_dense_with(model, NULL, 1, 1, (ls_init){0}, (ls_init){0}));
    SLIP("ls_shared_rows was given NULL", ls_shared_rows(model, NULL, 0, 1));
    SLIP("the rows 3 to 4", ls_shared_rows(model, c->table, 3, 2));
    SLIP("the rows -1 to 0", ls_shared_rows(model, c->table, -1, 2));
    SLIP("those of training, then", ls_phase(model, (ls_phase_spec){LS_PREPARING}));
    SLIP("no negative size", ls_phase(model, (ls_phase_spec){.samples = -1}));
    SLIP("a phase with a plan", ls_stage(model, (ls_stage_spec){slip_with_ops, .items = 1, .count = count_one}));
    ls_stage(model, (ls_stage_spec){slip_with_ops});
    c->first_rows = ls_gathered(model, WIDTH);
    SLIP("does not always have the rows", ls_shared_rows(model, c->first_rows, 0, 1));
    SLIP("a stage that prepares", ls_epoch_state(model, "early", c->first_rows, first_state));
    SLIP("each ls_phase needs an ls_stage", ls_phase(model, (ls_phase_spec){LS_TRAINING}));
    SLIP("no plan for a phase that prepares", ls_phase(model, (ls_phase_spec){LS_PREPARING, .plan = plan_nothing}));
    ls_phase(model, (ls_phase_spec){LS_PREPARING});
    SLIP("a stage that prepares needs `items`", ls_stage(model, (ls_stage_spec){slip_in_preparing}));
    ls_stage(model, preparing);
    c->prepared = ls_gathered(model, WIDTH);
    c->state = ls_epoch_state(model, "held", c->prepared, first_state);
    c->from_state = ls_shared_add(model, c->table, c->state);
    SLIP("ls_epoch_state was given NULL", ls_epoch_state(model, "other", c->prepared, NULL));
    SLIP("a stage that prepares", ls_epoch_state(model, "other", c->table, first_state));
    SLIP("which prepares gathers", ls_linear_probe(model, (ls_probe_spec){c->first_rows, (int32_t[WIDTH]){0}, 1, 1}));
    SLIP("needs an epoch", ls_linear_probe(model, (ls_probe_spec){c->prepared, (int32_t[WIDTH]){0}, 1}));
    SLIP("the label 2 is outside", ls_linear_probe(model, (ls_probe_spec){c->prepared, (int32_t[WIDTH]){0, 2}, 2, 1}));
    SLIP("two states are named held", ls_epoch_state(model, "held", c->prepared, first_state));
    SLIP("those of training, then", ls_phase(model, (ls_phase_spec){LS_TRAINING}));
    SLIP("those of training, then", ls_phase(model, (ls_phase_spec){LS_PREPARING}));
    if (slip.turn == turn++) {
        slip.words = "only training can read"; /* since the first phase then evaluates */
        c->metric = ls_metric(model, "score", true);
        return LS_OK;
    }
    ls_phase(model, (ls_phase_spec){LS_EVALUATING});
    ls_stage(model, (ls_stage_spec){slip_in_evaluating});
    SLIP("a stage that prepares", ls_epoch_state(model, "late", ls_summed(model, WIDTH), first_state));
    if (slip.turn == turn)
        slip.words = "needs an ls_metric";
    else
        c->metric = ls_metric(model, "score", true);
    return LS_OK;
}

typedef struct contrasting {
    const ls_shared *table, *copy, *narrow, *keys, *queue;
    const ls_nt_xent_layer *nt_xent;
} contrasting;

static void slip_with_nt_xent(ls_tape *tape, const void *self)
{
    const contrasting *c = self;
    ls_tensor *x = last_row(tape, c->table);
    int turn = WITH_LOSSES;
    SLIP("ls_unit_rows needs a tensor of values", ls_unit_rows(tape, NULL));
    SLIP("ls_nt_xent needs a tensor of values", ls_nt_xent(tape, NULL, c->nt_xent));
    SLIP("the layer that follows the running stage", ls_nt_xent(tape, x, NULL));
    SLIP("one row of 4 columns", ls_nt_xent(tape, last_row(tape, c->narrow), c->nt_xent));
    SLIP("one row of 4 columns", ls_nt_xent(tape, ls_repeat(tape, x, (ls_lengths){.each = 2}), c->nt_xent));
    ls_nt_xent(tape, x, c->nt_xent);
}

static void emit_keys(ls_tape *tape, const void *self)
{
    const contrasting *c = self;
    ls_emit(tape, last_row(tape, c->copy), c->keys);
}

static void slip_with_info_nce(ls_tape *tape, const void *self)
{
    const contrasting *c = self;
    ls_tensor *x = last_row(tape, c->table);
    int turn = WITH_LOSSES + 5;
    SLIP("the layer that follows the running stage", ls_nt_xent(tape, x, c->nt_xent));
    SLIP("ls_info_nce was given NULL", ls_info_nce(tape, x, c->keys, NULL, 1));
    SLIP("ls_info_nce needs a tensor of values", ls_info_nce(tape, NULL, c->keys, c->queue, 1));
    SLIP("they must be constants", ls_info_nce(tape, x, c->keys, c->table, 1));
    SLIP("needs gathered keys", ls_info_nce(tape, x, c->copy, c->queue, 1));
    SLIP("the columns of the keys", ls_info_nce(tape, last_row(tape, c->narrow), c->keys, c->queue, 1));
    SLIP("a temperature of 1e-6 or more", ls_info_nce(tape, x, c->keys, c->queue, 0));
    ls_info_nce(tape, x, c->keys, c->queue, 1);
}

static ls_status slip_with_twins(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    contrasting *c = self;
    const ls_init init = {LS_UNIFORM, 1};
    int turn = WITH_TWINS;
    c->table = ls_weight(model, "table", WIDTH, WIDTH, init);
    c->narrow = ls_weight(model, "narrow", WIDTH, WIDTH - 1, init);
    ls_metric(model, "score", true);
    SLIP("follows a stage of two views", ls_nt_xent_new(model, WIDTH, 1));
    SLIP("comes after an ls_momentum_begin", ls_momentum_end(model));
    SLIP("a momentum from 0 to 1", ls_momentum_begin(model, "key.", 2));
    ls_momentum_begin(model, "key.", 0.5);
    SLIP("does not nest", ls_momentum_begin(model, "other.", 0.5));
    SLIP("copy of other needs an earlier weight", ls_weight(model, "other", WIDTH, WIDTH, init));
    SLIP("of that name and shape", ls_weight(model, "table", WIDTH, 1, init));
    c->copy = ls_weight(model, "table", WIDTH, WIDTH, init);
    SLIP("two states are named key.table", ls_weight(model, "table", WIDTH, WIDTH, init));
    ls_momentum_end(model);
    SLIP("needs an ls_momentum_end", ls_momentum_begin(model, "key.", 0.5));
    SLIP("numbered from 0 to 1023", ls_stage(model, (ls_stage_spec){emit_keys, .first_view = 1024}));
    SLIP("one of `items` has none", ls_stage(model, (ls_stage_spec){emit_keys, .items = 1, .by_view = true}));
    SLIP("a stateful layer cannot use", ls_lstm_new(model, (ls_lstm_spec){"lstm", 0, 1, 1, .stateful = true}));
    ls_stage(model, (ls_stage_spec){slip_with_nt_xent, 2, .by_view = true});
    SLIP("a temperature of 1e-6 or more", ls_nt_xent_new(model, WIDTH, 0));
    SLIP("needs a column or more", ls_nt_xent_new(model, 0, 1));
    c->nt_xent = ls_nt_xent_new(model, WIDTH, 1);
    ls_stage(model, (ls_stage_spec){emit_keys, .no_gradient = true});
    SLIP("follows a stage of two views", ls_nt_xent_new(model, WIDTH, 1));
    c->keys = ls_gathered(model, WIDTH);
    SLIP("what a training stage gathers", ls_key_queue(model, "queue", c->table, 3));
    SLIP("queue would be 0 x 4", ls_key_queue(model, "queue", c->keys, 0));
    c->queue = ls_key_queue(model, "queue", c->keys, 3);
    SLIP("one view each, or two `by_view`", ls_stage(model, (ls_stage_spec){slip_with_info_nce, 2, .by_view = true}));
    ls_stage(model, (ls_stage_spec){slip_with_info_nce});
    return LS_OK;
}

/* Each list ends with a run that makes no mistake, and must succeed. */
static void slips_are_refused_before_any_work(void **state)
{
    static const ls_setting no_settings[] = {{0}};
    static const ls_recipe recipe = {"careless",      "", no_settings, sizeof(careless), load_with_validation,
                                     slip_with_phases};
    static const ls_recipe twins = {"contrasting", "", no_settings, sizeof(contrasting), load, slip_with_twins};
    for (int first = WITH_OPS; first <= WITH_LOSSES; first += WITH_PHASES)
        for (slip.turn = first;; slip.turn++) {
            slip.words = NULL;
            const finished_run run = try_training(first < WITH_TWINS ? &recipe : &twins, scratch_path(),
                                                  "epochs=1 workers=1 best-metric=score");
            if (!slip.words) {
                assert_ok(run.status);
                assert_true(slip.turn > first);
                break;
            }
            if (run.status != LS_BAD_INPUT || ls_exists(run.folder.text))
                fail_msg("mistake %d was not refused in time with \"%s\"", slip.turn, slip.words);
            assert_error_mentions(slip.words);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_recipe_is_otherwise_sound),
        cmocka_unit_test(mistakes_are_refused_before_any_work),
        cmocka_unit_test(a_workers_later_error_reaches_the_caller),
        cmocka_unit_test(slips_are_refused_before_any_work),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
