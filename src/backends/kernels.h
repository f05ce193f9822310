/* The table that every back end fills. Each comment is the kernel's definition, down to the order of its roundings:
 * an output never depends on the row count, the tiling, the vector width or the threads (docs/numerics.md).
 * Matrices are row-major float32 without padding, unless a stride is given. Kernels get valid shapes and cannot fail.
 * Arrays lie in the device's memory; the arguments themselves, an ls_exact_sum and a group's offsets in the host's. */
#pragma once

#include <pthread.h>

#include "base/common.h"
#include "lockstep/ops.h"
#include "numerics/random.h"

enum {
    LS_SEGMENT = 1024,    /* products in one chain of fused multiply-adds */
    LS_SUM_LANES = 32,    /* a sum along a row puts element i in lane i mod 32, then halves the lanes */
    LS_NORM_CHUNK = 2048, /* elements in one float32 partial of a norm */
    LS_STRIPES = 64,
};

typedef struct ls_device ls_device;

/* Group g is the rows offsets[g] to offsets[g + 1] - 1; offsets[0] is 0. */
typedef struct ls_groups {
    const int64_t *offsets;
    int64_t count;
} ls_groups;

/* A gradient being summed. A term t adds round(t * scale) units. The workers of a process add to one sum. */
typedef struct ls_exact_sum {
    double *units;
    float scale;
    uint32_t *largest;           /* magnitude bits of the largest term */
    int64_t terms;               /* no element has received more */
    pthread_mutex_t lock;        /* for those two */
    uint8_t stripes[LS_STRIPES]; /* for the units: cpu/stripes.h */
} ls_exact_sum;

/* Lays out B[k][n] = b[k * depth_stride + n * col_stride] for `matmul`. One of the strides is 1. */
typedef struct ls_pack {
    float *packed;
    const float *b;
    int64_t depth, cols, depth_stride, col_stride;
} ls_pack;

/* out = bias + a * B. Each segment of the depth is one chain from +0; segments add in ascending order, onto the bias
 * row if there is one. */
typedef struct ls_matmul {
    float *out;
    const float *a, *packed, *bias;
    int64_t rows, cols, depth;
} ls_matmul;

/* Each grain is a term of sum[outputs][inputs]: transpose(dy) * x over its rows, as `matmul` would give it. */
typedef struct ls_weight_gradient {
    ls_exact_sum *sum;
    const float *dy, *x;
    int64_t outputs, inputs;
    ls_groups grains;
    float *workspace; /* packed_floats(rows, inputs) */
} ls_weight_gradient;

/* Each grain is a term of row r of the sum: its rows of dy whose id is r, added in order from +0.
 * Without ids, all rows go to row 0: a bias. With factors, a row of the sum is `depth` runs of `cols`, and run i is the
 * chain over factors[row][i] * dy[row]. With sources, row e of dy stands for its row sources[e]. */
typedef struct ls_row_gradient {
    ls_exact_sum *sum;
    const float *dy;
    const int32_t *ids;
    int64_t cols;
    ls_groups grains;
    int32_t *workspace; /* with ids, four for each row */
    const float *factors;
    int64_t depth;
    const int32_t *sources;
} ls_row_gradient;

/* Row r of out is the chain over its entries e, and then over i below `depth`, of factors[e][i] (or 1) times the `cols`
 * values at table + ids[e] * id_stride + i * depth_stride. Without offsets, entry r is row r's only one. */
typedef struct ls_mix_args {
    float *out;
    const float *table, *factors;
    const int32_t *ids;
    const int64_t *offsets; /* on the device */
    int64_t rows, entries, depth, cols, id_stride, depth_stride;
} ls_mix_args;

/* Row r of out is row ids[r] of x, or row r without ids. A negative id gives +0. */
typedef struct ls_copy {
    float *out;
    const float *x;
    const int32_t *ids;
    int64_t rows, cols, out_stride, x_stride;
} ls_copy;

/* out[cols][rows] from x[rows][cols]. */
typedef struct ls_transpose {
    float *out;
    const float *x;
    int64_t rows, cols;
} ls_transpose;

/* out = a * factor + b in one rounding, or a * factor without b. A `b_stride` of 0 repeats one row. */
typedef struct ls_combine {
    float *out;
    const float *a, *b;
    float factor;
    int64_t rows, cols, b_stride;
} ls_combine;

/* out = a * b, where b has `cols` columns or one. */
typedef struct ls_multiply_args {
    float *out;
    const float *a, *b;
    int64_t rows, cols, b_cols;
} ls_multiply_args;

/* out = f(x); with dy, out = dy * f'(x). Without dy, `slope` gets f'(x) if it is given. */
typedef struct ls_activate_args {
    float *out;
    const float *x, *dy;
    int64_t count;
    ls_activation function;
    float *slope;
} ls_activate_args;

/* out = x * (1 / (1 - probability)), or +0 where the element's draw is below the probability. Sample s has the
 * address's sample + s. In its row t, column 64 b + 16 w + l takes word w of Philox block
 * 16 (t ceil(cols / 64) + b) + l. */
typedef struct ls_dropout_args {
    float *out;
    const float *x;
    int64_t cols;
    ls_groups samples;
    ls_address address;
    float probability;
} ls_dropout_args;

/* fold: row g of out is the sum of group g of x, in row order in double, rounded once.
 * spread: each row of group g of out is row g of x.
 * log_sum_exp: x is one column, and out[g] = log(sum(exp(x - max))) + max over group g as a row, or 0 if it is empty.
 */
typedef struct ls_fold {
    float *out;
    const float *x;
    int64_t cols;
    ls_groups groups;
} ls_fold;

/* One time step of `streams` streams. In the window's arrays, a stream's row is `steps` rows after the last stream's;
 * `carry_*` and `product` have one row for each stream.
 *
 * forward: `gates` (i, f, g, o) gains `product` and is activated in place; c = fma(f, carry_c, i g); h = o tanh(c).
 * backward: `h` and `carry_*` hold gradients, `product` gets the gates' gradient, and so does `gates`. */
typedef struct ls_lstm_cell {
    float *gates, *c, *h;
    float *product, *carry_c, *carry_h;
    const float *c_before; /* backward only */
    int64_t c_before_stride;
    int64_t streams, steps, hidden;
} ls_lstm_cell;

/* loss = log(sum(exp(x - max))) - (x[target] - max). `hit`, if given, is 1 where the first maximum is the target.
 * If `gradient_scale` is not 0, the logits become (softmax - one-hot) * gradient_scale. */
typedef struct ls_softmax_args {
    float *logits, *loss, *hit;
    const int32_t *targets;
    int64_t rows, cols;
    float gradient_scale;
} ls_softmax_args;

/* Row r has the similarities of view own[r] to all `cols` views, of which its twin is (own[r] + cols / 2) mod cols.
 * It becomes s = x sharpness, with -infinity at own[r].
 * forward: totals[r] is log_sum_exp of s, and loss[r] = (totals[r] - s[twin]) / 2.
 * backward, with `known`, the totals of all views: column k then becomes
 * (exp(s - known[own[r]]) + exp(s - known[k]) - (2 at the twin, else 0)) scale. */
typedef struct ls_contrast_args {
    float *x, *totals, *loss;
    const float *known;
    const int32_t *own;
    int64_t rows, cols;
    float sharpness, scale;
} ls_contrast_args;

/* out[r] is the sum of squares of the r-th run of `run` elements, by lanes of fused multiply-adds. */
typedef struct ls_squares {
    float *out;
    const float *x;
    int64_t count, run;
} ls_squares;

/* out[r] is the sum of a * b along row r, by lanes of fused multiply-adds. With ids, row r of a stands for its row
 * a_ids[r], and likewise for b. */
typedef struct ls_dot_args {
    float *out;
    const float *a, *b;
    int64_t rows, cols;
    const int32_t *a_ids, *b_ids;
} ls_dot_args;

/* Sums are by lanes. mean = sum(x) / cols; r = 1 / sqrt(sum((x - mean)^2) / cols + epsilon); u = (x - mean) r.
 * forward: out = fma(u, weight, bias), and `moments` gets each row's mean and r.
 * backward, with `for_weight`: that gets dy u, where dy is in `out`. With g = dy weight, `out` then becomes
 * fma(u, -sum(g u) / cols, g - sum(g) / cols) r.
 * Without a bias it is the RMS norm: the bias, the mean and sum(g) count as +0. */
typedef struct ls_norm_args {
    float *out, *moments, *for_weight;
    const float *x, *weight, *bias;
    int64_t rows, cols;
    float epsilon;
} ls_norm_args;

enum { LS_CHUNK_ROWS = 128 };

/* For each column of each group of n rows. A sum goes down each chunk of m rows from +0, and then over the chunks.
 * forward: with c a chunk's first value, it has s = sum(x - c) and q, the chain of (x - c)^2. With o the group's first,
 * mean = o + sum(fma(m, c - o, s)) / n; with e = c - mean, Q = sum(fma(e, fma(m, e, 2 s), q)); r = 1 / sqrt(Q / n +
 * epsilon). out = fma(x - mean, weight r, bias) + joined, and then the ReLU. n is 2 or more, unless the statistics are
 * `given`. backward, with dy: g = dy, or +0 where the ReLU's result was not above 0. B = sum(g); W = sum(g (x - mean))
 * r, by chains; out = fma(x - mean, -W (1 / n) r, g - B (1 / n)) (weight r). With `joined`, dy becomes g; without,
 * `out` may be dy. */
typedef struct ls_batch_norm_args {
    float *out; /* backward: may be NULL */
    const float *x, *weight, *bias;
    const float *joined;    /* optional, with `relu`: the addend, and in the backward pass the result */
    float *moments, *work;  /* [groups][mean, r][cols]; ls_batch_norm_work */
    float *mean, *variance; /* `given` for all groups, or optional: they get each one's mean and Q / (n - 1) */
    float *dy, *terms;      /* [B, W][groups][cols] */
    ls_groups groups;
    int32_t cols, stride; /* of groups in `mean` and `variance` */
    float epsilon;
    bool relu, given;
} ls_batch_norm_args;

static inline int64_t ls_batch_norm_work(int64_t rows, int64_t groups, int64_t cols)
{
    return 3 * (rows / LS_CHUNK_ROWS + groups) * cols;
}

/* Each row of `sums` has `cols` for the mean, and then `cols` for the variance. Each of those two becomes
 * fma(the rows added in order from +0, factor, itself keep), and `count` gains 1. */
typedef struct ls_track {
    float *mean, *variance;
    int64_t *count;
    const float *sums;
    int64_t rows, cols, stride;
    float keep, factor;
} ls_track;

/* forward: out is the largest of each window of 3 x 3, at a stride of 2 and with a padding of 1. `taps`, if given, gets
 * 3 * row + column of the first such in its window, or 4 if none is above -infinity.
 * backward, with dy: a pixel of out is the sum, in order from +0, of dy over the windows whose tap it is. */
typedef struct ls_max_pool_args {
    float *out, *taps;
    const float *x, *dy;
    int64_t images, cols;
    int32_t height, width; /* of x */
} ls_max_pool_args;

/* For each sample and head, with every product one chain:
 * forward: s = q transpose(k), or -infinity where `allowed` (see ls_attention_mask) has no bit;
 * e = exp((s - max) scale); p = e (1 / sum(e)). `weights` gets p, with its sign bit set
 * where ls_dropout_args would drop it from the sample's row (query * heads + head). w = p keep, or +0 there. out = w v.
 * backward, with dq: `out` holds the gradient. dv = transpose(w) out; g = out transpose(v);
 * ds = fma(w, g, p (-sum(w g))) scale; dq = ds k; dk = transpose(ds) q.
 * A sample that has queries has keys. No sample has over LS_MOST_ATTENDED of either, nor a head so many columns. */
typedef struct ls_attention_args {
    float *out, *weights, *work; /* the last two: [rows][heads][longest] */
    const float *q, *k, *v;
    float *dq, *dk, *dv;
    const int64_t *queries, *keys; /* each sample's first row, on the device */
    const uint32_t *allowed;
    ls_address address;
    int32_t samples, rows, key_rows, longest, heads, width, value_width; /* a head's columns in q and k, and in v */
    float scale, probability, keep;
} ls_attention_args;

/* A convolution cuts images into patches, some at a time. A patch is a row of positions, each a run of channels.
 *
 * Winograd's F(4 x 4, 3 x 3) has 6 x 6 positions, for the points 0, a, -a, b, -b and infinity, with a = 5/8 and
 * b = 3/2. Each transform goes along the rows and then down the columns, and patches.h spells out its roundings. */
enum {
    LS_WINOGRAD_TILE = 4,
    LS_WINOGRAD_SIDE = 6,
    LS_WINOGRAD_POSITIONS = LS_WINOGRAD_SIDE * LS_WINOGRAD_SIDE,
    LS_PATCH_SEGMENT = 128, /* patches in one chain of a filter's gradient */
    LS_PATCH_SLACK = 64,    /* floats after the last patch that `patch_gradient` may read */
};

typedef enum ls_patch_form {
    LS_WINDOW,          /* kernel x kernel pixels as they are, round every stride-th pixel */
    LS_WINOGRAD_INPUT,  /* the input transform of the 6 x 6 pixels round a tile */
    LS_WINOGRAD_OUTPUT, /* a tile's 4 x 4 pixels as a polynomial, at the points */
} ls_patch_form;

/* The patches from `first` on, counting row by row through image after image. Pixels outside an image are +0.
 * `unfold` makes them. `fold_patches` is its transpose, for LS_WINOGRAD_OUTPUT or the LS_WINDOWs of whole images, where
 * a pixel adds its copies in the order of the patches from +0. With `adding`, the result then adds onto the pixel. */
typedef struct ls_patch_args {
    float *patches, *images;
    int64_t first, count, patch_stride;
    int32_t height, width, channels, kernel, stride; /* a tile's stride is LS_WINOGRAD_TILE */
    ls_patch_form form;
    bool adding;
} ls_patch_args;

static inline int64_t ls_patches_in_image(const ls_patch_args *p)
{
    return ls_ceil_div(p->height, p->stride) * ls_ceil_div(p->width, p->stride);
}

/* Weights of the shape [outputs][inputs][taps]. */
typedef struct ls_filters {
    int32_t outputs, inputs, taps;
    bool winograd;
} ls_filters;

/* Packs as `pack` does. For windows, B[tap * inputs + input][output]. For Winograd, a B[input][output] for each
 * position, `plane` floats apart: the filter's polynomial at the points, scaled. `backward` transposes each B, and for
 * Winograd reverses the taps first. */
typedef struct ls_pack_filters {
    float *packed;
    const float *weights;
    ls_filters filters;
    int64_t depth, cols, plane;
    bool backward;
} ls_pack_filters;

/* For each of Winograd's positions, `matmul` of its run of the patches in `a` and its B. */
typedef struct ls_patch_product {
    float *out;
    const float *a, *packed;
    int64_t rows, cols, depth, out_stride, a_stride, plane;
} ls_patch_product;

/* total[o][p][c] is the sum over the rows of dy[row][p * dy_cols + o] * x[row][p][c]. Each LS_PATCH_SEGMENT rows are
 * one chain from +0, and these add in ascending order, onto the total if it `continues`. Its rows are spaced as x's. */
typedef struct ls_patch_gradient {
    float *total, *workspace; /* with several chains or if it continues: a total's room for each chain */
    const float *dy, *x;
    int64_t rows, outputs, positions, cols, dy_cols, dy_stride, x_stride;
    bool continues;
} ls_patch_gradient;

/* total[o][position][input] goes through the transpose of `pack_filters`, and is a term of the sum's row first + o.
 * The call whose `first` is 0 counts the term. */
typedef struct ls_tally_filters {
    ls_exact_sum *sum;
    const float *total;
    ls_filters filters;
    int64_t first, count, total_stride;
} ls_tally_filters;

/* Ids in ascending order for each row. Both arrays are on the device. */
typedef struct ls_id_lists {
    const int32_t *ids;
    const int64_t *offsets;
} ls_id_lists;

/* Brings each row's k best up to date with the scores of the items from `first` on: best first, ties to the lower id.
 * Listed items are left out, or with `only_listed` all others. With `first` 0, they start as -infinity and id -1. */
typedef struct ls_top_k {
    float *best;
    int32_t *best_ids;
    const float *scores;
    ls_id_lists listed;
    int64_t rows, cols, first, k, only_listed;
} ls_top_k;

/* A metric of the first k ids in each row of `ranked`. Gains add in the order of rank, in float32. */
typedef struct ls_ranking_args {
    float *out;
    const int32_t *ranked;
    const float *discounts; /* k of them, whatever the kind */
    ls_id_lists relevant;
    int64_t rows, stride, k;
    ls_ranking_metric kind;
} ls_ranking_args;

enum { LS_LEVELS = 28 }; /* a probability's level is the number of thresholds that it reaches */

typedef struct ls_label_counts {
    int64_t *rows;
    int64_t *right_rows, *blank_rows; /* by threshold: just the wanted labels are said; none is said or wanted */
    int64_t *said, *wanted;           /* [labels][LS_LEVELS]: all entries above level 0; the wanted ones */
    int64_t *hits_by_size;            /* [labels said + labels wanted, in a row][LS_LEVELS, by threshold] */
} ls_label_counts;

/* Adds the rows to the counts, which other workers may be adding to. The thresholds ascend, and a label is said at
 * those that its probability is not below. A hit is a label that is said and wanted. */
typedef struct ls_label_args {
    ls_label_counts counts;
    const float *probabilities, *thresholds;
    ls_id_lists wanted;
    int64_t rows, labels, threshold_count;
} ls_label_args;

/* out = units * unit, rounded to float32. The units are left at zero, except where out lies in them: on a CPU it may
 * overlap them if it begins no later. */
typedef struct ls_settle {
    float *out;
    double *units;
    int64_t count;
    double unit;
} ls_settle;

typedef struct ls_digest {
    uint64_t fingerprint; /* the wrapping sum of mix(index, bits) */
    uint32_t largest;     /* magnitude bits */
} ls_digest;

/* With g = fma(decay, w, gradient * clip), and moments below 2^-120 set to +0:
 *   Adam (with `second`): m = fma(beta1, m, rest1 g); v = fma(beta2, v, rest2 g g);
 *                         w = fma(-rate, m / fma(sqrt v, correction, epsilon), w keep)
 *   SGD:                  m = fma(beta1, m, g), or g without `first`; w = fma(-rate, m, w keep)
 *   with `nesterov`, fma(beta1, m, g) takes the place of m in that last step
 *   LARS:                 SGD with g (rate ratio) for g, and 1 for the rate. The ratio is trust sqrt(squares[0]) /
 *                         sqrt(squares[1]), or 1 unless both are given and above 0.
 *   with `mean_square`, the rate is divided by its root if that is above 1
 * Without a gradient the weights stay as they are. Either way their digest is added to `digest`. */
typedef struct ls_update {
    float *weights, *first, *second;
    const float *gradient;
    int64_t count;
    float clip, decay, keep, rate, beta1, rest1, beta2, rest2, correction, epsilon;
    ls_digest *digest;
    bool nesterov, lars;
    float trust;
    const float *squares, *mean_square;
} ls_update;

/* These are defined in tiled.h, decode.h, adafactor.h and term.h. */
typedef struct ls_tiled_args ls_tiled_args;
typedef struct ls_cached_args ls_cached_args;
typedef struct ls_best_tokens_args ls_best_tokens_args;
typedef struct ls_adafactor_args ls_adafactor_args;
typedef struct ls_term_args ls_term_args;

/* Each kernel and its arguments. Those of a SUMMING one have an ls_exact_sum. */
#define LS_EACH_KERNEL(PLAIN, SUMMING)                                                                                 \
    PLAIN(pack, ls_pack)                                                                                               \
    PLAIN(matmul, ls_matmul)                                                                                           \
    SUMMING(weight_gradient, ls_weight_gradient)                                                                       \
    PLAIN(unfold, ls_patch_args)                                                                                       \
    PLAIN(fold_patches, ls_patch_args)                                                                                 \
    PLAIN(pack_filters, ls_pack_filters)                                                                               \
    PLAIN(patch_product, ls_patch_product)                                                                             \
    PLAIN(patch_gradient, ls_patch_gradient)                                                                           \
    SUMMING(tally_filters, ls_tally_filters)                                                                           \
    SUMMING(row_gradient, ls_row_gradient)                                                                             \
    PLAIN(copy, ls_copy)                                                                                               \
    PLAIN(transpose, ls_transpose)                                                                                     \
    PLAIN(combine, ls_combine)                                                                                         \
    PLAIN(activate, ls_activate_args)                                                                                  \
    PLAIN(dropout, ls_dropout_args)                                                                                    \
    PLAIN(fold, ls_fold)                                                                                               \
    PLAIN(spread, ls_fold)                                                                                             \
    PLAIN(lstm_forward, ls_lstm_cell)                                                                                  \
    PLAIN(lstm_backward, ls_lstm_cell)                                                                                 \
    PLAIN(softmax_loss, ls_softmax_args)                                                                               \
    PLAIN(squares, ls_squares)                                                                                         \
    PLAIN(settle, ls_settle)                                                                                           \
    PLAIN(update, ls_update)                                                                                           \
    PLAIN(mix, ls_mix_args)                                                                                            \
    PLAIN(multiply, ls_multiply_args)                                                                                  \
    PLAIN(dot, ls_dot_args)                                                                                            \
    PLAIN(log_sum_exp, ls_fold)                                                                                        \
    PLAIN(contrast, ls_contrast_args)                                                                                  \
    PLAIN(layer_norm, ls_norm_args)                                                                                    \
    PLAIN(batch_norm, ls_batch_norm_args)                                                                              \
    PLAIN(track, ls_track)                                                                                             \
    PLAIN(max_pool, ls_max_pool_args)                                                                                  \
    PLAIN(attention, ls_attention_args)                                                                                \
    PLAIN(count_labels, ls_label_args)                                                                                 \
    PLAIN(top_k, ls_top_k)                                                                                             \
    PLAIN(score_ranking, ls_ranking_args)                                                                              \
    PLAIN(tiled_attention, ls_tiled_args)                                                                              \
    PLAIN(cached_attention, ls_cached_args)                                                                            \
    PLAIN(best_tokens, ls_best_tokens_args)                                                                            \
    PLAIN(adafactor, ls_adafactor_args)                                                                                \
    PLAIN(add_terms, ls_term_args)                                                                                     \
    PLAIN(settle_terms, ls_term_args)

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define LS_KERNEL_FIELD(kernel, type) void (*kernel)(ls_device *, const type *);
#define LS_KERNEL_ENTRY(kernel, type) .kernel = (kernel),
/* For a table's initialiser, where functions have the kernels' names. */
#define LS_KERNEL_ENTRIES .clear = clear, LS_EACH_KERNEL(LS_KERNEL_ENTRY, LS_KERNEL_ENTRY)

typedef struct ls_kernels {
    const char *name;
    int64_t scratch_bytes;          /* that each thread of a device needs */
    int64_t patch_floats;           /* about how much of its patches a convolution should hold at a time */
    int64_t block_rows, block_cols; /* of the scores that a ranking makes at a time */
    int64_t (*packed_floats)(int64_t depth, int64_t cols);
    void (*clear)(ls_device *, void *out, int64_t bytes);
    LS_EACH_KERNEL(LS_KERNEL_FIELD, LS_KERNEL_FIELD)
} ls_kernels;
