/* Matrix products. B is packed depth first, with zeros out to whole tiles and slabs; A is read where it lies. */
#pragma once

#include "backends/cuda/tile.cuh"

using large_product = tiling<128, 8, 8, 8, 2, 72>;
using medium_product = tiling<64, 8, 4, 16, 4, 44>;
using small_product = tiling<32, 4, 4, 32, 8, 28>;

static int64_t packed_cols(int64_t cols)
{
    return ls_round_up(cols, large_product::SIDE);
}

static int64_t packed_floats(int64_t depth, int64_t cols)
{
    return ls_round_up(depth, small_product::SLAB) * packed_cols(cols);
}

/* out[r][c] = x[r * row_stride + c * col_stride] within `rows` x `cols`, and +0 beyond. */
struct turn_args {
    float *out;
    const float *x;
    int64_t out_rows, out_cols, rows, cols, row_stride, col_stride;
};

/* A square goes through shared memory, so that both the reads and the writes are along the memory. */
static __global__ void __launch_bounds__(BLOCK) turn_kernel(const turn_args t)
{
    __shared__ float square[WARP][WARP + 1];
    const unsigned across = (unsigned)((t.out_cols + WARP - 1) / WARP);
    const int64_t top = (int64_t)(blockIdx.x / across) * WARP, left = (int64_t)(blockIdx.x % across) * WARP;
    for (unsigned i = threadIdx.y; i < WARP; i += BLOCK / WARP) {
        const unsigned r = t.col_stride == 1 ? i : threadIdx.x, c = t.col_stride == 1 ? threadIdx.x : i;
        const bool inside = top + r < t.rows && left + c < t.cols;
        square[r][c] = inside ? t.x[(top + r) * t.row_stride + (left + c) * t.col_stride] : 0;
    }
    __syncthreads();
    for (unsigned r = threadIdx.y; r < WARP; r += BLOCK / WARP)
        if (top + r < t.out_rows && left + threadIdx.x < t.out_cols)
            t.out[(top + r) * t.out_cols + left + threadIdx.x] = square[r][threadIdx.x];
}

static void turn(ls_device *device, const turn_args &t)
{
    launch<turn_kernel>(device, ls_ceil_div(t.out_rows, WARP) * ls_ceil_div(t.out_cols, WARP), 1,
                        dim3(WARP, BLOCK / WARP), t);
}

static void transpose(ls_device *device, const ls_transpose *t)
{
    turn(device, {t->out, t->x, t->cols, t->rows, t->cols, t->rows, 1, t->cols});
}

static void pack(ls_device *device, const ls_pack *p)
{
    turn(device, {p->packed, p->b, ls_round_up(p->depth, small_product::SLAB), packed_cols(p->cols), p->depth, p->cols,
                  p->depth_stride, p->col_stride});
}

/* Products side by side, one for each blockIdx.y: each has the next run of the rows of A and `out`, and its own B. */
struct product_args : ls_matmul {
    int64_t out_stride, a_stride, plane;
    int64_t b_stride;
    int across;       /* tiles in a row of them */
    int quads_of_out; /* whether `out` can be written four floats at a time */
};

/* A thread's share of the next slab, on its way from global to shared memory. `Quads` says that A's rows are aligned.
 * Past the depth A reads as -0 and B as +0: their product leaves any sum as it is, even -0. */
template <typename T, bool Quads> struct product_fetch {
    static constexpr int A_ROWS = T::THREADS / (T::SLAB / 4), B_ROWS = T::THREADS / (T::SIDE / 4);
    const float *a[T::QUADS], *b;
    float4 a_quad[T::QUADS], b_quad[T::QUADS];

    LS_INLINE int a_row() { return (int)(threadIdx.x / (T::SLAB / 4)); }
    LS_INLINE int a_depth() { return (int)(threadIdx.x % (T::SLAB / 4) * 4); }
    LS_INLINE int b_depth() { return (int)(threadIdx.x / (T::SIDE / 4)); }
    LS_INLINE int b_col() { return (int)(threadIdx.x % (T::SIDE / 4) * 4); }

    /* Rows past the last one repeat it, and are never stored. */
    __device__ __forceinline__ product_fetch(const product_args &m, int64_t top, int64_t left)
    {
        UNROLLED
        for (int q = 0; q < T::QUADS; q++)
            a[q] = m.a + min(top + a_row() + q * A_ROWS, m.rows - 1) * m.a_stride + blockIdx.y * m.depth + a_depth();
        b = m.packed + blockIdx.y * m.plane + b_depth() * m.b_stride + left + b_col();
    }

    __device__ __forceinline__ void fetch(const product_args &m, int depth_left)
    {
        const int left = depth_left - a_depth();
        UNROLLED
        for (int q = 0; q < T::QUADS; q++) {
            const float *p = a[q];
            if (Quads)
                a_quad[q] = left > 0 ? load_quad(p) : make_float4(-0.0F, -0.0F, -0.0F, -0.0F);
            else
                a_quad[q] = make_float4(left > 0 ? p[0] : -0.0F, left > 1 ? p[1] : -0.0F, left > 2 ? p[2] : -0.0F,
                                        left > 3 ? p[3] : -0.0F);
            b_quad[q] = load_quad(b + q * B_ROWS * m.b_stride);
            a[q] += T::SLAB;
        }
        b += T::SLAB * m.b_stride;
    }

    __device__ __forceinline__ void stash(slab<T> &s) const
    {
        UNROLLED
        for (int q = 0; q < T::QUADS; q++) {
            float values[4];
            unpack(values, a_quad[q]);
            UNROLLED
            for (int k = 0; k < 4; k++)
                s.a[a_depth() + k][a_row() + q * A_ROWS] = values[k];
            store_quad(&s.b[b_depth() + q * B_ROWS][b_col()], b_quad[q]);
        }
    }
};

/* Stores up to four values, of which the row has `room` for some or none. */
LS_INLINE void store_four(const product_args &m, float *out, const float *values, int room, bool adding)
{
    if (!m.quads_of_out) {
        UNROLLED
        for (int i = 0; i < 4; i++)
            if (i < room)
                out[i] = adding ? out[i] + values[i] : values[i];
    } else if (room > 0) {
        /* Adding -0 changes nothing. */
        const float4 old = adding ? load_quad(out) : make_float4(-0.0F, -0.0F, -0.0F, -0.0F);
        store_quad(out, make_float4(old.x + values[0], old.y + values[1], old.z + values[2], old.w + values[3]));
    }
}

/* Adds a finished segment onto the bias or onto the earlier segments, which this same thread stored. */
template <typename T> LS_INLINE void store_segment(const product_args &m, cells<T> &sums, int row, int col, bool first)
{
    const int rows = (int)m.rows - row, cols = (int)m.cols - col;
    if (first && m.bias) {
        UNROLLED
        for (int c = 0; c < T::CELL_COLS; c++) {
            const float bias = sums.across(c) < cols ? m.bias[col + sums.across(c)] : 0;
            UNROLLED
            for (int r = 0; r < T::CELL_ROWS; r++)
                sums.at[r][c] += bias;
        }
    }
    UNROLLED
    for (int r = 0; r < T::CELL_ROWS; r++) {
        if (sums.down(r) >= rows)
            return;
        float *out = m.out + (int64_t)(row + sums.down(r)) * (int)m.out_stride + ((int)blockIdx.y * (int)m.cols + col);
        UNROLLED
        for (int c = 0; c < T::CELL_COLS; c += 4)
            store_four(m, out + sums.across(c), &sums.at[r][c], cols - sums.across(c), !first);
    }
}

template <typename T, bool Quads>
__global__ void __launch_bounds__(T::THREADS, T::RESIDENTS) matmul_kernel(const product_args m)
{
    __shared__ slab<T> slabs[2];
    const int top = (int)blockIdx.x / m.across * T::SIDE, left = (int)blockIdx.x % m.across * T::SIDE;
    product_fetch<T, Quads> next(m, top, left);
    const int depth = (int)m.depth;
    for (int done = 0; done < depth;) {
        cells<T> sums;
        sums.clear();
        const int end = min(depth, done + LS_SEGMENT);
        next.fetch(m, end - done);
        do {
            slab<T> &s = slabs[(unsigned)done / T::SLAB % 2];
            next.stash(s);
            done += T::SLAB;
            if (done < end)
                next.fetch(m, end - done);
            __syncthreads();
            sums.multiply(s);
        } while (done < end);
        store_segment(m, sums, afresh(top + sums.top()), afresh(left + sums.left()), done <= LS_SEGMENT);
    }
}

static bool in_quads(const float *rows, int64_t cols, int64_t stride)
{
    return (uintptr_t)rows % sizeof(float4) == 0 && cols % 4 == 0 && stride % 4 == 0;
}

template <typename T> static void products_with(ls_device *device, product_args m, int64_t count)
{
    m.b_stride = packed_cols(m.cols);
    m.across = (int)ls_ceil_div(m.cols, T::SIDE);
    m.quads_of_out = in_quads(m.out, m.cols, m.out_stride);
    if (in_quads(m.a, m.depth, m.a_stride))
        launch<matmul_kernel<T, true>>(device, T::tiles(m.rows, m.cols), count, T::THREADS, m);
    else
        launch<matmul_kernel<T, false>>(device, T::tiles(m.rows, m.cols), count, T::THREADS, m);
}

/* The tiling cannot change a result, so it goes by the shape and the card. */
static void products(ls_device *device, const product_args &m, int64_t count)
{
    const auto cycles = [&](auto t) { return t.cycles(device, t.tiles(m.rows, m.cols) * count); };
    const int64_t large = cycles(large_product{}), medium = cycles(medium_product{}), small = cycles(small_product{});
    if (large <= ls_min(medium, small))
        products_with<large_product>(device, m, count);
    else if (medium <= small)
        products_with<medium_product>(device, m, count);
    else
        products_with<small_product>(device, m, count);
}

static void matmul(ls_device *device, const ls_matmul *m)
{
    products(device, {*m, m->cols, m->depth}, 1);
}
