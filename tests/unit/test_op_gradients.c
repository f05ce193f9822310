/* One small model for each op on ragged samples, beside the same model in double. */
#include <math.h>

#include "gradient_check.h"

enum { SAMPLES = 8, LONGEST = 5, IDS = 7, WIDTH = 6, HEADS = 2, OUTPUTS = 4, SITE = 3, THREE = 3 };
#define DROPOUT 0.25F
#define EPSILON 0.01F

/* A grain is two samples, and one of the grains has no rows at all. */
static int64_t length(const void *self, const ls_sample *sample)
{
    static const int64_t lengths[SAMPLES] = {3, 1, 0, 0, LONGEST, 0, 2, 4};
    return lengths[sample->index];
}

static int32_t id_at(int64_t sample, int64_t row)
{
    return (int32_t)((sample + row * row * 3) % IDS);
}

static float share_at(int64_t sample, int64_t row)
{
    return (float)(sample - 3 * row + 1) / 8;
}

static void fill_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < length(self, sample); row++)
        ids[row] = id_at(sample->index, row);
}

static void fill_other_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < length(self, sample); row++)
        ids[row] = id_at(sample->index + 2, row / 2);
}

static void fill_shares(const void *self, const ls_sample *sample, float *shares)
{
    for (int64_t row = 0; row < length(self, sample); row++)
        shares[row] = share_at(sample->index, row);
}

static int64_t odd_rows(const void *self, const ls_sample *sample)
{
    return length(self, sample) / 2;
}

static void fill_odd_rows(const void *self, const ls_sample *sample, int32_t *places)
{
    for (int32_t i = 0; i < odd_rows(self, sample); i++)
        places[i] = 2 * i + 1;
}

static void fill_three_ids(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < THREE; row++)
        ids[row] = id_at(sample->index, row);
}

static void fill_three_shares(const void *self, const ls_sample *sample, float *shares)
{
    for (int64_t i = 0; i < THREE * length(self, sample); i++)
        shares[i] = share_at(sample->index, i);
}

static const uint32_t allowed[THREE] = {0x1, 0x6, 0x5};

typedef enum op {
    BAG,
    WEIGHTED_BAG,
    TRANSFORM,
    NORM,
    FRESH_NORM,
    RMS_NORM,
    ATTENTION,
    ATTENTION_TO_ITSELF,
    MASKED_ATTENTION,
    RESIDUAL,
    PROJECTED_RESIDUAL,
    LINEAR_RELU,
    REPEAT,
    BLEND,
    RESHAPE,
    TAKE,
    MULTIPLY,
    MULTIPLY_BY_COLUMN,
    SQUARE,
    SUBTRACT,
    SUBTRACT_ITSELF,
    DOT,
    DOT_ITSELF,
    EMBEDDING_DOT,
    CONCAT,
    CONCAT_ITSELF,
    LOG_SUM_EXP,
    SHARED_ROWS,
    SWISH,
    LEAKY_RELU,
    SOFTPLUS,
    EXP,
    GELU_TANH,
    INVERSE_ROOT,
    OPS
} op;

static op tested;

static int64_t result_cols(void)
{
    static const int64_t cols[OPS] = {[TRANSFORM] = OUTPUTS,
                                      [DOT] = 1,
                                      [DOT_ITSELF] = 1,
                                      [EMBEDDING_DOT] = 1,
                                      [LOG_SUM_EXP] = 1,
                                      [INVERSE_ROOT] = 1,
                                      [CONCAT] = WIDTH + 1,
                                      [CONCAT_ITSELF] = 2 * WIDTH,
                                      [MASKED_ATTENTION] = 2 * WIDTH,
                                      [RESHAPE] = THREE};
    return cols[tested] ? cols[tested] : WIDTH;
}

typedef struct tables {
    const ls_shared *x, *y, *column, *matrices, *early_rows, *late_rows;
    ls_dense norm, square, probe;
} tables;

static enum { NOT_THIS_TEST, KEEPING, FORGETTING } lifetime;

static void fill_sevens(const void *self, const ls_sample *sample, float *rows)
{
    for (int64_t i = 0; i < length(self, sample) * WIDTH; i++)
        rows[i] = 7;
}

/* The input takes over the memory of x for good, so an op that kept its address would read sevens. */
static ls_tensor *read_and_forget(ls_tape *tape, const tables *t, ls_tensor *first, ls_tensor *change)
{
    ls_tensor *x =
        ls_residual_norm(tape, first, change, (ls_residual_spec){t->square, DROPOUT, SITE, t->norm, EPSILON});
    ls_tensor *normalised = ls_layer_norm(tape, x, t->norm, EPSILON);
    ls_tensor *attended = ls_attention(tape, x, x, x, (ls_attention_spec){HEADS});
    ls_tensor *projected = ls_linear(tape, x, t->square);
    if (lifetime == FORGETTING)
        ls_forget(tape, x);
    ls_tensor *sevens = ls_input(tape, (ls_lengths){.of = length}, WIDTH, fill_sevens);
    ls_tensor *sum = ls_add(tape, sevens, projected);
    return ls_add(tape, ls_multiply(tape, normalised, attended), sum);
}

static ls_tensor *apply(ls_tape *tape, const tables *t)
{
    const ls_lengths rows = {.of = length};
    ls_tensor *ids = ls_ids(tape, rows, fill_ids), *odd = ls_ids(tape, (ls_lengths){.of = odd_rows}, fill_odd_rows);
    ls_tensor *x = ls_embedding(tape, ids, t->x), *y = ls_embedding(tape, ids, t->y);
    ls_tensor *column = ls_embedding(tape, ids, t->column);
    ls_tensor *three = ls_embedding(tape, ls_ids(tape, (ls_lengths){.each = THREE}, fill_three_ids), t->x);
    if (lifetime != NOT_THIS_TEST)
        return read_and_forget(tape, t, x, y);
    switch (tested) {
    case BAG:
        return ls_embedding_bag(tape, ids, t->x, NULL);
    case WEIGHTED_BAG:
        return ls_embedding_bag(tape, ids, t->x, ls_input(tape, rows, 1, fill_shares));
    case TRANSFORM:
        return ls_transform(tape, x, ids, t->matrices);
    case NORM:
    case FRESH_NORM:
        return ls_layer_norm(tape, x, t->norm, EPSILON);
    case RMS_NORM:
        return ls_rms_norm(tape, x, t->norm.weight, EPSILON);
    case ATTENTION:
        return ls_attention(tape, ls_take(tape, y, odd), x, y, (ls_attention_spec){HEADS, DROPOUT, SITE});
    case ATTENTION_TO_ITSELF:
        return ls_attention(tape, x, x, x, (ls_attention_spec){HEADS});
    case MASKED_ATTENTION:
        return ls_attention(tape, three, three, ls_concat(tape, three, three),
                            (ls_attention_spec){HEADS, .mask = {allowed, THREE, THREE}});
    case RESIDUAL:
        return ls_residual_norm(tape, x, y, (ls_residual_spec){.norm = t->norm, .epsilon = EPSILON});
    case PROJECTED_RESIDUAL:
        return ls_residual_norm(tape, x, x, (ls_residual_spec){t->square, DROPOUT, SITE, t->norm, EPSILON});
    case LINEAR_RELU:
        return ls_linear_relu(tape, x, t->square);
    case REPEAT:
        return ls_multiply(tape, ls_repeat(tape, ls_pool(tape, three), rows), y);
    case BLEND:
        return ls_blend(tape, ls_input(tape, rows, THREE, fill_three_shares), three);
    case RESHAPE:
        return ls_reshape(tape, x, THREE);
    case TAKE:
        return ls_take(tape, x, odd);
    case MULTIPLY:
        return ls_multiply(tape, x, y);
    case MULTIPLY_BY_COLUMN:
        return ls_multiply(tape, x, column);
    case SQUARE:
        return ls_multiply(tape, x, x);
    case SUBTRACT:
        return ls_subtract(tape, x, y);
    case SUBTRACT_ITSELF:
        return ls_add(tape, ls_subtract(tape, x, x), y);
    case DOT:
        return ls_dot(tape, x, y);
    case DOT_ITSELF:
        return ls_dot(tape, x, x);
    case EMBEDDING_DOT:
        return ls_embedding_dot(tape, ids, t->x, ls_ids(tape, rows, fill_other_ids), t->y);
    case CONCAT:
        return ls_concat(tape, column, x);
    case CONCAT_ITSELF:
        return ls_concat(tape, x, x);
    case LOG_SUM_EXP:
        return ls_log_sum_exp(tape, column);
    case SHARED_ROWS:
        return ls_multiply(tape, ls_add(tape, ls_embedding(tape, ids, t->early_rows), y),
                           ls_embedding(tape, ids, t->late_rows));
    case SWISH:
        return ls_activate(tape, x, LS_SWISH);
    case LEAKY_RELU:
        return ls_activate(tape, x, LS_LEAKY_RELU);
    case SOFTPLUS:
        return ls_activate(tape, x, LS_SOFTPLUS);
    case GELU_TANH:
        return ls_activate(tape, x, LS_GELU_TANH);
    case EXP:
        return ls_activate(tape, x, LS_EXP);
    default:
        return ls_activate(tape, ls_dot(tape, x, x), LS_INVERSE_ROOT);
    }
}

/* The tanh gives each row a gradient of its own. */
static void forward(ls_tape *tape, const void *self)
{
    const tables *t = self;
    ls_loss(tape, ls_activate(tape, ls_linear(tape, apply(tape, t), t->probe), LS_TANH));
}

static ls_status load(void *self, const ls_settings *settings, ls_assets *assets, ls_dataset *data)
{
    *data = (ls_dataset){.samples = {SAMPLES}, .grain = 2, .in_order = true};
    return LS_OK;
}

static ls_status build(void *self, const ls_settings *settings, const ls_assets *assets, ls_model *model)
{
    tables *t = self;
    const ls_init init = {LS_UNIFORM, 1};
    t->x = ls_weight(model, "x", IDS, WIDTH, init);
    t->y = ls_weight(model, "y", IDS + 3, WIDTH, init);
    t->early_rows = ls_shared_rows(model, t->y, 1, IDS);
    t->late_rows = ls_shared_rows(model, ls_shared_rows(model, t->y, 2, IDS + 1), 1, IDS);
    t->column = ls_weight(model, "column", IDS, 1, init);
    t->matrices = ls_weight(model, "matrices", IDS, WIDTH * OUTPUTS, init);
    if (tested == FRESH_NORM)
        t->norm = ls_norm_layer(model, "norm", WIDTH);
    else
        t->norm = (ls_dense){ls_vector(model, "norm.weight", WIDTH, init), ls_vector(model, "norm.bias", WIDTH, init)};
    t->square = ls_dense_with(model, "square", WIDTH, WIDTH, init, init);
    t->probe.weight = ls_weight(model, "probe", 1, result_cols(), (ls_init){LS_UNIFORM, 0.5F});
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static double dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static double normalised(const double *x, int64_t col)
{
    double mean = 0;
    for (int i = 0; i < WIDTH; i++)
        mean += x[i] / WIDTH;
    return (x[col] - mean) / sqrt(dot(x, x, WIDTH) / WIDTH - mean * mean + EPSILON);
}

static double attended(const weights *w, int64_t sample, int64_t row, int64_t col)
{
    const int64_t width = WIDTH / HEADS, head = col / width;
    const bool plain = tested == ATTENTION_TO_ITSELF;
    const double *keys = weight_named(w, "x"), *values = weight_named(w, plain ? "x" : "y");
    const double *query = values + id_at(sample, plain ? row : 2 * row + 1) * WIDTH + head * width;
    const ls_address address = {0, 1, ls_site(LS_FOR_DROPOUT, 0, SITE), (uint32_t)sample};
    double sum = 0, total = 0;
    for (int64_t j = 0; j < length(NULL, &(ls_sample){.index = sample}); j++) {
        const double e = exp(dot(query, keys + id_at(sample, j) * WIDTH + head * width, width) / sqrt((double)width));
        const double draw = philox_word(address, (uint32_t)(16 * (row * HEADS + head) + j), 0) * 0x1p-32;
        sum += e * values[id_at(sample, j) * WIDTH + col] * (plain ? 1 : draw < DROPOUT ? 0 : 1 / (1.0 - DROPOUT));
        total += e;
    }
    return sum / total;
}

/* Each head's values are the whole row. */
static double attended_under_mask(const weights *w, int64_t sample, int64_t row, int64_t col)
{
    const int64_t width = WIDTH / HEADS, first = col / WIDTH * width;
    const double *x = weight_named(w, "x"), *query = x + id_at(sample, row) * WIDTH;
    double sum = 0, total = 0;
    for (int64_t j = 0; j < THREE; j++) {
        const double *key = x + id_at(sample, j) * WIDTH;
        const double e = allowed[row] >> j & 1 ? exp(dot(query + first, key + first, width) / sqrt((double)width)) : 0;
        sum += e * key[col % WIDTH];
        total += e;
    }
    return sum / total;
}

static double projected(const weights *w, const double *x, int64_t col)
{
    return dot(x, weight_named(w, "square.weight") + col * WIDTH, WIDTH) + weight_named(w, "square.bias")[col];
}

static double residual(const weights *w, int64_t sample, int64_t row, int64_t col)
{
    const double *x = weight_named(w, "x") + id_at(sample, row) * WIDTH,
                 *y = weight_named(w, "y") + id_at(sample, row) * WIDTH;
    const ls_address address = {0, 1, ls_site(LS_FOR_DROPOUT, 0, SITE), (uint32_t)sample};
    double sum[WIDTH];
    for (int64_t c = 0; c < WIDTH; c++) {
        const bool dropped = philox_word(address, (uint32_t)(16 * row + c), 0) * 0x1p-32 < DROPOUT;
        sum[c] = x[c] + (tested == RESIDUAL ? y[c] : dropped ? 0 : projected(w, x, c) / (1.0 - DROPOUT));
    }
    return normalised(sum, col) * weight_named(w, "norm.weight")[col] + weight_named(w, "norm.bias")[col];
}

/* One element of what `apply` gives. */
static double element(const weights *w, int64_t sample, int64_t row, int64_t col)
{
    const int64_t id = id_at(sample, tested == TAKE      ? 2 * row + 1
                                     : tested == RESHAPE ? row / 2
                                                         : row),
                  rows = length(NULL, &(ls_sample){.index = sample});
    const double *x = weight_named(w, "x") + id * WIDTH, *y = weight_named(w, "y") + id * WIDTH;
    const double *column = weight_named(w, "column");
    double sum = 0;
    switch (tested) {
    case BAG:
    case WEIGHTED_BAG:
        for (int64_t r = 0; r < rows; r++)
            sum += weight_named(w, "x")[id_at(sample, r) * WIDTH + col] * (tested == BAG ? 1 : share_at(sample, r));
        return sum;
    case TRANSFORM:
        for (int64_t i = 0; i < WIDTH; i++)
            sum += x[i] * weight_named(w, "matrices")[(id * WIDTH + i) * OUTPUTS + col];
        return sum;
    case NORM:
    case FRESH_NORM:
        return normalised(x, col) * weight_named(w, "norm.weight")[col] + weight_named(w, "norm.bias")[col];
    case RMS_NORM:
        return x[col] / sqrt(dot(x, x, WIDTH) / WIDTH + EPSILON) * weight_named(w, "norm.weight")[col];
    case ATTENTION:
    case ATTENTION_TO_ITSELF:
        return attended(w, sample, row, col);
    case MASKED_ATTENTION:
        return attended_under_mask(w, sample, row, col);
    case RESIDUAL:
    case PROJECTED_RESIDUAL:
        return residual(w, sample, row, col);
    case LINEAR_RELU:
        return fmax(projected(w, x, col), 0);
    case REPEAT:
    case BLEND:
        for (int64_t i = 0; i < THREE; i++)
            sum += weight_named(w, "x")[id_at(sample, i) * WIDTH + col] *
                   (tested == REPEAT ? y[col] : share_at(sample, THREE * row + i));
        return sum;
    case RESHAPE:
        return x[row % 2 * THREE + col];
    case TAKE:
    case CONCAT_ITSELF:
        return x[col % WIDTH];
    case MULTIPLY:
        return x[col] * y[col];
    case MULTIPLY_BY_COLUMN:
        return x[col] * column[id];
    case SQUARE:
        return x[col] * x[col];
    case SUBTRACT:
        return x[col] - y[col];
    case SUBTRACT_ITSELF:
        return y[col];
    case DOT:
        return dot(x, y, WIDTH);
    case DOT_ITSELF:
        return dot(x, x, WIDTH);
    case EMBEDDING_DOT:
        return dot(x, weight_named(w, "y") + (int64_t)id_at(sample + 2, row / 2) * WIDTH, WIDTH);
    case CONCAT:
        return col ? x[col - 1] : column[id];
    case LOG_SUM_EXP:
        for (int64_t r = 0; r < rows; r++)
            sum += exp(column[id_at(sample, r)]);
        return rows ? log(sum) : 0;
    case SHARED_ROWS:
        return (y[WIDTH + col] + y[col]) * y[3 * WIDTH + col];
    case SWISH:
        return x[col] / (1 + exp(-x[col]));
    case LEAKY_RELU:
        return fmax(x[col], 0.01 * x[col]);
    case SOFTPLUS:
        return log1p(exp(x[col]));
    case GELU_TANH:
        return x[col] * (1 + tanh(sqrt(2 / M_PI) * (x[col] + 0.044715 * pow(x[col], 3)))) / 2;
    case EXP:
        return exp(x[col]);
    default:
        return 1 / sqrt(dot(x, x, WIDTH));
    }
}

static int64_t result_rows(const ls_sample *s)
{
    if (tested == BAG || tested == WEIGHTED_BAG || tested == LOG_SUM_EXP)
        return 1;
    if (tested == TAKE || tested == ATTENTION)
        return odd_rows(NULL, s);
    return tested == MASKED_ATTENTION ? THREE : tested == RESHAPE ? 2 * length(NULL, s) : length(NULL, s);
}

static double loss(const weights *w)
{
    double total = 0;
    for (ls_sample s = {0}; s.index < SAMPLES; s.index++) {
        for (int64_t row = 0; row < result_rows(&s); row++) {
            double reading = 0;
            for (int64_t col = 0; col < result_cols(); col++)
                reading += element(w, s.index, row, col) * weight_named(w, "probe")[col];
            total += tanh(reading);
        }
    }
    return total / SAMPLES;
}

static const ls_recipe recipe = {"one-op", "", (const ls_setting[]){{0}}, sizeof(tables), load, build};

static void gradient_of_each_op(void **state)
{
    for (tested = 0; tested < OPS; tested++) {
        print_message("Op %d\n", tested);
        check_gradient(&recipe, "", loss);
    }
}

static void a_new_norm_layer_is_ones_and_zeros(void **state)
{
    static weights w;
    tested = FRESH_NORM;
    const finished_run run = train(&recipe, "steps=1 lr=0");
    read_weights(&w, &run);
    for (int i = 0; i < WIDTH; i++)
        assert_true(weight_named(&w, "norm.weight")[i] == 1 && weight_named(&w, "norm.bias")[i] == 0);
}

static void forgetting_changes_no_bit(void **state)
{
    static weights w[FORGETTING + 1];
    tested = RESIDUAL;
    for (lifetime = KEEPING; lifetime <= FORGETTING; lifetime++) {
        const finished_run run = train(&recipe, "steps=3 lr=0.1");
        read_weights(&w[lifetime], &run);
    }
    lifetime = NOT_THIS_TEST;
    assert_memory_equal(&w[KEEPING], &w[FORGETTING], sizeof *w);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradient_of_each_op),
        cmocka_unit_test(a_new_norm_layer_is_ones_and_zeros),
        cmocka_unit_test(forgetting_changes_no_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
