/* Tiled attention. A block owns LS_SPAN rows and columns of one head's result, and walks through the squares that they
 * depend on. The backward pass walks twice, for the queries and for the keys, so that no sum is shared. */
#pragma once

#include "backends/cuda/square.cuh"
#include "backends/scores.h"

/* Where a block is. */
struct square_walk {
    const ls_tiled_args &a;
    int sample, head, own, first_col; /* `own` is the first of the block's queries or keys */
    int queries, keys;                /* of the sample */
    int64_t query_row, key_row;

    __device__ __forceinline__ square_walk(const ls_tiled_args &args, unsigned spans)
        : a(args), sample((int)(blockIdx.x / spans) / a.heads), head((int)(blockIdx.x / spans) % a.heads),
          own((int)(blockIdx.x % spans) * LS_SPAN), first_col((int)blockIdx.y * LS_SPAN),
          queries((int)(a.queries[sample + 1] - a.queries[sample])), keys((int)(a.keys[sample + 1] - a.keys[sample])),
          query_row(a.queries[sample]), key_row(a.keys[sample])
    {
    }

    __device__ __forceinline__ int keys_seen() const { return a.causal ? min(keys, own + LS_SPAN) : keys; }

    __device__ __forceinline__ int64_t head_at(int64_t row) const { return row * a.heads + head; }

    __device__ __forceinline__ head_rows of_queries(const float *x, int first, float factor = 1) const
    {
        return {x + head_at(query_row + first) * a.width, a.heads * a.width, min(queries - first, (int)LS_SPAN),
                a.width, factor};
    }

    __device__ __forceinline__ head_rows of_keys(const float *x, int first) const
    {
        return {x + head_at(key_row + first) * a.width, a.heads * a.width, min(keys - first, (int)LS_SPAN), a.width, 1};
    }

    __device__ __forceinline__ head_rows own_cols(const head_rows &x) const
    {
        return {x.at + first_col, x.stride, x.rows, x.cols - first_col, x.factor};
    }

    LS_INLINE int own_run() { return 2 * square_cells::left(); }

    __device__ __forceinline__ void score(square_cells &s, int query, int key, square_memory &m) const
    {
        const int first = key + own_run();
        float bias[3 + LS_KEY_RUN];
        UNROLLED
        for (int i = 0; i < 3 + LS_KEY_RUN; i++)
            bias[i] = score_bias(&a, head, first - query - s.top() + i - 3);
        s.for_each([&](int r, int c) { s.at[r][c] = first + c < keys ? bias[3 + c - r] : -INFINITY; });
        meet_rows(s, of_queries(a.q, query, a.scale), of_keys(a.k, key), m);
    }

    __device__ __forceinline__ void draw(uint32_t words[4], int query, int key) const
    {
        words[0] = words[1] = words[2] = words[3] = 0;
        if (a.threshold)
            draw_run(words, &a, sample, head, query, key + own_run(), keys);
    }

    /* Makes a square's w and ds. */
    __device__ __forceinline__ void slope(square_cells &w, square_cells &ds, int query, int key, square_memory &m) const
    {
        score(w, query, key, m);
        ds.clear();
        meet_rows(ds, of_queries(a.dy, query), of_keys(a.v, key), m);
        UNROLLED
        for (int r = 0; r < 4; r++) {
            const int64_t at = head_at(query_row + min(query + w.row(r), queries - 1));
            const float largest = a.moments[2 * at], share = a.moments[2 * at + 1], mean = -a.work[at];
            uint32_t words[4];
            draw(words, query + w.row(r), key);
            UNROLLED
            for (int c = 0; c < LS_KEY_RUN; c++) {
                const float p = weight_of(w.at[r][c] - largest) * share;
                w.at[r][c] = if_kept(p * a.keep, words, c, (float)a.threshold);
                ds.at[r][c] = vf_fma(w.at[r][c], ds.at[r][c], p * mean);
            }
        }
    }

    /* Row r of the thread's cells, if it is among the `count` from `first_row` on. */
    __device__ __forceinline__ void give(float *out, int64_t first_row, int row, int count, const float *values,
                                         float factor) const
    {
        UNROLLED
        for (int c = 0; c < 8; c++)
            if (row < count && first_col + square_cells::col(c) < a.width)
                out[head_at(first_row + row) * a.width + first_col + square_cells::col(c)] = values[c] * factor;
    }
};

/* Among the eight threads that share some queries. */
template <typename Join> LS_INLINE float across_runs(float value, Join join)
{
    UNROLLED
    for (int half = LS_SPAN / LS_KEY_RUN / 2; half > 0; half /= 2)
        value = join(value, __shfl_xor_sync(~0U, value, half));
    return value;
}

static __global__ void __launch_bounds__(SQUARE_THREADS, 2) tiled_attention_kernel(const ls_tiled_args a)
{
    __shared__ square_memory m;
    const square_walk x(a, a.query_spans);
    if (x.own >= x.queries)
        return;
    float largest[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, sums[4] = {};
    square_cells o, s;
    o.clear();
    for (int key = 0; key < x.keys_seen(); key += LS_SPAN) {
        x.score(s, x.own, key, m);
        UNROLLED
        for (int r = 0; r < 4; r++) {
            float next = largest[r], sum = 0;
            UNROLLED
            for (int c = 0; c < LS_KEY_RUN; c++)
                next = vf_max(next, s.at[r][c]);
            next = across_runs(next, [](float one, float other) { return vf_max(one, other); });
            const float factor = weight_of(largest[r] - next);
            uint32_t words[4];
            x.draw(words, x.own + s.row(r), key);
            UNROLLED
            for (int c = 0; c < LS_KEY_RUN; c++) {
                const float e = weight_of(s.at[r][c] - next);
                sum += e;
                s.at[r][c] = if_kept(e, words, c, (float)a.threshold);
                o.at[r][c] *= factor;
            }
            largest[r] = next;
            sums[r] = vf_fma(sums[r], factor, sum);
        }
        post<true>(s, m);
        gather_rows<true>(o, x.own_cols(x.of_keys(a.v, key)), m);
    }
    UNROLLED
    for (int r = 0; r < 4; r++) {
        const float share = 1 / across_runs(sums[r], [](float one, float other) { return one + other; });
        const int query = x.own + o.row(r);
        x.give(a.out, x.query_row, query, x.queries, o.at[r], share * a.keep);
        if (query < x.queries && x.first_col + o.left() == 0) {
            a.moments[2 * x.head_at(x.query_row + query)] = largest[r] + 0.0F;
            a.moments[2 * x.head_at(x.query_row + query) + 1] = share;
        }
    }
}

/* The board has ds. A thread sums a diagonal, and the one at the start of each bucket then sums those. */
LS_INLINE void add_diagonals(const square_walk &x, int key, square_memory &m)
{
    const int t = (int)threadIdx.x, behind = t - (LS_SPAN - 1);
    const int end = min(min(x.keys - key, (int)LS_SPAN), min(x.queries - x.own, (int)LS_SPAN) - behind);
    float sum = 0;
    for (int j = 0; j < end; j++)
        if (j + behind >= 0)
            sum += m.board[row_of_key(j)][j + behind];
    if (t < LS_DIAGONALS)
        m.diagonals[t] = sum;
    __syncthreads();
    const int32_t *buckets = x.a.buckets + (key - x.own + LS_SPAN - 1);
    if (t >= LS_DIAGONALS || (t > 0 && buckets[1 - t] == buckets[-t]))
        return;
    int last = t; /* of the bucket, by bisection */
    for (int step = LS_SPAN; step > 0; step /= 2)
        last += last + step < LS_DIAGONALS && buckets[-last - step] == buckets[-t] ? step : 0;
    sum = 0;
    for (int i = t; i <= last; i++)
        sum += m.diagonals[i];
    const int64_t row = (int64_t)x.sample * x.a.query_spans + x.own / LS_SPAN;
    x.a.terms[x.head_at(row * x.a.bucket_count + buckets[-t])] += sum;
}

static __global__ void __launch_bounds__(SQUARE_THREADS, 2) tiled_attention_queries_kernel(const ls_tiled_args a)
{
    __shared__ square_memory m;
    const square_walk x(a, a.query_spans);
    if (x.own >= x.queries)
        return;
    square_cells dq, w, ds;
    dq.clear();
    for (int key = 0; key < x.keys_seen(); key += LS_SPAN) {
        x.slope(w, ds, x.own, key, m);
        post<true>(ds, m);
        gather_rows<true>(dq, x.own_cols(x.of_keys(a.k, key)), m);
        if (a.terms && x.first_col == 0)
            add_diagonals(x, key, m);
    }
    UNROLLED
    for (int r = 0; r < 4; r++)
        x.give(a.dq, x.query_row, x.own + dq.row(r), x.queries, dq.at[r], a.scale);
}

static __global__ void __launch_bounds__(SQUARE_THREADS, 2) tiled_attention_keys_kernel(const ls_tiled_args a)
{
    __shared__ square_memory m;
    const square_walk x(a, a.key_spans);
    if (x.own >= x.keys)
        return;
    square_cells dk, dv, w, ds;
    dk.clear();
    dv.clear();
    for (int query = a.causal ? x.own : 0; query < x.queries; query += LS_SPAN) {
        x.slope(w, ds, query, x.own, m);
        post<false>(w, m);
        gather_rows<false>(dv, x.own_cols(x.of_queries(a.dy, query)), m);
        __syncthreads();
        post<false>(ds, m);
        gather_rows<false>(dk, x.own_cols(x.of_queries(a.q, query, a.scale)), m);
    }
    UNROLLED
    for (int r = 0; r < 4; r++) {
        x.give(a.dk, x.key_row, x.own + key_of_column(dk.row(r)), x.keys, dk.at[r], 1);
        x.give(a.dv, x.key_row, x.own + key_of_column(dv.row(r)), x.keys, dv.at[r], 1);
    }
}

/* `work` gets the definition's d. */
struct tiled_mean_cell {
    float *work;
    const float *dy, *out;
    int width;

    __device__ void operator()(int64_t, int64_t at) const
    {
        float sum = 0;
        for (int64_t i = at * width; i < (at + 1) * width; i++)
            sum = vf_fma(dy[i], out[i], sum);
        work[at] = sum;
    }
};

static void tiled_attention(ls_device *device, const ls_tiled_args *a)
{
    const int64_t heads = (int64_t)a->samples * a->heads, parts = ls_ceil_div(a->width, LS_SPAN);
    if (!a->dy) {
        launch<tiled_attention_kernel>(device, heads * a->query_spans, parts, SQUARE_THREADS, *a);
        return;
    }
    if (a->terms)
        LS_LAUNCH(device, clear, a->terms, ls_tiled_term_floats(a) * (int64_t)sizeof(float));
    for_each_cell(device, 1, (int64_t)a->rows * a->heads, tiled_mean_cell{a->work, a->dy, a->out, a->width});
    launch<tiled_attention_queries_kernel>(device, heads * a->query_spans, parts, SQUARE_THREADS, *a);
    launch<tiled_attention_keys_kernel>(device, heads * a->key_spans, parts, SQUARE_THREADS, *a);
}
