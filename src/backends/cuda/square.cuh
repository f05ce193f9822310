/* The products of tiled attention. A block holds a square, and a thread 4 x 8 of its cells. Operands come in slabs from
 * the rows of a head, or from the board, a square in shared memory that the block has just written. */
#pragma once

#include "backends/cuda/tile.cuh"
#include "backends/tiled.h"

using square_tiling = tiling<LS_SPAN, 4, LS_KEY_RUN, 16, 2, 0>;
using square_cells = cells<square_tiling>;
enum { SQUARE_THREADS = square_tiling::THREADS, SQUARE_SLAB = square_tiling::SLAB, SQUARE_PITCH = LS_SPAN + 4 };

struct square_memory {
    alignas(16) float a[SQUARE_SLAB][SQUARE_PITCH];
    alignas(16) float b[SQUARE_SLAB][SQUARE_PITCH];
    alignas(16) float board[LS_SPAN][SQUARE_PITCH];
    float diagonals[LS_DIAGONALS];
};

/* Keys are dealt to a square's columns so that a thread's eight are one run. */
LS_INLINE int column_of_key(int key)
{
    return key / 8 * 4 + key % 8 / 4 * 32 + key % 4;
}

LS_INLINE int key_of_column(int col)
{
    return col % 32 / 4 * 8 + col / 32 * 4 + col % 4;
}

/* And to the board's rows so that a warp writes to all banks. */
LS_INLINE int row_of_key(int key)
{
    return key % 8 * 8 + key / 8;
}

/* Some rows of one head. */
struct head_rows {
    const float *at;
    int stride, rows, cols;
    float factor;
};

enum slab_order { ROWS_ARE_DEPTH, ROWS_ARE_QUERIES, ROWS_ARE_KEYS };

/* A thread's share of the next slab, on its way to shared memory. What lies outside the rows is +0. */
template <slab_order Order> struct slab_fetch {
    static constexpr int ALONG_ROW = Order == ROWS_ARE_DEPTH ? (int)LS_SPAN : (int)SQUARE_SLAB;
    static constexpr int ROW_STEP = SQUARE_THREADS / ALONG_ROW, COUNT = LS_SPAN * SQUARE_SLAB / SQUARE_THREADS;
    float values[COUNT];

    LS_INLINE int row(int i) { return (int)(threadIdx.x / ALONG_ROW) + i * ROW_STEP; }
    LS_INLINE int col() { return (int)(threadIdx.x % ALONG_ROW); }

    __device__ __forceinline__ void fetch(const head_rows &x, int done)
    {
        const int top = Order == ROWS_ARE_DEPTH ? done : 0, c = col() + (Order == ROWS_ARE_DEPTH ? 0 : done);
        UNROLLED
        for (int i = 0; i < COUNT; i++)
            values[i] = top + row(i) < x.rows && c < x.cols ? x.at[(top + row(i)) * x.stride + c] : 0;
    }

    __device__ __forceinline__ void stash(float (*slab)[SQUARE_PITCH], float factor) const
    {
        UNROLLED
        for (int i = 0; i < COUNT; i++)
            if (Order == ROWS_ARE_DEPTH)
                slab[row(i)][col()] = values[i] * factor;
            else
                slab[col()][Order == ROWS_ARE_KEYS ? column_of_key(row(i)) : row(i)] = values[i] * factor;
    }
};

#ifdef __CUDACC__
#define ROLLED _Pragma("unroll 1")
#else
#define ROLLED
#endif

/* `a_row(eights, k)` is where step eights + k of the other operand lies. With a whole slab unrolled, some cards spill.
 */
template <typename Row> LS_INLINE void multiply_slab(square_cells &sums, Row a_row, const square_memory &m, int steps)
{
    const auto step = [&](int eights, int k) {
        float a[4], b[8];
        unpack(a, load_quad(a_row(eights, k) + sums.top()));
        unpack(b, load_quad(&m.b[eights + k][sums.col(0)]));
        unpack(b + 4, load_quad(&m.b[eights + k][sums.col(4)]));
        sums.for_each([&](int r, int c) { sums.at[r][c] = vf_fma(a[r], b[c], sums.at[r][c]); });
    };
    steps = min(steps, (int)SQUARE_SLAB);
    int done = 0;
    ROLLED
    for (; done + 8 <= steps; done += 8) {
        UNROLLED
        for (int k = 0; k < 8; k++)
            step(done, k);
    }
    ROLLED
    for (int k = 0; done + k < steps; k++)
        step(done, k);
}

/* The chains go on through queries * transpose(keys). */
LS_INLINE void meet_rows(square_cells &sums, const head_rows &queries, const head_rows &keys, square_memory &m)
{
    slab_fetch<ROWS_ARE_QUERIES> a;
    slab_fetch<ROWS_ARE_KEYS> b;
    a.fetch(queries, 0);
    b.fetch(keys, 0);
    for (int done = 0; done < keys.cols; done += SQUARE_SLAB) {
        __syncthreads();
        a.stash(m.a, queries.factor);
        b.stash(m.b, keys.factor);
        a.fetch(queries, done + SQUARE_SLAB);
        b.fetch(keys, done + SQUARE_SLAB);
        __syncthreads();
        multiply_slab(
            sums, [&](int eights, int k) { return m.a[eights + k]; }, m, keys.cols - done);
    }
}

/* The chains go on through transpose(board) * x. */
template <bool ByKey> LS_INLINE void gather_rows(square_cells &sums, const head_rows &x, square_memory &m)
{
    slab_fetch<ROWS_ARE_DEPTH> b;
    b.fetch(x, 0);
    for (int done = 0; done < x.rows; done += SQUARE_SLAB) {
        __syncthreads();
        b.stash(m.b, x.factor);
        b.fetch(x, done + SQUARE_SLAB);
        __syncthreads();
        multiply_slab(
            sums, [&](int eights, int k) { return m.board[ByKey ? (done + eights) / 8 + 8 * k : done + eights + k]; },
            m, x.rows - done);
    }
}

/* The board gets a row for each key, or for each query. */
template <bool ByKey> LS_INLINE void post(const square_cells &x, square_memory &m)
{
    UNROLLED
    for (int i = 0; i < 8; i++) {
        const int r = i / 2, c = i % 2 * 4;
        if (ByKey)
            store_quad(&m.board[row_of_key(2 * x.left()) + row_of_key(i)][x.top()],
                       make_float4(x.at[0][i], x.at[1][i], x.at[2][i], x.at[3][i]));
        else
            store_quad(&m.board[x.row(r)][x.col(c)],
                       make_float4(x.at[r][c], x.at[r][c + 1], x.at[r][c + 2], x.at[r][c + 3]));
    }
}
