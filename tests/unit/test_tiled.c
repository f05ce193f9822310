/* ls_tiled_attention beside plain attention in double, and T5's buckets. */
#include <math.h>

#include "gradient_check.h"
#include "ops/buckets.h"

enum { SAMPLES = 4, LONGEST = 70, IDS = 3, HEADS = 2, WIDTH = 2, COLS = HEADS * WIDTH, BUCKETS = 8, DISTANCE = 50 };
enum { SITE = 3, LEVELS = 1 << 16 };
#define SCALE 0.75F

static const struct variant {
    bool cross, causal, biased;
    float dropout;
} variants[] = {{.biased = true, .dropout = 0.25F}, {.causal = true, .biased = true}, {.cross = true, .dropout = 0.1F}};
static const struct variant *tested;

static int64_t key_count(const void *self, const ls_sample *sample)
{
    static const int64_t lengths[SAMPLES] = {3, LONGEST, 0, 9};
    return lengths[sample->index];
}

static int64_t query_count(const void *self, const ls_sample *sample)
{
    return key_count(self, sample) / (tested->cross ? 4 : 1);
}

static int32_t id_at(int64_t sample, int64_t row)
{
    return (int32_t)((sample + row * row / 5) % IDS);
}

static void fill_keys(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < key_count(self, sample); row++)
        ids[row] = id_at(sample->index, row);
}

static void fill_queries(const void *self, const ls_sample *sample, int32_t *ids)
{
    for (int64_t row = 0; row < query_count(self, sample); row++)
        ids[row] = id_at(sample->index + 1, row);
}

typedef struct tables {
    const ls_shared *q, *k, *v, *bias;
    ls_dense probe;
} tables;

static void forward(ls_tape *tape, const void *self)
{
    const tables *t = self;
    ls_tensor *queries = ls_ids(tape, (ls_lengths){.of = query_count}, fill_queries);
    ls_tensor *keys = ls_ids(tape, (ls_lengths){.of = key_count}, fill_keys);
    const ls_tiled_spec spec = {HEADS,           SCALE, tested->causal, {tested->biased ? t->bias : NULL, DISTANCE},
                                tested->dropout, SITE};
    ls_tensor *q = ls_embedding(tape, queries, t->q), *k = ls_embedding(tape, keys, t->k);
    ls_tensor *y = ls_tiled_attention(tape, q, k, ls_embedding(tape, keys, t->v), spec);
    ls_loss(tape, ls_activate(tape, ls_linear(tape, y, t->probe), LS_TANH));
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
    t->q = ls_weight(model, "q", IDS, COLS, init);
    t->k = ls_weight(model, "k", IDS, COLS, init);
    t->v = ls_weight(model, "v", IDS, COLS, init);
    t->bias = tested->biased ? ls_weight(model, "bias", BUCKETS, HEADS, init) : NULL;
    t->probe.weight = ls_weight(model, "probe", 1, COLS, init);
    ls_stage(model, (ls_stage_spec){forward});
    return LS_OK;
}

static const ls_recipe recipe = {"tiled", "", (const ls_setting[]){{0}}, sizeof(tables), load, build};

/* T5's own formula. The margin is for distances whose bucket is a whole number. */
static int64_t bucket_of(ls_buckets b, int64_t offset)
{
    const int64_t each = b.causal ? b.count : b.count / 2, exact = each / 2;
    const int64_t n = b.causal ? ls_max(-offset, 0) : ls_max(-offset, offset),
                  first = !b.causal && offset > 0 ? each : 0;
    if (n < exact)
        return first + n;
    const double share = log((double)n / (double)exact) / log((double)b.max_distance / (double)exact);
    return first + ls_min(each - 1, exact + (int64_t)(share * (double)(each - exact) + 1e-12));
}

static double kept(const ls_sample *s, int64_t head, int64_t query, int64_t key)
{
    const ls_address address = {1, 1, ls_site(LS_FOR_DROPOUT, 0, SITE), (uint32_t)s->index};
    const int64_t block = (query * HEADS + head) * ls_ceil_div(key_count(NULL, s), 8) + key / 8;
    const uint32_t draw = philox_word(address, (uint32_t)block, (int)(key % 8 / 2)) >> key % 2 * 16 & (LEVELS - 1);
    const double probability = round((double)tested->dropout * LEVELS) / LEVELS;
    return draw < probability * LEVELS ? 0 : 1 / (1 - probability);
}

/* What does not depend on the weights. */
static struct pair {
    double kept;
    int64_t bucket;
} pairs[SAMPLES][HEADS][LONGEST][LONGEST];

static double head_reading(const weights *w, const ls_sample *s, int64_t head, int64_t query)
{
    const double *q = weight_named(w, "q") + (int64_t)id_at(s->index + 1, query) * COLS + head * WIDTH;
    const double *k = weight_named(w, "k"), *v = weight_named(w, "v"), *probe = weight_named(w, "probe");
    const double *bias = tested->biased ? weight_named(w, "bias") : NULL;
    double sum = 0, reading = 0;
    for (int64_t key = 0; key < (tested->causal ? query + 1 : key_count(NULL, s)); key++) {
        const struct pair pair = pairs[s->index][head][query][key];
        const int64_t at = (int64_t)id_at(s->index, key) * COLS + head * WIDTH;
        double score = bias ? bias[pair.bucket * HEADS + head] : 0, value = 0;
        for (int64_t c = 0; c < WIDTH; c++) {
            score += SCALE * q[c] * k[at + c];
            value += v[at + c] * probe[head * WIDTH + c];
        }
        sum += exp(score);
        reading += exp(score) * pair.kept * value;
    }
    return reading / sum;
}

static double loss(const weights *w)
{
    double total = 0;
    for (ls_sample s = {0}; s.index < SAMPLES; s.index++)
        for (int64_t query = 0; query < query_count(NULL, &s); query++)
            total += tanh(head_reading(w, &s, 0, query) + head_reading(w, &s, 1, query));
    return total / SAMPLES;
}

static void gradient_of_each_variant(void **state)
{
    for (tested = variants; tested < variants + LS_COUNT(variants); tested++) {
        for (ls_sample s = {0}; s.index < SAMPLES; s.index++)
            for (int64_t head = 0; head < HEADS; head++)
                for (int64_t i = 0; i < query_count(NULL, &s); i++)
                    for (int64_t j = 0; j < key_count(NULL, &s); j++)
                        pairs[s.index][head][i][j] = (struct pair){
                            kept(&s, head, i, j), bucket_of((ls_buckets){BUCKETS, DISTANCE, tested->causal}, j - i)};
        check_gradient(&recipe, "seed=1", loss);
    }
}

static void a_sample_does_not_know_its_neighbours(void **state)
{
    for (tested = variants; tested < variants + LS_COUNT(variants); tested++) {
        const finished_run together = train(&recipe, "steps=3 lr=0.1 grain=1 workers=1 micro-batch=4");
        const finished_run apart = train(&recipe, "steps=3 lr=0.1 grain=1 workers=2 micro-batch=1");
        assert_true(same_bytes(&together, &apart));
    }
}

static void buckets_begin_where_t5s_do(void **state)
{
    static const int64_t both_ways[] = {8, 12, 16, 23, 32, 46, 64, 91};
    static const int64_t causal[] = {16, 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113};
    int32_t pair[2];
    for (int i = 0; i < 8; i++) {
        ls_fill_buckets(pair, (ls_buckets){32, 128, false}, both_ways[i] - 1, 2);
        assert_true(pair[0] == 23 + i && pair[1] == 24 + i);
    }
    for (int i = 0; i < 16; i++) {
        ls_fill_buckets(pair, (ls_buckets){32, 128, true}, -causal[i], 2);
        assert_true(pair[0] == 16 + i && pair[1] == 15 + i);
    }
}

static void buckets_follow_the_formula(void **state)
{
    enum { REACH = 1500 };
    static int32_t found[2 * REACH];
    seed_draws(1);
    for (int turn = 0; turn < 200; turn++) {
        const ls_buckets b = {turn < 2 ? LS_MOST_BUCKETS : 4 + draw_bits() % 130, 520 + draw_bits() % 900, turn % 2};
        assert_true(ls_buckets_valid(b));
        ls_fill_buckets(found, b, -REACH, LS_COUNT(found));
        for (int64_t offset = -REACH; offset < REACH; offset++)
            assert_int_equal(found[REACH + offset], bucket_of(b, offset));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradient_of_each_variant),
        cmocka_unit_test(a_sample_does_not_know_its_neighbours),
        cmocka_unit_test(buckets_begin_where_t5s_do),
        cmocka_unit_test(buckets_follow_the_formula),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
